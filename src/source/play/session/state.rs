//! What a session's threads tell whoever watches over it.

use std::sync::Arc;
use std::time::Instant;

use crate::source::decode::decoder::DecoderBin;
use crate::source::decode::jetson;
use crate::source::play::decoders::Dealer;

/// How far a session has come.
#[derive(Clone)]
pub struct SessionState {
    /// Since it was opened or rewound, skipped ones too.
    pub frames: u64,
    /// How many of the first frames were already delivered by another decoder.
    pub skip: u64,
    pub decoder: Option<DecoderBin>,
    pub dealer: Option<Arc<Dealer>>,
    pub last_data: Instant,
    /// `None` while a frame is being handed on, which may wait for the model.
    pub last_frame: Option<Instant>,
    pub frame_duration: Option<gst::ClockTime>,
    /// Where the video stream goes, once there is one.
    pub entrance: Option<gst::Pad>,
    /// Its elements are still opening, which may block, as a pipe without a writer does.
    pub is_starting: bool,
    /// The input has given its last byte.
    pub is_drained: bool,
    pub has_video: bool,
    pub has_other_streams: bool,
}

impl SessionState {
    /// Whether the source turned out to hold only sound, subtitles or data.
    pub fn lacks_video(&self) -> bool {
        self.has_other_streams && !self.has_video
    }

    /// Whether the video may be waiting for its decoder. The GPU opens those one at a time, and no
    /// data is read meanwhile, so with many cameras that would look like a stall.
    pub fn is_opening_decoder(&self) -> bool {
        let on_gpu = self.decoder.as_ref().is_some_and(|it| it.chosen.is_hardware);
        self.has_video
            && self.frames == 0
            && !self.may_hang()
            && (on_gpu || self.entrance.is_none())
    }

    /// Whether a Jetson's decoder has yet to give a frame. If it never does, it never stops either.
    pub fn may_hang(&self) -> bool {
        self.frames == 0
            && self.decoder.as_ref().is_some_and(|it| it.chosen.name == jetson::DECODER)
    }
}
