//! Annotated still images.

use std::io::{Cursor, Write};
use std::path::Path;
use std::sync::Arc;

use image::{ColorType, ImageFormat, write_buffer_with_format};

use super::Delivery;
use super::draw::{Annotated, Painter};
use super::outage::Outage;
use super::paths::{self, SaveTarget, cannot_write};
use super::room::Room;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::base::geometry::Size;
use crate::frame::Picture;

const JPEG_QUALITY: u8 = 92;

/// Where one source's images go.
pub struct Images {
    pub target: SaveTarget,
    pub longest_side: u32,
    pub room: Room,
    /// Takes the failures to write.
    pub outage: Outage,
}

impl Annotated for Images {
    fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()> {
        let Images { target, longest_side, room, outage } = self;
        let path = target.file_for(Path::new(delivery.report.file.as_deref().unwrap_or_default()));
        let picture = painter.picture(&delivery, *longest_side)?;
        let bytes = encode(&picture, &path).with_context(|| cannot_write(&path))?;
        let write = || {
            paths::create_parent(&path)?;
            files::create(&path)?.write_all(&bytes).inspect_err(|_| files::discard(&path))
        };
        let written = room.check(&path, false).and_then(|()| write().map_err(Error::failure));
        match written.with_context(|| cannot_write(&path)) {
            Ok(()) => outage.end(target.path().display()),
            Err(error) => outage.begin(error),
        }
        Ok(())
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
