//! What was decided about a source before it runs.

mod gate;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use gate::Gate;

use super::address::Address;
use super::address::trust::Trust;
use crate::config::{DecoderChoice, MemoryMode};

/// The most that any GPU has, and one more to hide the pause between runs.
pub const DECODERS: usize = 8;

/// Everything that was decided about a source before it runs.
#[derive(Clone)]
pub struct SourcePlan {
    pub name: String,
    /// How messages refer to it.
    pub subject: String,
    pub address: Address,
    pub delivery: Pacing,
    /// Whether a lost or ended stream is opened again.
    pub reconnects: bool,
    /// Whether it can be read from its start again, as a pipe cannot.
    pub is_rereadable: bool,
    /// Every local file that it reads.
    pub files: Vec<PathBuf>,
    /// A folder's images, in order.
    pub images: Arc<[PathBuf]>,
    /// The pattern that picks a folder's files.
    pub pattern: Option<String>,
    /// Set for raw video that states no rate: the time between its frames.
    pub step_ms: Option<f64>,
    /// Set if its connection is encrypted.
    pub trust: Option<Arc<Trust>>,
    pub repeat: bool,
    /// About how many times its own frames its source has, which is more for a folder's video.
    pub scale: Option<f64>,
    pub serial: bool,
    pub max_frames: Option<u64>,
    pub decoder: DecoderChoice,
    pub memory: MemoryMode,
    /// Its share of the cores.
    pub threads: usize,
    pub split: Splitting,
    pub timeout: Duration,
    pub udp: bool,
    pub mode: CameraMode,
    /// Shared by the files that play in real time.
    pub gate: Option<Arc<Gate>>,
}

impl SourcePlan {
    /// How many frames a source will give if one pass through it has `frames`.
    pub fn expected_frames(&self, frames: Option<u64>) -> Option<u64> {
        let all = frames.zip(self.scale).map(|(frames, scale)| (frames as f64 * scale) as u64);
        all.filter(|_| !self.repeat).into_iter().chain(self.max_frames).min()
    }
}

/// What happens to a frame when the model is busy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pacing {
    /// The decoder waits.
    Every,
    /// The frame waits until a newer one replaces it.
    Newest,
    /// As `Newest`, but each frame is first held back until its time.
    Paced,
}

/// What the config asks of a camera.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct CameraMode {
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub fps: Option<f64>,
}

/// A recording's share of the decoders.
#[derive(Debug, Clone, Copy)]
pub struct Splitting {
    pub decoders: usize,
    /// The user asked, so it gets that many even where they are unlikely to be faster.
    pub insisted: bool,
    /// How many sources share the machine.
    pub sources: usize,
    /// The bytes of the frames that may wait for their turn, unless the machine's memory decides.
    pub budget: Option<usize>,
}
