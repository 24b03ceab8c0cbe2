//! The builder: a program's own sources and sinks, and sources that come and go.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use framepipe::config::{BackendChoice, SourceConfig};
use framepipe::{
    Builder, Config, Delivery, Error, Image, Message, Painter, Pipeline, Result, Sink, Size, Source,
};

use crate::outputs::{RULES, walk};
use crate::support::{Scratch, wait_for};

const SIZE: Size = Size::new(96, 96);

/// A white square that walks to the right, 3 pixels a frame.
struct Walker {
    frames: std::ops::Range<u32>,
    pixels: Vec<u8>,
}

fn walker(frames: u32) -> Walker {
    Walker { frames: 0..frames, pixels: Vec::new() }
}

fn square(frame: u32) -> Vec<u8> {
    let is_white = |at: u32| {
        (frame * 3 % 75..frame * 3 % 75 + 20).contains(&(at % 96)) && (40..80).contains(&(at / 96))
    };
    (0..96 * 96).flat_map(|at| [if is_white(at) { 255 } else { 9 }; 3]).collect()
}

impl Source for Walker {
    fn next(&mut self) -> Result<Option<Image<'_>>> {
        let Some(frame) = self.frames.next() else { return Ok(None) };
        self.pixels = square(frame);
        Ok(Some(Image::rgb(SIZE, 96 * 3, &self.pixels)?.at(Duration::from_millis(100) * frame)))
    }
}

/// Passes every message on, with its frame.
pub struct Keeper(pub Sender<Message>);

impl Sink for Keeper {
    fn wants_frames(&self) -> bool {
        true
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        self.0.send(message.clone()).map_err(Error::failure)
    }
}

pub fn delivery(message: Message) -> Option<Arc<Delivery>> {
    if let Message::Result(delivery) = message { Some(delivery) } else { None }
}

fn builder(scratch: &Scratch, toml: &str) -> (Builder, Receiver<Message>) {
    scratch.write("c.toml", toml);
    let mut config = Config::load(&scratch.path("c.toml")).unwrap();
    config.backend = BackendChoice::Cpu;
    let (sender, messages) = channel();
    let builder = Pipeline::builder().model(scratch.path("spotter.onnx")).config(config);
    (builder.sink(Keeper(sender)), messages)
}

fn named(scratch: &Scratch, name: &str) -> SourceConfig {
    let mut source = SourceConfig::new(scratch.path("walk.mp4").to_str().unwrap());
    source.name = Some(name.to_owned());
    source
}

#[test]
fn own_frames_are_tracked_counted_and_saved_like_any_others() {
    let scratch = walk();
    let save = format!("save = '{}'\n{RULES}", scratch.path("o.mp4").display());
    let (builder, messages) = builder(&scratch, &save);
    let summary = builder.own_source("mine", walker(25)).build().unwrap().run().unwrap();
    let total = summary.sources[0].counts["gate"].total;
    assert_eq!((summary.frames, total.inward + total.outward, summary.complete), (25, 1, true));
    let last = messages.iter().filter_map(delivery).last().unwrap();
    assert_eq!((&*last.report.source, last.report.pts_ms), ("mine", 2400.0));
    assert_eq!(
        (last.report.detections[0].track, last.report.detections[0].bbox),
        (Some(1), [72.0, 40.0, 92.0, 80.0])
    );
    assert_eq!(
        scratch.sh(
            "ffprobe -v error -count_frames -show_entries stream=nb_read_frames -of csv=p=0 o.mp4"
        ),
        b"25\n"
    );
}

#[test]
fn a_sink_that_keeps_every_frame_finds_each_as_it_was() {
    let scratch = walk();
    for toml in ["", "serial = true"] {
        let (builder, messages) = builder(&scratch, toml);
        let builder = builder.own_source("mine", walker(200)).source(named(&scratch, "file"));
        assert_eq!(builder.build().unwrap().run().unwrap().frames, 230);
        for kept in messages.iter().filter_map(delivery) {
            let (report, frame) = (&kept.report, kept.frame.as_ref().unwrap());
            if &*report.source == "mine" {
                assert!(frame.to_picture().unwrap().rgb() == square(report.frame as u32));
            }
            let [x1, y1, x2, y2] = report.detections[0].bbox;
            let inside =
                frame.crop([x1 + 3.0, y1 + 3.0, x2 - 3.0, y2 - 3.0], Size::new(5, 7)).unwrap();
            assert!(inside.rgb().len() == 105 && inside.rgb().iter().all(|&value| value > 230));
        }
    }
}

#[test]
fn a_painter_draws_a_delivery_at_any_size() {
    let scratch = walk();
    let (builder, messages) = builder(&scratch, "");
    builder.source(named(&scratch, "file")).build().unwrap().run().unwrap();
    let first = messages.iter().find_map(delivery).unwrap();
    let mut painter = Painter::new(&Config::default(), "file");
    for (side, size) in [(80, Size::new(80, 48)), (u32::MAX, Size::new(160, 96))] {
        let picture = painter.picture(&first, side).unwrap();
        assert_eq!(picture.size(), size);
        assert!(picture.rgb().chunks(3).any(|pixel| pixel == [52, 211, 120]), "no box");
    }
}

#[test]
fn a_source_of_ones_own_that_fails_or_blocks_holds_nothing_up() {
    struct Trouble(Option<Receiver<()>>);
    impl Source for Trouble {
        fn next(&mut self) -> Result<Option<Image<'_>>> {
            let _ = self.0.as_ref().ok_or(Error::failure("no signal"))?.recv();
            Ok(None)
        }
    }
    let (scratch, (_never, blocked)) = (walk(), channel());
    let (builder, messages) = builder(&scratch, "");
    let builder =
        builder.own_source("bad", Trouble(None)).own_source("stuck", Trouble(Some(blocked)));
    let pipeline = builder.own_source("good", walker(10)).build().unwrap();
    let (stop, run) = (pipeline.stop(), std::thread::spawn(|| pipeline.run()));
    assert_eq!(
        messages.iter().filter(|message| matches!(message, Message::Ended(_))).take(2).count(),
        2
    );
    stop.raise();
    let summary = run.join().unwrap().unwrap();
    assert_eq!((summary.frames, summary.complete), (10, false));
    assert_eq!(summary.failure().unwrap().to_string(), "bad: no signal");
}

#[test]
fn sources_come_and_go_while_another_loses_nothing() {
    let scratch = walk();
    let toml = format!("loop = true\nsave = '{}/'", scratch.path("out").display());
    let (builder, messages) = builder(&scratch, &toml);
    let pipeline = builder.build().unwrap();
    let (control, monitor) = (pipeline.control(), pipeline.monitor());
    let run = std::thread::spawn(|| pipeline.run());
    let steady = control.add(named(&scratch, "steady")).unwrap();
    assert!(control.add(named(&scratch, "steady")).is_err() && control.remove("nobody").is_err());

    let mut seen = Vec::new();
    for _ in 0..3 {
        let guest = control.add(named(&scratch, "guest")).unwrap().id();
        let mut results = messages
            .iter()
            .filter_map(delivery)
            .inspect(|it| seen.push((it.source, it.report.frame)));
        assert_eq!(results.find(|it| it.source == guest).unwrap().report.frame, 0);
        control.remove("guest").unwrap();
    }
    let own_output = control.add(scratch.path("out/steady.mp4").to_str().unwrap());
    assert!(own_output.unwrap_err().to_string().contains("would overwrite"));
    wait_for("a second lap", || (monitor.frames() > 100).then_some(()));
    control.remove("steady").unwrap();
    drop(control);

    let summary = run.join().unwrap().unwrap();
    assert_eq!(
        Vec::from_iter(summary.sources.iter().map(|it| &it.name)),
        ["steady", "guest", "guest", "guest"]
    );
    seen.extend(messages.iter().filter_map(delivery).map(|it| (it.source, it.report.frame)));
    let frames = seen.iter().filter(|(source, _)| *source == steady.id()).map(|(_, frame)| *frame);
    assert!(frames.eq(0..summary.sources[0].decoded));
    for (source, file) in summary.sources.iter().zip(["steady", "guest", "guest-2", "guest-3"]) {
        let count = format!(
            "ffprobe -v error -count_frames -show_entries stream=nb_read_frames -of csv=p=0 out/{file}.mp4"
        );
        assert_eq!(scratch.sh(&count), format!("{}\n", source.processed).into_bytes());
    }
}

#[test]
fn a_second_source_is_refused_where_the_first_has_the_output_to_itself() {
    let scratch = walk();
    let (builder, _messages) =
        builder(&scratch, &format!("save = '{}'", scratch.path("o.mp4").display()));
    let pipeline = builder.source(named(&scratch, "first")).build().unwrap();
    let refusal = pipeline.control().add(named(&scratch, "second")).unwrap_err();
    assert!(refusal.to_string().contains("name a folder"), "{refusal}");
    assert_eq!(pipeline.run().unwrap().frames, 30);
}

#[test]
fn a_run_that_can_never_have_a_source_is_refused_and_a_finished_one_frees_its_files() {
    let scratch = walk();
    let save = format!("save = '{}'", scratch.path("o.mp4").display());
    let error = builder(&scratch, &save).0.build().unwrap().run().unwrap_err();
    assert!(error.to_string().contains("no source"), "{error}");
    // What a sink has kept of the first run is still there during the second.
    let kept = [(); 2].map(|()| {
        let (builder, messages) = builder(&scratch, &save);
        builder.own_source("mine", walker(3)).build().unwrap().run().unwrap();
        Vec::from_iter(messages)
    });
    assert!(kept.iter().all(|messages| matches!(messages[0], Message::Opened(_))));
}
