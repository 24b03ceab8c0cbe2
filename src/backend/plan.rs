//! What the config says of back ends and their engines.

use std::path::PathBuf;

use crossbeam_channel::Sender;

use super::Crop;
use crate::base::error::Result;
use crate::config::{BackendChoice, MemoryMode, Precision};

/// The fields are the keys of those names. What is not set depends on the machine.
#[derive(Clone, Default)]
pub struct BackendPlan {
    pub backend: BackendChoice,
    pub device: u32,
    pub precision: Option<Precision>,
    pub calibrate: Option<Footage>,
    pub batch: Option<usize>,
    pub timing_cache: Option<PathBuf>,
    pub workspace_mib: Option<u32>,
    pub dla: Option<u32>,
    pub contexts: Option<usize>,
    pub graphs: bool,
    pub memory: MemoryMode,
    pub serial: bool,
    /// An engine that disagreed with the CPU is used, and not a more precise one.
    pub ignores_checks: bool,
    /// Hears that an engine must be built.
    pub on_build: Option<Sender<()>>,
}

/// What an INT8 engine is calibrated on.
#[derive(Clone)]
pub struct Footage {
    pub source: String,
    pub roi: Option<[f64; 4]>,
    pub read: ReadFootage,
}

/// Gives frames of a source, cut to a `roi`, as back ends cannot read video themselves.
pub type ReadFootage = fn(&str, Option<[f64; 4]>) -> Result<Vec<Crop>>;
