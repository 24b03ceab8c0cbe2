//! `keyframes` and the packets for clips, on the stand-ins for hardware decoders.

use std::sync::Mutex;

use super::*;
use crate::base::sync::lock;
use crate::config::SourceSettings;
use crate::frame::Packet;

/// Wants keyframes, and asserts that each comes after its packet, and no packet is missing.
struct Keyframes(Sender<Staged>, Mutex<Vec<f64>>);

impl FrameConsumer for Keyframes {
    fn frame(&self, staged: Staged) -> bool {
        let times = Vec::from_iter((0..=staged.meta.frame).map(|frame| frame as f64 * 20.0));
        lock(&self.1).starts_with(&times) && self.0.frame(staged)
    }

    fn settings(&self) -> SourceSettings {
        SourceSettings { keyframes: true, ..SourceSettings::default() }
    }

    fn needs(&self) -> Needs {
        Needs { packets: true, ..Needs::default() }
    }

    fn packet(&self, packet: Packet) {
        lock(&self.1).push(packet.pts_ms.round());
    }
}

/// The source has a keyframe every 5 of its 43 frames. Returns the decoder that it ended with.
fn assert_keyframes(plan: &SourcePlan, machine: Machine) -> String {
    let consumer = |sender| Arc::new(Keyframes(sender, Mutex::default())) as Arc<dyn FrameConsumer>;
    let run = Run::through(plan.clone(), 2, machine, consumer);
    let stats = run.stats.clone();
    let (frames, decoder) = run.finish().unwrap();
    let found = Vec::from_iter(frames.iter().map(|(meta, ..)| (meta.frame, meta.pts_ms.round())));
    assert_eq!(found, Vec::from_iter((0..43).step_by(5).map(|it| (it, it as f64 * 20.0))));
    assert_eq!((stats.decoded.load(Relaxed), stats.skipped.load(Relaxed)), (43, 34));
    assert_eq!(Arc::strong_count(&stats), 1, "a decoder outlives its source");
    decoder.unwrap()
}

#[test]
fn keyframes_keep_their_numbers_through_a_loop_and_where_software_takes_over() {
    let clips = Clips::new();
    let short = clips.make("a.mp4", "64x48", 10, "-g 5");
    let looped = SourcePlan { repeat: true, max_frames: Some(43), ..short };
    assert_eq!(assert_keyframes(&looped, Machine::Desktop), "nvh264dec");
    let failing = clips.make("b.mp4", &format!("{FAILING_WIDTH}x48"), 43, "-g 5");
    assert_eq!(assert_keyframes(&failing, Machine::Desktop), "avdec_h264");
}

#[test]
fn a_jetson_stand_in_is_given_only_keyframes() {
    board::each(&["grey"], false, |_| {
        let clips = Clips::new();
        let plan = clips.make("a.mp4", "64x48", 43, "-g 5");
        assert_eq!(assert_keyframes(&plan, Machine::Jetson), "nvv4l2decoder");
    });
}
