//! Sources that come and go: type `add URI` or `remove NAME` while it runs, and Ctrl-D to stop adding.
//!
//! `cargo run --release --example control -- MODEL`

use framepipe::{Error, Pipeline, Result};

fn main() -> Result<()> {
    let model = std::env::args().nth(1).ok_or_else(|| Error::usage("usage: control MODEL"))?;
    let pipeline = Pipeline::builder().model(model).build()?;

    // The run stays open until this handle is dropped and the last source has ended.
    let control = pipeline.control();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            let done = match line.split_once(' ') {
                Some(("add", uri)) => control.add(uri).map(|new| eprintln!("added {}", new.name())),
                Some(("remove", name)) => control.remove(name),
                _ => Err(Error::usage("type `add URI` or `remove NAME`")),
            };
            done.unwrap_or_else(|error| eprintln!("{error}"));
        }
    });

    for report in pipeline.results() {
        let report = report?;
        println!("{}, frame {}: {} objects", report.source, report.frame, report.detections.len());
    }
    Ok(())
}
