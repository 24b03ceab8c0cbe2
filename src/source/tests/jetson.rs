//! Reading NVMM in place, with the stand-ins' surfaces in host memory.

use std::sync::Mutex;

use gst::prelude::*;

use super::board::{SIZES, assert_shows, balanced_counts, each, write_clip};
use super::*;
use crate::source::decode::decoder::{self, DecoderOptions};

/// Collects what is logged.
struct Notices(Mutex<String>);

static NOTICES: Notices = Notices(Mutex::new(String::new()));

impl log::Log for Notices {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        *self.0.lock().unwrap() += &format!("{}\n", record.args());
    }

    fn flush(&self) {}
}

#[track_caller]
fn assert_said_once(words: &str) {
    let said = NOTICES.0.lock().unwrap().clone();
    assert_eq!(said.matches(words).count(), 1, "`{words}` in: {said}");
}

/// The file that the stand-in camera shows.
fn camera_clip() -> std::path::PathBuf {
    std::env::var_os("STAND_IN_CAMERA").unwrap().into()
}

/// Stands for an output that shows every frame.
struct EveryPicture(Sender<Staged>);

impl FrameConsumer for EveryPicture {
    fn frame(&self, staged: Staged) -> bool {
        self.0.frame(staged)
    }

    fn needs(&self) -> Needs {
        Needs { every_picture: true, frames: true, ..Needs::default() }
    }
}

fn planned(uri: &str, memory: MemoryMode) -> SourcePlan {
    if log::set_logger(&NOTICES).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
    plans(&[SourceConfig::new(uri)], memory).unwrap().remove(0)
}

/// 100 stamped frames, which change size half way.
fn stamped(memory: MemoryMode) -> SourcePlan {
    write_clip(&camera_clip(), &SIZES, 50);
    planned(camera_clip().to_str().unwrap(), memory)
}

#[track_caller]
fn assert_right(staged: &Staged) {
    let Size { width, height } = staged.frame.size();
    let small = staged.frame.crop([0., 0., width as f32, height as f32], Size::new(6, 4)).unwrap();
    assert_shows(staged.meta.frame % 100, "a frame", |at, c| small.rgb()[at * 3 + c].into());
}

/// Checks each frame a little later, as a GPU would. Gives how many there were, and were in place.
fn play(plan: &SourcePlan) -> [usize; 2] {
    let run = Run::start(plan, 8, Machine::Jetson);
    let check = |staged: Staged| {
        std::thread::sleep(Duration::from_millis(1));
        assert_right(&staged);
        staged.frame.is_borrowed()
    };
    let in_place: Vec<_> = run.frames.iter().map(check).collect();
    run.finish().unwrap();
    [in_place.len(), in_place.iter().filter(|&&it| it).count()]
}

#[test]
fn every_release_and_layout_is_read_in_place_across_a_change_of_size() {
    each(&["block", "pitch", "jetpack4 block", "jetpack4 pitch", "thor pitch"], true, |_| {
        assert_eq!(play(&stamped(MemoryMode::Nvmm)), [100, 100]);
        let counts = balanced_counts(None);
        assert_eq!([&counts["images"], &counts["copies"], &counts["pools"]], [100, 0, 2]);
    });
}

#[test]
fn auto_reads_in_place_once_each_pool_has_proved_itself() {
    each(&["block"], true, |_| {
        assert_eq!(play(&stamped(MemoryMode::Auto)), [100, 40]);
        assert_said_once("reading frames in place");
        assert_eq!(play(&stamped(MemoryMode::Mapped)), [100, 0]);
        assert_eq!(balanced_counts(None)["registered"], 100);
    });
}

#[test]
fn auto_falls_back_with_the_reason_and_every_frame_is_right() {
    each(&["stale", "miscoloured pitch", "refusing"], true, |ways| {
        let (in_place, reason) = match ways {
            "stale" => (0, "frame 4 was stale"),
            "refusing" => (9, "cuGraphicsEGLRegisterImage fails with CUDA error 999"),
            _ => (0, "frame 0 had wrong colours"),
        };
        assert_eq!(play(&stamped(MemoryMode::Auto)), [100, in_place]);
        assert_said_once(&format!("camera.h264: copying frames out of NVMM, as {reason}"));
        balanced_counts(None);
    });
}

#[test]
fn a_sink_may_keep_every_frame() {
    each(&["block"], true, |_| {
        let source = stamped(MemoryMode::Nvmm);
        let run =
            Run::through(source, 100, Machine::Jetson, |sender| Arc::new(EveryPicture(sender)));
        let kept: Vec<_> = run.frames.iter().collect();
        kept.iter().for_each(assert_right);
        assert_eq!((kept.len(), &balanced_counts(None)["copies"]), (100, &0.into()));
    });
}

#[test]
fn a_slow_model_never_starves_a_live_sources_pool() {
    each(&["camera", "realtime"], true, |ways| {
        write_clip(&camera_clip(), &SIZES[..1], 100);
        let clip = camera_clip().to_str().unwrap().to_owned();
        let uri = if ways == "camera" { "gst:nvarguscamerasrc" } else { &clip };
        let delivery = if ways == "camera" { Pacing::Newest } else { Pacing::Paced };
        let plan = SourcePlan { delivery, ..planned(uri, MemoryMode::Nvmm) };
        let run = Run::start(&plan, 4, Machine::Jetson);
        let held = [(); 4].map(|()| run.next());
        while run.stats.decoded.load(Relaxed) < 20 {
            assert!(held[0].meta.decoded.elapsed() < PATIENCE);
            std::thread::sleep(Duration::from_millis(10));
        }
        held.iter().for_each(assert_right);
        run.stop.raise();
        drop(held);
        run.finish().unwrap();
        assert_eq!(balanced_counts(None)["starved"], 0);
    });
}

#[test]
fn a_camera_reconnects_and_a_file_repeats_only_when_their_surfaces_are_back() {
    each(&["block"], true, |_| {
        let file = SourcePlan { repeat: true, max_frames: Some(130), ..stamped(MemoryMode::Nvmm) };
        assert_eq!(play(&file), [130, 130]);
        let camera = planned("gst:nvarguscamerasrc", MemoryMode::Nvmm);
        assert_eq!(play(&SourcePlan { max_frames: Some(130), ..camera })[0], 130);
        assert_eq!(balanced_counts(None)["copies"], 0);
    });
}

#[test]
fn surfaces_that_are_held_past_the_end_of_their_source_stay_whole() {
    each(&["block"], true, |_| {
        let plan = SourcePlan { max_frames: Some(2), ..stamped(MemoryMode::Nvmm) };
        let run = Run::start(&plan, 4, Machine::Jetson);
        let held = [(); 2].map(|()| run.next());
        run.finish().unwrap();
        assert!(held.iter().all(|staged| staged.frame.is_borrowed()));
        held.iter().for_each(assert_right);
    });
}

#[test]
fn a_profile_that_the_chip_lacks_never_reaches_its_decoder() {
    each(&[""], false, |_| {
        let clips = Clips::new();
        planned("-", MemoryMode::Auto);
        for name in ["ten.mp4", "ten.ts"] {
            let plan = clips.make(name, "64x48", 4, "-pix_fmt yuv420p10le");
            let (frames, decoder) = Run::start(&plan, 2, Machine::Jetson).finish().unwrap();
            assert_eq!((frames.len(), decoder.as_deref()), (4, Some("avdec_h264")));
        }
        assert_eq!(NOTICES.0.lock().unwrap().matches("(high-10 profile)").count(), 2);
        let found = survey(true).unwrap().into_iter().filter_map(|(_, found)| found.ok());
        let in_hardware = Vec::from_iter(found.filter(|text| text.contains("in hardware")));
        assert!(matches!(&in_hardware[..], [only] if only.starts_with("H.264")), "{in_hardware:?}");
    });
}

#[test]
fn software_takes_over_from_a_decoder_that_hangs() {
    each(&["hanging"], true, |_| {
        let plan = SourcePlan { timeout: Duration::from_millis(300), ..stamped(MemoryMode::Auto) };
        assert_eq!(play(&plan), [100, 0]);
        assert_said_once("in software, not on the GPU: the hardware decoder gave no frame");
    });
}

#[test]
fn the_decoder_holds_frames_back_only_where_they_may_be_reordered() {
    each(&[""], false, |_| {
        let clips = Clips::new();
        for (profile, unbuffered) in [("high", 0), ("baseline", 1)] {
            let plan =
                clips.make(&format!("{profile}.ts"), "64x48", 4, &format!("-profile:v {profile}"));
            Run::start(&plan, 2, Machine::Jetson).finish().unwrap();
            assert_eq!(balanced_counts(None)["unbuffered"], unbuffered);
        }
    });
}

#[test]
fn the_decoder_hears_of_no_early_gap_and_of_no_caps_that_change_nothing() {
    each(&[""], true, |_| {
        write_clip(&camera_clip(), &SIZES[..1], 20);
        let needs = DecoderOptions { choice: DecoderChoice::Hardware, gpu: None, threads: 1 };
        let caps = gst::Caps::new_empty_simple("video/x-h264");
        let bin = decoder::build(&caps, &needs, &Arc::default()).unwrap().bin;
        let chain = format!("filesrc location={} ! h264parse name=in", camera_clip().display());
        let pipeline: gst::Pipeline = gst::parse::launch(&chain).unwrap().downcast().unwrap();
        let sink = gst::ElementFactory::make("fakesink").build().unwrap();
        pipeline.add_many([bin.upcast_ref(), &sink]).unwrap();
        pipeline.by_name("in").unwrap().link(&bin).and_then(|()| bin.link(&sink)).unwrap();
        let is_decoder = |it: &gst::Element| it.name().starts_with("nvv4l2decoder");
        let entrance = bin.children().into_iter().find(is_decoder).unwrap().sink_pads().remove(0);
        let rate = Mutex::new(30);
        entrance.peer().unwrap().add_probe(gst::PadProbeType::BUFFER, move |pad, _| {
            let (mut caps, mut rate) = (pad.current_caps().unwrap(), rate.lock().unwrap());
            *rate += 1;
            caps.make_mut().set("framerate", gst::Fraction::new(*rate, 1));
            entrance.send_event(gst::event::Gap::builder(gst::ClockTime::ZERO).build());
            entrance.send_event(gst::event::Caps::new(&caps));
            gst::PadProbeReturn::Ok
        });
        pipeline.set_state(gst::State::Playing).unwrap();
        let (bus, patience) = (pipeline.bus().unwrap(), gst::ClockTime::from_seconds(60));
        assert!(bus.timed_pop_filtered(patience, &[gst::MessageType::Eos]).is_some());
        pipeline.set_state(gst::State::Null).unwrap();
        assert_eq!(balanced_counts(None)["frames"], 20);
    });
}

#[test]
fn the_users_own_nvvidconv_gives_bt_601_at_any_size() {
    each(&[""], true, |_| {
        write_clip(&camera_clip(), &[[960, 720]], 2);
        let uri = "gst:nvarguscamerasrc ! nvvidconv ! video/x-raw,format=I420";
        assert_eq!(
            play(&SourcePlan { max_frames: Some(1), ..planned(uri, MemoryMode::Auto) }),
            [1, 0]
        );
    });
}

#[test]
fn jpegparse_is_left_out_whatever_its_rank() {
    each(&[""], false, |_| {
        gst::ElementFactory::find("jpegparse").unwrap().set_rank(gst::Rank::PRIMARY);
        let needs = DecoderOptions { choice: DecoderChoice::Software, gpu: None, threads: 1 };
        let caps = gst::Caps::new_empty_simple("image/jpeg");
        assert_eq!(decoder::build(&caps, &needs, &Arc::default()).unwrap().bin.children().len(), 1);
    });
}

#[test]
fn an_integrated_gpu_without_l4ts_plugins_uses_nvcodec() {
    let clips = Clips::new();
    let run = Run::start(&clips.make("a.mp4", "64x48", 6, ""), 2, Machine::Jetson);
    assert_eq!(run.finish().unwrap().1.as_deref(), Some("nvh264dec"));
}
