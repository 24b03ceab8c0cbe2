//! Where a source's frames go.

use std::sync::Arc;

use crossbeam_channel::Sender;

use crate::frame::{SharedContext, Staged};
use crate::pool::Pool;
use crate::sync::Stop;
use crate::telemetry::SourceStats;

/// A source's connections to the rest of the run.
#[derive(Clone)]
pub struct Outlet {
    /// The source's position in the config.
    pub index: usize,
    pub pool: Pool,
    /// Unbounded: the pool is the bound. A closed channel is a quiet end.
    pub frames: Sender<Staged>,
    pub stop: Stop,
    pub stats: Arc<SourceStats>,
    /// With it, hardware decoders may leave their frames on the GPU.
    pub gpu: Option<SharedContext>,
}
