//! A source of either kind between its checks and its start: a decoded one, or the program's own.

use std::sync::Arc;

use super::own_source::{self, Source};
use super::supervisor::{Produce, Producer};
use crate::analytics::{AnalysisPlan, Needs};
use crate::sink::{SourceFiles, SourceInfo};
use crate::source::PlannedSource;

/// A source that is checked and named.
pub enum Planned {
    Decoded(Box<PlannedSource>),
    Own(String, Box<dyn Source>),
}

impl Planned {
    pub fn name(&self) -> &str {
        match self {
            Self::Decoded(source) => source.name(),
            Self::Own(name, _) => name,
        }
    }

    /// Whether a later run could not make its results again.
    pub fn is_fleeting(&self) -> bool {
        match self {
            Self::Decoded(source) => source.is_live() || !source.is_stored(),
            Self::Own(_, source) => source.is_live(),
        }
    }

    pub fn files(&self) -> SourceFiles<'_> {
        let (reads, images) = match self {
            Self::Decoded(it) => (it.files(), it.path().filter(|_| it.is_images())),
            Self::Own(..) => Default::default(),
        };
        SourceFiles { name: self.name(), reads, images }
    }

    /// `max_frames` is for one of the program's own, as a decoded one has planned for it.
    pub fn into_producer(
        self,
        mut info: SourceInfo,
        plan: AnalysisPlan,
        max_frames: Option<u64>,
    ) -> Producer {
        // What cannot start again without loss is ready for any alert that a reload may bring.
        let may_restart = matches!(self, Self::Decoded(_)) && !self.is_fleeting();
        let is_ready = !may_restart && plan.evidence.is_some();
        let (frames, packets) = (is_ready || plan.holds_frames(), is_ready || plan.has_clips());
        let needs = Needs { frames, packets, ..Needs::default() };
        let (stored, has_end, camera, run): (_, _, _, Produce) = match self {
            Self::Decoded(source) => {
                (info.live, info.images) = (source.is_live(), source.is_images());
                let (stored, has_end) = (source.is_stored(), source.has_end());
                let camera = source.camera.clone();
                (stored, has_end, camera, Box::new(|to, sources| source.among(sources).run(to)))
            }
            Self::Own(_, source) => {
                info.live = source.is_live();
                let run = move |to: &_, _| own_source::run(source, max_frames, to);
                (false, !info.live, None, Box::new(run))
            }
        };
        Producer { info: Arc::new(info), plan, needs, stored, has_end, camera, run }
    }
}
