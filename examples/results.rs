//! The whole pipeline as an iterator: prints each object as it is first tracked.
//!
//! `cargo run --release --example results -- VIDEO [MODEL]`

use framepipe::config::{ModelConfig, SourceConfig};
use framepipe::{Config, Error, Pipeline, Result};

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let video = args.next().ok_or_else(|| Error::usage("usage: results VIDEO [MODEL]"))?;
    let mut config = Config::default();
    config.sources = vec![SourceConfig::new(video)];
    config.track = true;
    if let Some(model) = args.next() {
        config.models = vec![ModelConfig::new(model)];
    }

    let mut seen = std::collections::HashSet::new();
    for report in Pipeline::new(config)?.results() {
        let report = report?;
        for found in &report.detections {
            if let Some(track) = found.track.filter(|&track| seen.insert(track)) {
                println!("{:.1} s: {} {track}", report.pts_ms / 1e3, found.label);
            }
        }
    }
    Ok(())
}
