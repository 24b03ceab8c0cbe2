//! Where a source's frames go.

use std::sync::Arc;

pub use crate::analytics::Needs;
use crate::base::pool::Pool;
use crate::base::sync::Stop;
use crate::config::SourceSettings;
use crate::frame::{GpuContext, Packet, Staged};
use crate::telemetry::SourceStats;

/// A source's connections to the rest of the run.
#[derive(Clone)]
pub struct SourceContext {
    /// The source's number in the run, for naming threads.
    pub index: usize,
    pub pool: Pool,
    pub consumer: Arc<dyn FrameConsumer>,
    /// Ends this source.
    pub stop: Stop,
    pub stats: Arc<SourceStats>,
    /// With it, hardware decoders may leave their frames on the GPU.
    pub gpu: Option<GpuContext>,
}

/// Takes one source's frames, on the source's own threads.
pub trait FrameConsumer: Send + Sync {
    /// Never waits: the source's slots are the bound. False once no more frames are wanted.
    fn frame(&self, staged: Staged) -> bool;

    /// Says which frames the source may skip. Its `ignores` are all that hold for the source.
    fn settings(&self) -> SourceSettings {
        SourceSettings::default()
    }

    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// Takes each compressed frame before it is staged, if it needs packets.
    fn packet(&self, _: Packet) {}

    /// The camera was lost after its last frame.
    fn lost(&self) {}

    /// No frame follows. Returns when the last result is on its way, or the run is stopping.
    fn end(&self) {}
}

#[cfg(test)]
impl FrameConsumer for crossbeam_channel::Sender<Staged> {
    fn frame(&self, staged: Staged) -> bool {
        self.send(staged).is_ok()
    }
}
