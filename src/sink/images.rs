//! Annotated still images.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use image::{ColorType, ImageFormat};

use super::Delivery;
use super::draw::{Canvas, Painter};
use super::paths::{self, cannot_write};
use crate::error::{Context, Result};

const JPEG_QUALITY: u8 = 92;

/// Where one source's images go.
pub enum Images {
    File(PathBuf),
    /// Each keeps its input's name, and so its format.
    Folder(PathBuf),
}

impl Images {
    /// `path`, with `.jpg` added unless it names a format that can be written.
    pub fn writable_name(path: PathBuf) -> PathBuf {
        match ImageFormat::from_path(&path) {
            Ok(format) if format.writing_enabled() => path,
            _ => path.with_added_extension("jpg"),
        }
    }

    pub fn write(&self, delivery: &Delivery, painter: &mut Painter) -> Result<()> {
        let input = Path::new(delivery.report.file.as_deref().unwrap_or_default());
        let path = match self {
            Self::File(path) => path.clone(),
            Self::Folder(folder) => {
                Self::writable_name(folder.join(input.file_name().unwrap_or("image".as_ref())))
            }
        };
        // The folders differ, but one may hold links into the other.
        paths::refuse_clash(&path, &[input], &[])?;
        let mut canvas = Canvas::of(delivery, |frame| Canvas::rgb(frame.upright()))?;
        painter.paint(&mut canvas, &delivery.report, &delivery.counts);
        let bytes = encode(canvas, &path).with_context(|| cannot_write(&path))?;
        paths::create_parent(&path)
            .and_then(|()| std::fs::write(&path, bytes))
            .with_context(|| cannot_write(&path))
    }
}

fn encode(canvas: Canvas, path: &Path) -> Result<Vec<u8>> {
    let format = ImageFormat::from_path(path).context("the format")?;
    if format == ImageFormat::Jpeg {
        return canvas.jpeg(JPEG_QUALITY);
    }
    let (size, mut file) = (canvas.size(), Cursor::new(Vec::new()));
    let rgb = canvas.into_bytes();
    image::write_buffer_with_format(
        &mut file,
        &rgb,
        size.width,
        size.height,
        ColorType::Rgb8,
        format,
    )
    .context("encoding")?;
    Ok(file.into_inner())
}
