//! Decodes a still picture, from a file or from a camera's answer.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;

use image::codecs::{png::PngDecoder, webp::WebPDecoder};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use tiff::decoder::Decoder as TiffDecoder;

use super::pixels::Decoded;
use super::{hints, levels};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::frame::layout::{Layout, check_size};
use crate::source::address::{jpeg, unread};

pub fn load(path: &Path) -> Result<Decoded> {
    let mut file = BufReader::new(File::open(path).map_err(Error::failure)?);
    let picture = read(&mut file, Some(path))?;
    if is_animated(&mut file) {
        log::warn!("{}: it is animated; only its first picture is read", path.display());
    } else if file.rewind().is_ok() && TiffDecoder::new(file).is_ok_and(|tiff| tiff.more_images()) {
        log::warn!("{}: it has several pages; only the first is read", path.display());
    }
    Ok(picture)
}

fn is_animated(mut file: impl BufRead + Seek) -> bool {
    file.rewind().is_ok()
        && PngDecoder::new(&mut file).and_then(|png| png.is_apng()).is_ok_and(|is| is)
        || file.rewind().is_ok() && WebPDecoder::new(file).is_ok_and(|webp| webp.has_animation())
}

/// The picture that a file with these bytes would give.
pub fn decode(bytes: &[u8]) -> Result<Decoded> {
    read(Cursor::new(bytes), None)
}

/// The content decides the format; the `path` only words the error if it is none that we know.
fn read(mut bytes: impl BufRead + Seek, path: Option<&Path>) -> Result<Decoded> {
    unread::picture(path, bytes.fill_buf().map_err(Error::failure)?).map_or(Ok(()), Err)?;
    let mut reader = ImageReader::new(&mut bytes);
    let claimed = path.and_then(|path| ImageFormat::from_path(path).ok());
    claimed.into_iter().for_each(|format| reader.set_format(format));
    let reader = reader.with_guessed_format().map_err(Error::failure)?;
    let [is_jpeg, is_tiff] =
        [ImageFormat::Jpeg, ImageFormat::Tiff].map(|it| reader.format() == Some(it));
    let mut decoder = reader.into_decoder().map_err(|error| match error {
        ImageError::Unsupported(what) if is_tiff => {
            Error::failure(format!("{what}; save the TIFF with unsigned values of 8 or 16 bits"))
        }
        error => Error::failure(error),
    })?;
    let size = Size::new(decoder.dimensions().0, decoder.dimensions().1);
    check_size(size)?;
    let exif = decoder.orientation().map_or(1, |orientation| orientation.to_exif());
    let rgb = to_rgb(DynamicImage::from_decoder(decoder).map_err(Error::failure)?);
    let layout = Layout { orientation: hints::orientation(exif), ..Layout::rgb(size) };
    let (mut buffer, mut file) = (gst::Buffer::from_slice(rgb), Vec::new());
    if is_jpeg
        && bytes.rewind().and_then(|()| bytes.read_to_end(&mut file)).is_ok()
        && jpeg::is_cut(&file)
    {
        buffer.make_mut().set_flags(gst::BufferFlags::CORRUPTED);
    }
    Decoded::new(buffer, layout)
}

fn to_rgb(picture: DynamicImage) -> Vec<u8> {
    if picture.color().bytes_per_pixel() != 2 * picture.color().channel_count() {
        return picture.into_rgb8().into_raw();
    }
    let wide = picture.into_rgb16();
    let Some(colour) = levels::stretch(wide.iter().copied()) else {
        return DynamicImage::from(wide).into_rgb8().into_raw();
    };
    let values = wide.pixels().flat_map(|pixel| colour.to_rgb(pixel.0.map(f32::from)));
    values.map(|value| value.round() as u8).collect()
}
