//! The whole pipeline as an iterator: prints each object as it is first tracked.
//!
//! `cargo run --release --example results -- VIDEO [MODEL]`

use framepipe::{Error, Pipeline, Result};

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let video = args.next().ok_or_else(|| Error::usage("usage: results VIDEO [MODEL]"))?;
    let model = args.next().unwrap_or("detr-resnet-50".to_owned());
    let pipeline = Pipeline::builder().model(model).source(&*video).track().build()?;

    let mut seen = std::collections::HashSet::new();
    for report in pipeline.results() {
        let report = report?;
        for found in &report.detections {
            if let Some(track) = found.track.filter(|&track| seen.insert(track)) {
                println!("{:.1} s: {} {track}", report.pts_ms / 1e3, found.label);
            }
        }
    }
    Ok(())
}
