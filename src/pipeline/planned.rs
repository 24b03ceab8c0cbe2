//! A source of either kind between its checks and its start: a decoded one, or the program's own.

use std::sync::Arc;

use super::own_source::{self, Source};
use super::supervisor::{Produce, Producer};
use crate::analytics::{AnalysisPlan, Needs};
use crate::config::SourceSettings;
use crate::sink::{SourceFiles, SourceId, SourceInfo, Targets};
use crate::source::PlannedSource;

/// A source that is checked and named.
pub struct Planned {
    pub origin: Origin,
    pub settings: SourceSettings,
}

pub enum Origin {
    Decoded(Box<PlannedSource>),
    Own { name: String, source: Box<dyn Source>, max_frames: Option<u64> },
}

impl Planned {
    pub fn name(&self) -> &str {
        match &self.origin {
            Origin::Decoded(source) => source.name(),
            Origin::Own { name, .. } => name,
        }
    }

    /// Whether a later run could not make its results again.
    pub fn is_fleeting(&self) -> bool {
        match &self.origin {
            Origin::Decoded(source) => source.is_live() || !source.is_stored(),
            Origin::Own { source, .. } => source.is_live(),
        }
    }

    pub fn files(&self) -> SourceFiles<'_> {
        let (reads, images) = match &self.origin {
            Origin::Decoded(it) => (it.files(), it.path().filter(|_| it.is_images())),
            Origin::Own { .. } => Default::default(),
        };
        SourceFiles { name: self.name(), reads, images }
    }

    pub fn into_producer(self, id: SourceId, plan: AnalysisPlan, targets: Targets) -> Producer {
        // What cannot start again without loss is ready for any alert that a reload may bring.
        let may_restart = matches!(self.origin, Origin::Decoded(_)) && !self.is_fleeting();
        let is_ready = !may_restart && plan.evidence.is_some();
        let (frames, packets) = (is_ready || plan.holds_frames(), is_ready || plan.has_clips());
        let needs = Needs { frames, packets, ..Needs::default() };
        let mut info = SourceInfo::new(id, self.name());
        (info.settings, info.targets) = (self.settings, targets);
        let (stored, has_end, camera, run): (_, _, _, Produce) = match self.origin {
            Origin::Decoded(source) => {
                (info.live, info.images) = (source.is_live(), source.is_images());
                let (stored, has_end) = (source.is_stored(), source.has_end());
                let camera = source.camera.clone();
                (stored, has_end, camera, Box::new(|to, sources| source.among(sources).run(to)))
            }
            Origin::Own { source, max_frames, .. } => {
                info.live = source.is_live();
                (
                    false,
                    !info.live,
                    None,
                    Box::new(move |to, _| own_source::run(source, max_frames, to)),
                )
            }
        };
        Producer { info: Arc::new(info), plan, needs, stored, has_end, camera, run }
    }
}
