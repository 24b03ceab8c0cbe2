//! Annotated still images.

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use image::{ColorType, ImageFormat, write_buffer_with_format};

use super::Delivery;
use super::draw::{Annotated, Painter};
use super::outage::Outage;
use super::paths::{self, SaveTarget, cannot_write};
use super::room::Room;
use super::writer::encoding_threads;
use crate::base::ahead::Ahead;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::geometry::Size;
use crate::frame::{Picture, Raster};

const JPEG_QUALITY: u8 = 92;

/// Where one source's images go.
pub struct Images {
    target: SaveTarget,
    longest_side: u32,
    room: Room,
    /// Takes the failures to write.
    outage: Outage,
    /// Each file's path and bytes.
    encoding: Ahead<(PathBuf, Vec<u8>)>,
    threads: usize,
}

impl Images {
    pub fn new(target: SaveTarget, longest_side: u32, room: Room, outage: Outage) -> Self {
        let threads = encoding_threads();
        Self {
            target,
            longest_side,
            room,
            outage,
            encoding: Ahead::new("encode", threads),
            threads,
        }
    }

    /// Writes those that are ready, and waits until at most `left` are not.
    fn write_ready(&mut self, left: usize) -> Result<()> {
        while let Some(encoded) = self.encoding.take_ready(left) {
            let (path, bytes) = encoded?;
            let write = || {
                paths::create_parent(&path)?;
                files::create(&path)?.write_all(&bytes).inspect_err(|_| files::discard(&path))
            };
            let written =
                self.room.check(&path, false).and_then(|()| write().map_err(Error::failure));
            match written.with_context(|| cannot_write(&path)) {
                Ok(()) => self.outage.end(self.target.path().display()),
                Err(error) => self.outage.begin(error),
            }
        }
        Ok(())
    }
}

impl Annotated for Images {
    fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()> {
        let name = Path::new(delivery.report.file.as_deref().unwrap_or_default());
        let (path, frame) = (self.target.file_for(name), delivery.require_frame()?.clone());
        let mut raster = Raster::rgb(frame.layout().true_size(self.longest_side));
        raster.show(frame.layout());
        painter.paint(&mut raster, &delivery.report, &delivery.counts);
        self.encoding.add(move || {
            let bytes = encode(&frame.picture_of(&raster)?, &path);
            bytes.with_context(|| cannot_write(&path)).map(|bytes| (path, bytes))
        })?;
        self.write_ready(self.threads)
    }

    fn check(&mut self) {
        self.write_ready(self.threads).unwrap_or_else(|error| self.outage.begin(error));
    }

    fn finish(&mut self) -> Result<()> {
        self.write_ready(0)
    }
}

fn encode(picture: &Picture, path: &Path) -> Result<Vec<u8>> {
    let format = ImageFormat::from_path(path).context("the format")?;
    if format == ImageFormat::Jpeg {
        return picture.to_jpeg(JPEG_QUALITY);
    }
    let (Size { width, height }, mut file) = (picture.size(), Cursor::new(Vec::new()));
    let (rgb, colour) = (picture.rgb(), ColorType::Rgb8);
    write_buffer_with_format(&mut file, rgb, width, height, colour, format).context("encoding")?;
    Ok(file.into_inner())
}
