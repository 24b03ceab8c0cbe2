//! Inference on the program's own frames: each picture is read while the one before is running.
//!
//! `cargo run --release --example own_frames -- MODEL IMAGE...`

use std::time::Duration;

use framepipe::config::ModelConfig;
use framepipe::{Config, Error, Image, Inferencer, Result, Size, Ticket};

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let model = args.next().ok_or_else(|| Error::usage("usage: own_frames MODEL IMAGE..."))?;
    let mut config = Config::default();
    config.models = vec![ModelConfig::new(model)];
    let mut inferencer = Inferencer::new(&config)?;

    let mut running = None;
    for path in args {
        let picture =
            image::open(&path).map_err(|error| Error::failure(format!("{path}: {error}")));
        let picture = picture?.into_rgb8();
        let size = Size::new(picture.width(), picture.height());
        let ticket = inferencer.start(Image::rgb(size, size.width as usize * 3, &picture)?)?;
        if let Some(previous) = running.replace((path, ticket)) {
            print(&mut inferencer, previous)?;
        }
    }
    running.map_or(Ok(()), |last| print(&mut inferencer, last))
}

fn print(inferencer: &mut Inferencer, (path, ticket): (String, Ticket)) -> Result<()> {
    let note = if inferencer.is_done(&ticket)? { "was ready" } else { "waited for" };
    let report = inferencer.wait(&ticket, Duration::from_secs(60))?;
    let report = report.ok_or_else(|| Error::failure(format!("{path}: no result in a minute")))?;
    let labels: Vec<_> = report.detections.iter().map(|found| &found.label).collect();
    println!("{path} ({note}): {labels:?}");
    Ok(())
}
