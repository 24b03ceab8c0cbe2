//! Saves the heat maps or the paths of a report's sources as one picture.

use std::io::Cursor;
use std::path::Path;

use image::{ImageFormat, RgbImage, imageops};

use super::draw::Layer;
use crate::base::error::{Context, Error, Result};
use crate::base::files;
use crate::store::Overview;

/// The longest side of one source's picture, and of a row of several.
const SIDES: [u32; 2] = [1280, 5120];

/// Several sources stand side by side. `path` is a PNG or a JPEG; `-` is a PNG on stdout.
pub fn save_overviews(overviews: &[Overview], layer: Layer, path: &Path) -> Result<()> {
    let format = match ImageFormat::from_path(path) {
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => format,
        _ if path == Path::new("-") => ImageFormat::Png,
        _ => return Err(Error::usage(format!("{}: name a .png or a .jpg file", path.display()))),
    };
    if overviews.is_empty() {
        return Err(Error::failure(format!(
            "{}: the store has watched no source yet",
            path.display()
        )));
    }
    let columns = (overviews.len() as f64).sqrt().ceil() as u32;
    let side = SIDES[0].min(SIDES[1] / columns);
    let pictures = overviews.iter().map(|overview| overview.picture(layer, side, true));
    let pictures = pictures.collect::<Result<Vec<_>>>()?;
    let (width, height) = (pictures.iter().map(|it| it.size()))
        .fold((0, 0), |(width, height), it| (it.width.max(width), it.height.max(height)));
    let mut sheet =
        RgbImage::new(columns * width, (pictures.len() as u32).div_ceil(columns) * height);
    for (place, picture) in (0..).zip(pictures) {
        let (size, [x, y]) = (picture.size(), [place % columns * width, place / columns * height]);
        let tile =
            RgbImage::from_raw(size.width, size.height, picture.into_rgb()).unwrap_or_default();
        imageops::replace(&mut sheet, &tile, x.into(), y.into());
    }
    let mut file = Cursor::new(Vec::new());
    sheet.write_to(&mut file, format).context(path.display())?;
    files::write_output(path, |target| target.write_all(file.get_ref()))
}
