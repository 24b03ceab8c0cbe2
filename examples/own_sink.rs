//! Results with their pixels: saves a picture of each object when it is first tracked.
//!
//! `cargo run --release --example own_sink -- MODEL VIDEO`

use std::collections::HashSet;

use framepipe::{Error, Message, Pipeline, Result, Sink, Size};

#[derive(Default)]
struct Portraits {
    seen: HashSet<u64>,
}

impl Sink for Portraits {
    fn wants_frames(&self) -> bool {
        true
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        let Message::Result(delivery) = message else { return Ok(()) };
        let Some(frame) = &delivery.frame else { return Ok(()) };
        for found in &delivery.report.detections {
            if let Some(track) = found.track.filter(|&track| self.seen.insert(track)) {
                let [x1, y1, x2, y2] = found.bbox.map(|edge| edge as u32);
                // From a GPU, only these pixels are downloaded.
                let jpeg =
                    frame.crop(found.bbox, Size::new(x2 - x1 + 1, y2 - y1 + 1))?.to_jpeg(90)?;
                std::fs::write(format!("track-{track}.jpg"), jpeg).map_err(Error::failure)?;
                println!("track-{track}.jpg: {}", found.label);
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let [_, model, video] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::usage("usage: own_sink MODEL VIDEO"));
    };
    let builder = Pipeline::builder().model(model).source(&**video).track();
    builder.sink(Portraits::default()).build()?.run()?.failure().map_or(Ok(()), Err)
}
