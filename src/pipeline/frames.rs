//! A config's sources with no pipeline behind them, for the commands that look at frames themselves.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use super::control::Opened;
use super::supervisor::{Consumer, Producer, supervise};
use super::threads::guard;
use crate::backend::{Capacity, Crop};
use crate::base::error::{Context, Error, Result};
use crate::base::pool::Slot;
use crate::base::sync::Stop;
use crate::config::Config;
use crate::frame::{FrameMeta, Staged};
use crate::sink::SourceId;
use crate::source::Intake;

/// What the models would see of a frame. Its source waits for the slot until this is dropped.
pub struct Sample {
    pub source: SourceId,
    pub meta: FrameMeta,
    pub crop: Crop,
    _slot: Slot,
}

/// Runs the sources on their threads while `consume` takes their frames. Fails if one failed or
/// gave no frame.
pub fn read_frames<T>(
    config: &Config,
    sources: Opened,
    capacity: &Capacity,
    consume: impl FnOnce(Receiver<Sample>) -> Result<T>,
) -> Result<T> {
    let (Opened { control, changes, infos, .. }, stop) = (sources, &Stop::default());
    drop(control);
    let (samples, frames) = crossbeam_channel::unbounded();
    let value = std::thread::scope(|scope| {
        let sources = || supervise(config, capacity, changes, samples, stop);
        let supervisor = std::thread::Builder::new().spawn_scoped(scope, sources);
        let supervisor = supervisor.context("cannot start a thread")?;
        let value = guard("inference", stop, || consume(frames));
        stop.raise();
        let ended = supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        value.and_then(|value| ended.map(|_| value))
    })?;
    let mut summaries = infos.iter().map(|source| source.stats.summary());
    match summaries.find(|source| source.error.is_some() || source.decoded == 0) {
        Some(source) => {
            Err(Error::failure(format!("source {} did not deliver its frames", source.name)))
        }
        None => Ok(value),
    }
}

impl Consumer for Sender<Sample> {
    fn connect(&mut self, source: &Producer) -> Result<Arc<dyn Intake>> {
        Ok(Arc::new(Sampler {
            source: source.info.id,
            roi: source.info.settings.roi,
            samples: self.clone(),
        }))
    }
}

struct Sampler {
    source: SourceId,
    roi: Option<[f64; 4]>,
    samples: Sender<Sample>,
}

impl Intake for Sampler {
    fn frame(&self, Staged { meta, frame, slot }: Staged) -> bool {
        let sample =
            Sample { source: self.source, meta, crop: Crop::of(frame, self.roi), _slot: slot };
        self.samples.send(sample).is_ok()
    }
}
