//! What a source must provide for its results.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a run needs of a source besides the frames for its models. It is fixed when the source starts.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// An output shows every frame, also the skipped ones.
    pub every_picture: bool,
    /// Each frame is held until its result is made, so they must come in order.
    pub frames: bool,
    /// Clips are cut from the compressed video.
    pub packets: bool,
    /// The live page sets this when it would show a frame, and the frame that it gets clears it.
    pub next_picture: Arc<AtomicBool>,
}

impl Needs {
    /// Whether an output would show the next frame.
    pub fn wants_picture(&self) -> bool {
        self.every_picture || self.next_picture.load(Relaxed)
    }
}
