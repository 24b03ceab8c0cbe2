//! Annotated still images.

use std::io::{Cursor, Write};
use std::path::Path;

use image::{ColorType, ImageFormat};

use super::Delivery;
use super::draw::Painter;
use super::paths::{self, SaveTarget, cannot_write};
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::base::geometry::Size;
use crate::frame::Picture;

const JPEG_QUALITY: u8 = 92;

pub fn write(
    target: &SaveTarget,
    delivery: &Delivery,
    painter: &mut Painter,
    longest_side: u32,
) -> Result<()> {
    let path = target.file_for(Path::new(delivery.report.file.as_deref().unwrap_or_default()));
    let picture = painter.picture(delivery, longest_side)?;
    let bytes = encode(&picture, &path).with_context(|| cannot_write(&path))?;
    paths::create_parent(&path)
        .and_then(|()| files::create(&path)?.write_all(&bytes))
        .with_context(|| cannot_write(&path))
}

fn encode(picture: &Picture, path: &Path) -> Result<Vec<u8>> {
    let format = ImageFormat::from_path(path).context("the format")?;
    if format == ImageFormat::Jpeg {
        return picture.to_jpeg(JPEG_QUALITY);
    }
    let (Size { width, height }, mut file) = (picture.size(), Cursor::new(Vec::new()));
    image::write_buffer_with_format(
        &mut file,
        picture.rgb(),
        width,
        height,
        ColorType::Rgb8,
        format,
    )
    .context("encoding")?;
    Ok(file.into_inner())
}
