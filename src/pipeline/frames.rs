//! A config's sources with no pipeline behind them, for the commands that look at frames themselves.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use super::control::Opened;
use super::pass::Pass;
use super::stage::blank_report;
use super::supervisor::{Downstream, Producer, supervise_beside};
use crate::analytics::Filter;
use crate::backend::Capacity;
use crate::base::error::{Error, Result};
use crate::base::pool::Slot;
use crate::base::sync::Stop;
use crate::config::SourceSettings;
use crate::frame::{Frame, FrameMeta, Staged};
use crate::sink::SourceInfo;
use crate::source::FrameConsumer;

/// A decoded frame. Its source waits for the slot until this is dropped.
pub struct Sample {
    pub source: Arc<SourceInfo>,
    pub meta: FrameMeta,
    pub frame: Frame,
    /// For what the models find in it.
    pub filter: Arc<Filter>,
    _slot: Slot,
}

impl Sample {
    /// Its way through the models.
    pub fn start_pass(&self) -> Result<Pass> {
        let Self { source, meta, frame, .. } = self;
        let report = blank_report(&source.stats.name, meta, frame.size());
        Pass::new(frame.clone(), report, &source.settings)
    }
}

/// Runs the sources on their threads while `consume` takes their frames: all, or if they may `skip`,
/// those that a run would infer. Fails if one failed or gave no frame.
pub fn read_samples<T>(
    sources: Opened,
    capacity: &Capacity,
    skip: bool,
    consume: impl FnOnce(Receiver<Sample>) -> Result<T>,
) -> Result<T> {
    let (Opened { control, changes, infos, schedule, .. }, stop) = (sources, &Stop::default());
    drop(control);
    let (samples, frames) = crossbeam_channel::unbounded();
    let (value, _) = supervise_beside(schedule, capacity, changes, (samples, skip), stop, || {
        consume(frames).inspect(|_| stop.raise())
    })?;
    let mut summaries = infos.iter().map(|source| source.stats.summary());
    match summaries.find(|source| source.error.is_some() || source.decoded == 0) {
        Some(source) => {
            Err(Error::failure(format!("source {} did not deliver its frames", source.name)))
        }
        None => Ok(value),
    }
}

impl Downstream for (Sender<Sample>, bool) {
    fn connect(&mut self, source: &Producer, _: &Stop) -> Result<Arc<dyn FrameConsumer>> {
        let (source, filter) = (source.info.clone(), source.plan.filter.clone().into());
        Ok(Arc::new(Sampler { source, filter, samples: self.0.clone(), skip: self.1 }))
    }
}

struct Sampler {
    source: Arc<SourceInfo>,
    filter: Arc<Filter>,
    samples: Sender<Sample>,
    skip: bool,
}

impl FrameConsumer for Sampler {
    fn settings(&self) -> SourceSettings {
        let own = || SourceSettings { fill: false, ..self.source.settings.clone() };
        self.skip.then(own).unwrap_or_default()
    }

    fn frame(&self, Staged { meta, frame, slot }: Staged) -> bool {
        let (source, filter) = (self.source.clone(), self.filter.clone());
        self.samples.send(Sample { source, meta, frame, filter, _slot: slot }).is_ok()
    }
}
