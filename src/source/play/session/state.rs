//! What a session's threads tell whoever watches over it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::source::decode::decoder::DecoderBin;
use crate::source::decode::jetson;
use crate::source::play::decoders::Dealer;

/// Data without a frame is allowed this many time-outs, since the next keyframe may be far off.
const KEYFRAME_PATIENCE: u32 = 6;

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
    pub fn new(skip: u64) -> Self {
        let now = Instant::now();
        Self {
            frames: 0,
            skip,
            decoder: None,
            dealer: None,
            last_data: now,
            last_frame: Some(now),
            frame_duration: None,
            entrance: None,
            is_starting: true,
            is_drained: false,
            has_video: false,
            has_other_streams: false,
        }
    }

    /// When the source counts as silent, unless more comes before then.
    pub fn deadline(&self, timeout: Duration) -> Instant {
        let last_frame = self.last_frame.unwrap_or_else(Instant::now);
        let latest = last_frame + timeout * KEYFRAME_PATIENCE;
        match self.is_opening_decoder() {
            true => latest,
            false => latest.min(self.last_data.max(last_frame) + timeout),
        }
    }

    /// Whether the source turned out to hold only sound, subtitles or data.
    pub fn lacks_video(&self) -> bool {
        self.has_other_streams && !self.has_video
    }

    /// Whether the video may be waiting for its decoder. The GPU opens those one at a time, and no
    /// data is read meanwhile, so with many cameras that would look like a stall.
    fn is_opening_decoder(&self) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::DecoderChoice::{Hardware, Software};
    use crate::source::decode::decoder::{self, DecoderOptions};

    #[test]
    fn a_camera_is_not_stalled_while_the_gpu_opens_its_decoder() {
        crate::source::stand_ins::register();
        let mut state = SessionState::new(0);
        let timeouts = |state: &SessionState| {
            (state.deadline(Duration::from_secs(1)) - state.last_data).as_secs()
        };
        assert_eq!(timeouts(&state), 1, "no stream has come");
        state.has_video = true;
        assert_eq!(timeouts(&state), 6, "its decoder is being built");
        for (choice, expected) in [(Software, 1), (Hardware, 6)] {
            let options = DecoderOptions { choice, gpu: None, threads: 1 };
            let caps = gst::Caps::new_empty_simple("video/x-h264");
            let decoder = decoder::build(&caps, &options, &Arc::default()).unwrap();
            (state.entrance, state.decoder) = (Some(decoder.entrance.clone()), Some(decoder));
            assert_eq!(timeouts(&state), expected, "{choice:?}");
        }
        state.frames = 1;
        assert_eq!(timeouts(&state), 1, "its decoder has given a frame");
    }
}
