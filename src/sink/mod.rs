//! Where results go: the stream of messages, and the files that are written from it.

pub mod draw;
pub mod evidence;
mod images;
mod line_file;
mod lines;
mod message;
mod outage;
mod paths;
mod room;
mod save;
mod store;
mod video;

pub use message::{Delivery, Message, Sink, SourceId, SourceInfo};
pub use paths::{Paths, SourceFiles, Targets, escape};
pub use store::StoreSink;
pub use video::working_encoders;

use crate::base::error::Result;
use crate::base::sync::Stop;
use crate::config::Config;

/// The file sinks that `config` asks for. No file is touched before its first result, so a run
/// that fails to start leaves an earlier run's files alone. A sink raises `stop` to end the run
/// without an error, as when stdout's reader has gone.
pub fn open(config: &Config, stop: &Stop) -> Result<Vec<Box<dyn Sink>>> {
    let jsonl =
        config.jsonl.as_ref().map(|path| Box::new(lines::Jsonl::new(path, config, stop)) as _);
    let mot = config.mot.as_ref().map(|_| Box::new(lines::Mot::new(config, stop)) as _);
    let save = config.save.as_ref().map(|_| Box::new(save::Save::new(config, stop)) as _);
    let evidence = config.evidence.as_ref().map(|folder| evidence::Evidence::open(folder, config));
    let evidence = evidence.transpose()?.map(|sink| Box::new(sink) as _);
    Ok([jsonl, mot, save, evidence].into_iter().flatten().collect())
}
