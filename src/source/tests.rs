//! Sources on their own, without a model: slots, pacing, and the paths that need stand-ins.

#[path = "../../tests/it/jetson/stand_ins/mod.rs"]
mod board;
mod decoders;
mod jetson;
mod skipping;
mod twin;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::plan::{Pacing, SourcePlan};
use super::planner::plans;
use super::stand_ins::{self, FAILING_WIDTH, FRAMES_BEFORE_FAILURE, GREY};
use super::*;
use crate::base::error::{Context, Result};
use crate::base::geometry::Size;
use crate::base::pool::Pool;
use crate::base::sync::Stop;
use crate::config::{DecoderChoice, MemoryMode, SourceConfig};
use crate::frame::{FrameMeta, GpuContext, Staged};
use crate::telemetry::{DropReason, SourceStats};

const PATIENCE: Duration = Duration::from_secs(120);

fn plan_of(source: SourceConfig) -> SourcePlan {
    plans(&[source], MemoryMode::Auto).unwrap().remove(0)
}

/// A folder of black H.264 clips at 50 frames/s.
struct Clips(tempfile::TempDir);

impl Clips {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn make(&self, name: &str, size: &str, frames: u32, options: &str) -> SourcePlan {
        let path = self.0.path().join(name);
        let arguments = format!(
            "-v error -f lavfi -i color=black:s={size}:r=50 -frames:v {frames} -c:v libx264 -bf 0 \
             {options}"
        );
        let ffmpeg = Command::new("ffmpeg").args(arguments.split_whitespace()).arg(&path).status();
        assert!(ffmpeg.unwrap().success());
        plan_of(SourceConfig::new(path.to_str().unwrap()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Machine {
    Cpu,
    Desktop,
    Jetson,
}

/// A frame, its first luma value and its size.
type Seen = (FrameMeta, u8, Size);

struct Run {
    frames: Receiver<Staged>,
    stop: Stop,
    stats: Arc<SourceStats>,
    thread: JoinHandle<Result<()>>,
}

impl Run {
    fn start(plan: &SourcePlan, slots: usize, machine: Machine) -> Self {
        Self::through(plan.clone(), slots, machine, |sender| Arc::new(sender))
    }

    fn through(
        plan: SourcePlan,
        slots: usize,
        machine: Machine,
        consumer: fn(Sender<Staged>) -> Arc<dyn FrameConsumer>,
    ) -> Self {
        stand_ins::register();
        // The stand-ins name no CUDA device, so the handle is never used.
        let integrated = machine == Machine::Jetson;
        let gpu = GpuContext { handle: 0, device: 0, integrated, renderer: Arc::new(twin::Twin) };
        let (sender, frames) = crossbeam_channel::unbounded();
        let context = SourceContext {
            index: 0,
            pool: Pool::new(slots, crate::base::pool::heap()),
            consumer: consumer(sender),
            stop: Stop::default(),
            stats: Arc::new(SourceStats::new(&plan.name)),
            gpu: (machine != Machine::Cpu).then_some(gpu),
        };
        let (stop, stats) = (context.stop.clone(), context.stats.clone());
        let run = move || play::run(&plan, &context).1.context(&plan.subject);
        Self { frames, stop, stats, thread: std::thread::spawn(run) }
    }

    fn next(&self) -> Staged {
        self.frames.recv_timeout(PATIENCE).unwrap()
    }

    /// Each remaining frame, and the decoder that was used last.
    fn finish(self) -> Result<(Vec<Seen>, Option<String>)> {
        let look = |Staged { meta, frame, .. }| {
            let luma = frame.bytes().unwrap()[frame.layout().components[0].offset];
            (meta, luma, frame.size())
        };
        let frames = std::iter::from_fn(|| self.frames.recv_timeout(PATIENCE).ok()).map(look);
        let frames = frames.collect();
        self.thread.join().unwrap()?;
        Ok((frames, self.stats.status().decoder.clone()))
    }
}

#[track_caller]
fn assert_steady(frames: &[Seen], count: usize) {
    let found: Vec<_> = frames.iter().map(|(meta, ..)| (meta.frame, meta.pts_ms.round())).collect();
    let wanted: Vec<_> = (0..count as u64).map(|frame| (frame, frame as f64 * 20.0)).collect();
    assert_eq!(found, wanted);
}

#[test]
fn names_are_stems_or_cam_numbers_made_unique() {
    let uris = ["a/door.mp4", "b/door.mkv", "rtsp://cam.test/1", "x.mp4"];
    let mut sources = uris.map(SourceConfig::new);
    sources[3].name = Some("door".to_owned());
    let all = plans(&sources, MemoryMode::Auto).unwrap();
    let found = Vec::from_iter(all.iter().map(|it| (&*it.name, it.delivery != Pacing::Every)));
    assert_eq!(found, [("door-2", false), ("door-3", false), ("cam2", true), ("door", false)]);
    sources[0].name = Some("door".to_owned());
    assert!(plans(&sources, MemoryMode::Auto).is_err());
}

#[test]
fn a_repeated_file_keeps_its_step_whether_it_is_rewound_or_reopened() {
    let clips = Clips::new();
    for name in ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.h264"] {
        let plan =
            SourcePlan { repeat: true, max_frames: Some(25), ..clips.make(name, "64x48", 7, "") };
        assert_steady(&Run::start(&plan, 2, Machine::Cpu).finish().unwrap().0, 25);
    }
}

#[test]
fn a_serial_source_decodes_nothing_until_its_slot_is_back() {
    let clips = Clips::new();
    let plan = SourcePlan { serial: true, ..clips.make("a.mp4", "64x48", 5, "") };
    let run = Run::start(&plan, 1, Machine::Cpu);
    let held = run.next();
    std::thread::sleep(Duration::from_millis(200));
    let released = std::time::Instant::now();
    drop(held);
    assert!(run.next().meta.decoded > released);
    assert_eq!(run.finish().unwrap().0.len(), 3);
}

#[test]
fn a_stop_or_a_closed_channel_ends_a_source_that_waits_for_a_slot() {
    let clips = Clips::new();
    let plan = SourcePlan { repeat: true, ..clips.make("a.mp4", "64x48", 5, "") };
    for delivery in [Pacing::Every, Pacing::Paced] {
        let plan = SourcePlan { delivery, ..plan.clone() };
        let run = Run::start(&plan, 1, Machine::Cpu);
        let _held = run.next();
        run.stop.raise();
        run.finish().unwrap();

        let run = Run::start(&plan, 1, Machine::Cpu);
        run.next();
        drop(run.frames);
        run.thread.join().unwrap().unwrap();
    }
}

#[test]
fn a_realtime_file_is_never_early_and_a_broken_one_does_not_hold_it() {
    let clips = Clips::new();
    clips.make("a.mp4", "64x48", 10, "");
    let sources = ["a.mp4", "none.mp4"].map(|name| SourceConfig {
        live: Some(true),
        ..SourceConfig::new(clips.0.path().join(name).to_str().unwrap())
    });
    let start = std::time::Instant::now();
    let mut runs = plans(&sources, MemoryMode::Auto).unwrap().into_iter().map(|one| {
        Run::start(&SourcePlan { repeat: true, max_frames: Some(25), ..one }, 25, Machine::Cpu)
    });
    let (good, broken) = (runs.next().unwrap(), runs.next().unwrap());
    assert!(broken.finish().is_err());
    let (frames, _) = good.finish().unwrap();
    assert_steady(&frames, 25);
    for (meta, ..) in frames {
        assert!(meta.decoded <= meta.staged && meta.time.is_some());
        assert!((meta.decoded - start).as_secs_f64() * 1e3 >= meta.pts_ms);
    }
}

#[test]
fn a_live_source_with_no_free_slot_keeps_only_its_newest_frame() {
    let clips = Clips::new();
    let plan = SourcePlan { delivery: Pacing::Paced, ..clips.make("a.mp4", "64x48", 12, "") };
    let run = Run::start(&plan, 1, Machine::Cpu);
    let held = run.next();
    let stats = run.stats.clone();
    while stats.decoded.load(Relaxed) < 12 {
        assert!(held.meta.decoded.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(held);
    let frames: Vec<_> = run.finish().unwrap().0.iter().map(|(meta, ..)| meta.frame).collect();
    assert_eq!((frames, stats.dropped(DropReason::Late)), (vec![11], 10));
}

#[test]
fn jetson_stand_ins_decode_a_file_and_software_takes_what_they_cannot() {
    board::each(&["grey"], false, |_| {
        let clips = Clips::new();
        let run = |plan| Run::start(&plan, 2, Machine::Jetson).finish().unwrap();
        let (frames, decoder) = run(clips.make("a.mp4", "64x48", 6, ""));
        assert_steady(&frames, 6);
        assert_eq!((frames[5].1, decoder.as_deref()), (GREY, Some("nvv4l2decoder")));
        let (frames, decoder) = run(clips.make("a.webm", "64x48", 6, "-c:v libvpx"));
        assert_eq!((frames.len(), decoder.as_deref()), (6, Some("vp8dec")));
    });
}

#[test]
fn a_csi_stand_in_gets_its_sensor_and_mode() {
    board::each(&["grey"], false, |_| {
        let camera =
            SourceConfig { width: Some(64), height: Some(48), ..SourceConfig::new("csi://1") };
        let plan = SourcePlan { max_frames: Some(4), ..plan_of(camera) };
        let (frames, _) = Run::start(&plan, 2, Machine::Jetson).finish().unwrap();
        let found: Vec<_> = frames.iter().map(|(_, luma, size)| (*size, *luma)).collect();
        assert_eq!(found, [(Size::new(64, 48), GREY + 1); 4]);
    });
}

#[test]
fn an_nvcodec_stand_in_loses_no_frame_at_a_new_resolution() {
    let clips = Clips::new();
    let plan = clips.make("a.h264", "64x48", 6, "");
    clips.make("b.h264", "96x64", 6, "");
    let parts = ["a.h264", "b.h264"].map(|name| std::fs::read(clips.0.path().join(name)).unwrap());
    std::fs::write(plan.address.path().unwrap(), parts.concat()).unwrap();
    let (frames, decoder) = Run::start(&plan, 2, Machine::Desktop).finish().unwrap();
    let widths: Vec<_> = frames.iter().map(|(.., size)| size.width).collect();
    assert_eq!((widths, decoder.as_deref()), ([[64; 6], [96; 6]].concat(), Some("nvh264dec")));
}

#[test]
fn software_goes_on_from_the_frame_where_an_nvcodec_stand_in_fails() {
    let clips = Clips::new();
    let plan = clips.make("a.mp4", &format!("{FAILING_WIDTH}x48"), 12, "");
    let (frames, decoder) = Run::start(&plan, 2, Machine::Desktop).finish().unwrap();
    assert_steady(&frames, 12);
    let on_hardware = frames.iter().filter(|(_, luma, _)| *luma == GREY).count();
    assert!((FRAMES_BEFORE_FAILURE..12).contains(&on_hardware), "{on_hardware}");
    assert_eq!(decoder.as_deref(), Some("avdec_h264"));
}

#[test]
fn auto_passes_over_an_nvcodec_stand_in_where_hardware_fails() {
    let clips = Clips::new();
    let ten_bits = clips.make("ten.mp4", "64x48", 4, "-pix_fmt yuv420p10le");
    // A transport stream tells its profile only once it is being parsed.
    let unannounced = clips.make("ten.ts", "64x48", 4, "-pix_fmt yuv420p10le");
    for plan in [&ten_bits, &unannounced, &clips.make("i.mp4", "64x48", 4, "-flags +ildct")] {
        let (frames, decoder) = Run::start(plan, 2, Machine::Desktop).finish().unwrap();
        assert_steady(&frames, 4);
        assert_eq!(decoder.as_deref(), Some("avdec_h264"));
    }
    let plan = SourcePlan { decoder: DecoderChoice::Hardware, ..ten_bits };
    let error = Run::start(&plan, 2, Machine::Desktop).finish().err().unwrap().to_string();
    assert!(error.contains("ten.mp4: no hardware decoder for video/x-h264 (high-10"), "{error}");
}

#[test]
fn a_jetsons_frames_reach_their_slots_without_a_second_copy() {
    board::each(&["grey"], false, |_| {
        let clips = Clips::new();
        let camera = plan_of(SourceConfig::new("csi://0"));
        let file = clips.make("a.mp4", "64x48", 20, "");
        for (plan, machine, is_lent) in [
            (&file, Machine::Jetson, true),
            (&camera, Machine::Jetson, true),
            (&file, Machine::Cpu, false),
        ] {
            let run = Run::start(plan, 2, machine);
            assert!(
                (0..10)
                    .all(|_| decode::pinned::holds(&run.next().frame.bytes().unwrap()) == is_lent)
            );
            run.stop.raise();
            run.finish().unwrap();
        }
    });
}
