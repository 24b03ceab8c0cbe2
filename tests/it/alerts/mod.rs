//! Alerts, their evidence and webhooks; blur; publishing.

mod blur;
mod evidence;
mod home_assistant;
mod streams;
mod webhooks;

use std::ops::Range;

use serde_json::Value;

use crate::outputs::RUN;
use crate::support::{Scratch, json_lines, onnx};

const WIDTH: usize = 160;
const HEIGHT: usize = 96;
const FRAMES: usize = 120;
const FPS: usize = 15;
/// In these frames the visitor is too dark to be found.
const MISSED: Range<usize> = 80..92;

/// The visitor enters the zone in about frame 25, and has lingered 30 frames later.
const LINGERING: &str = r#"
[[zone]]
name = "till"
points = [[0.28, 0.6], [1, 0.6], [1, 1], [0.28, 1]]

[[alert]]
name = "loitering"
on = "till"
longer_than_seconds = 2
"#;

const H264: &str =
    "-c:v libx264 -preset veryfast -crf 10 -g 15 -bf 2 -sc_threshold 0 -pix_fmt yuv420p";

/// A grey frame.
struct Picture(Vec<u8>);

impl Picture {
    /// Its number is in bars along the top. The visitor is a fine check, a pixel further each frame.
    fn new(number: usize) -> Self {
        let value = |at: usize| {
            let (x, y) = (at % WIDTH, at / WIDTH);
            if y < 8 {
                16 + 110 * (number >> (x / 20) & 1) as u8
            } else if (56..80).contains(&y) && (8..32).contains(&x.wrapping_sub(number)) {
                let dark = if MISSED.contains(&number) { 30 } else { 160 };
                dark + 90 * ((x - number + y) % 2) as u8
            } else {
                48
            }
        };
        Self((0..WIDTH * HEIGHT).map(value).collect())
    }

    fn number(&self) -> usize {
        (0..8).map(|bit| usize::from(self.0[3 * WIDTH + 20 * bit + 10] > 70) << bit).sum()
    }

    /// Whether the check shows in any part of the visitor, inside the outline of its box.
    fn shows_visitor(&self) -> bool {
        let number = self.number();
        [(3, 59), (15, 59), (3, 71), (15, 71), (9, 65)].into_iter().any(|(left, top)| {
            let pixels = (0..36).map(|at| (8 + left + at % 6, top + at / 6));
            let signed = |(x, y): (usize, usize)| {
                i32::from(self.0[y * WIDTH + number + x]) * if (x + y) % 2 == 1 { 1 } else { -1 }
            };
            pixels.map(signed).sum::<i32>() > 36 * 12
        })
    }
}

/// A folder with `spotter.onnx`, and with the visit as `visit.y4m` and as H.264 in `visit.mp4`.
fn visit() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("spotter.onnx", onnx::spotter());
    let mut video = format!("YUV4MPEG2 W{WIDTH} H{HEIGHT} F{FPS}:1 Ip A1:1 C420\n").into_bytes();
    for number in 0..FRAMES {
        video
            .extend([b"FRAME\n", &Picture::new(number).0[..], &[128; WIDTH * HEIGHT / 2]].concat());
    }
    scratch.write("visit.y4m", video);
    scratch.sh(&format!("ffmpeg -v error -i visit.y4m {H264} visit.mp4"));
    scratch
}

/// Every frame of a video or image. One that does not decode cleanly fails the test.
fn pictures(scratch: &Scratch, file: &str) -> Vec<Picture> {
    let flags = "-fps_mode passthrough -pix_fmt yuv420p -f rawvideo";
    let bytes = scratch.sh(&format!("ffmpeg -v error -xerror -i '{file}' {flags} -"));
    let frames = bytes.chunks(WIDTH * HEIGHT * 3 / 2);
    frames.map(|frame| Picture(frame[..WIDTH * HEIGHT].to_vec())).collect()
}

fn numbers(scratch: &Scratch, file: &str) -> Vec<usize> {
    pictures(scratch, file).iter().map(Picture::number).collect()
}

/// The alerts in `r.jsonl`, each with its `frame`.
fn alerts(scratch: &Scratch) -> Vec<Value> {
    let events = crate::mqtt::events_in_results(scratch).into_iter();
    events.filter(|event| event["type"] == "alert").collect()
}

/// Runs the lingering alert with more `keys` of its own, and gives its one event.
fn linger(scratch: &Scratch, keys: &str, args: &str) -> Value {
    scratch.write("c.toml", format!("evidence = 'e'\n{LINGERING}{keys}"));
    scratch.run(&format!("{RUN} -c c.toml --jsonl r.jsonl {args}")).success();
    let [alert] = alerts(scratch).try_into().unwrap();
    alert
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn a_long_stay_is_raised_once_while_it_lasts_and_replay_agrees() {
    let scratch = visit();
    let alert = linger(&scratch, "snapshot = true", "visit.mp4");
    let entry = &crate::mqtt::events_in_results(&scratch)[0];
    assert_eq!((&entry["type"], &entry["track"]), (&"enter".into(), &alert["track"]));
    assert_eq!(alert["frame"], entry["frame"].as_u64().unwrap() + 2 * FPS as u64);
    scratch.sh("rm -r e");
    scratch.run("replay r.jsonl -c c.toml --jsonl again.jsonl").success();
    let events = |file| {
        Vec::from_iter(json_lines(&scratch.read(file)).iter().map(|it| it["events"].clone()))
    };
    assert_eq!(events("again.jsonl"), events("r.jsonl"));
    assert!(!scratch.path("e").exists());
}

#[test]
fn an_alert_that_could_not_work_is_refused_with_its_remedy() {
    let scratch = visit();
    scratch.write("file", "");
    for (keys, args, code, words) in [
        ("snapshot = true", "", 2, "evidence = "),
        ("snapshot = true", "--evidence file", 1, "cannot write file"),
        ("faster_than_kmh = 5", "", 2, "[[ground]]"),
        ("direction = 'north'", "", 2, "direction must be"),
        ("hours = '9pm'", "", 2, "22:00-06:00"),
        ("attributes = { colour = 'red' }", "", 2, "`colour`"),
        ("clip = { before_seconds = -1 }", "--evidence e", 2, "from 0 to 300"),
        ("webhook = 'example.test/s3cret'", "", 2, "http://"),
        ("[[alert]]\nname = 'b'\non = 'til'", "", 2, "`till`"),
        ("", "--blur face", 2, "blur: there is no class `face`"),
        ("", "--save rtsp://me:s3cret@127.0.0.1", 2, "rtsp://HOST"),
        ("classes = 'persn'", "", 2, "persn"),
    ] {
        scratch.write("c.toml", format!("{LINGERING}{keys}"));
        let outcome =
            scratch.run(&format!("{RUN} -c c.toml visit.mp4 {args}")).ends(code, &[words]);
        assert!(!outcome.stderr.contains("s3cret"), "{}", outcome.stderr);
    }
}
