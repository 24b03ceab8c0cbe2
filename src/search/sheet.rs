//! A contact sheet: the hits' views side by side, each over its rank, score, source and time.

use std::path::Path;

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

use super::embedder::picture;
use super::hits::{Hit, Hits};
use crate::base::error::{Context, Result};
use crate::base::files::write_output;
use crate::base::geometry::Size;
use crate::frame::{Image, Picture, Raster};
use crate::sink::draw::{Canvas, DARK, Typesetter};

const JPEG_QUALITY: u8 = 90;
/// The room for one view, and around it.
const VIEW: Size = Size::new(200, 260);
const GAP: u32 = 10;
const LINE: u32 = 18;
const CELL: Size = Size::new(VIEW.width + GAP, VIEW.height + 3 * LINE + 2 * GAP);

impl Hits {
    /// Writes the [`sheet`](Self::sheet) as a PNG if `path` ends so, and else as a JPEG.
    pub fn save_sheet(&self, path: &Path) -> Result<()> {
        self.inputs.spare([path])?;
        let sheet = self.sheet()?;
        if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("png")) {
            let jpeg = sheet.to_jpeg(JPEG_QUALITY)?;
            return write_output(path, |target| target.write_all(&jpeg));
        }
        write_output(path, |target| {
            let (size, colours) = (sheet.size(), image::ExtendedColorType::Rgb8);
            let png = image::codecs::png::PngEncoder::new(target);
            image::ImageEncoder::write_image(png, sheet.rgb(), size.width, size.height, colours)
                .map_err(std::io::Error::other)
        })
    }

    /// Their views in one picture.
    pub fn sheet(&self) -> Result<Picture> {
        let count = self.hits.len().max(1) as u32;
        let columns = count.min(5).max((2 * count).isqrt());
        let rows = count.div_ceil(columns);
        let size = Size::new(columns * CELL.width + GAP, rows * CELL.height + GAP);
        let mut sheet = RgbImage::from_pixel(size.width, size.height, Rgb(DARK));
        let (mut raster, mut text) = (Raster::rgb(size), Typesetter::new());
        text.set_height(LINE as f32);
        for (at, hit) in (0..).zip(&self.hits) {
            let (left, top) = (GAP + at % columns * CELL.width, GAP + at / columns * CELL.height);
            let view =
                picture(&hit.jpeg).context(format!("the thumbnail of object {}", hit.object))?;
            let view = image::DynamicImage::from(view).resize(
                VIEW.width,
                VIEW.height,
                FilterType::Triangle,
            );
            let [x, y] =
                [left + (VIEW.width - view.width()) / 2, top + VIEW.height - view.height()];
            imageops::replace(&mut sheet, &view.into_rgb8(), x.into(), y.into());
            for (line, mut words) in (0..).zip(caption(hit)) {
                while text.width(&words) > CELL.width as f32 && words.pop().is_some() {}
                let corner = [left as f32, (top + VIEW.height + GAP / 2 + line * LINE) as f32];
                text.tag(&mut Canvas(&mut raster), corner, &words, DARK);
            }
        }
        Image::rgb(size, 3 * size.width as usize, &sheet)?.to_frame().picture_of(&raster)
    }
}

fn caption(Hit { rank, score, object, source, time, .. }: &Hit) -> [String; 3] {
    let time = String::from_iter(time.chars().take(19)).replace('T', " ");
    [format!("{rank}.  {score:.3}   object {object}"), source.clone(), time]
}
