//! Frames from memory, tracked like any others: a window that pans across a photo.
//!
//! `cargo run --release --example own_source -- MODEL IMAGE`

use std::time::Duration;

use framepipe::{Error, Image, Pipeline, Result, Size, Source};

struct Pan {
    photo: image::RgbImage,
    frame: u32,
}

impl Source for Pan {
    fn next(&mut self) -> Result<Option<Image<'_>>> {
        let (width, height) = self.photo.dimensions();
        let (left, time) = (self.frame * 4, Duration::from_millis(40) * self.frame);
        self.frame += 1;
        if left > width / 4 {
            return Ok(None);
        }
        let (window, bytes) = (Size::new(width - width / 4, height), self.photo.as_raw());
        Ok(Some(Image::rgb(window, width as usize * 3, &bytes[left as usize * 3..])?.at(time)))
    }
}

fn main() -> Result<()> {
    let [_, model, path] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::usage("usage: own_source MODEL IMAGE"));
    };
    let photo = image::open(path).map_err(|error| Error::failure(format!("{path}: {error}")))?;
    let pan = Pan { photo: photo.into_rgb8(), frame: 0 };
    for report in Pipeline::builder().model(model).own_source("pan", pan).track().build()?.results()
    {
        let report = report?;
        let tracks = Vec::from_iter(report.detections.iter().filter_map(|found| found.track));
        println!("{} ms: tracks {tracks:?}", report.pts_ms);
    }
    Ok(())
}
