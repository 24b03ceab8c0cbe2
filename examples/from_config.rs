//! Runs a config file, reads every result, and prints the summary as JSON.
//!
//! `cargo run --release --example from_config -- CONFIG`

use std::path::Path;

use framepipe::{Config, Error, Pipeline, Result};

fn main() -> Result<()> {
    let path = std::env::args().nth(1).ok_or_else(|| Error::usage("usage: from_config CONFIG"))?;
    let mut results = Pipeline::new(Config::load(Path::new(&path))?)?.results();

    let mut objects = 0;
    for report in &mut results {
        objects += report?.detections.len();
    }
    eprintln!("{objects} detections");
    println!("{}", serde_json::json!(results.summary()));
    Ok(())
}
