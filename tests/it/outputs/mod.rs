//! The files that a run writes: that they are right, and that they survive.

mod disks;
mod encoders;
mod endings;
mod exports;
mod guards;
mod pictures;
mod restarts;
mod survival;

use crate::support::{Scratch, json_lines, onnx};

/// The start of a command that follows a bright square.
pub const RUN: &str = "run --backend cpu -m spotter.onnx";

/// A line down the middle, and a zone over the left part.
pub const RULES: &str = r#"
[[line]]
name = "gate"
from = [0.5, 0.0]
to = [0.5, 1.0]

[[zone]]
name = "lobby"
points = [[0.0, 0.3], [0.35, 0.3], [0.35, 1.0], [0.0, 1.0]]
"#;

/// A folder with `spotter.onnx` and `walk.mp4`: two seconds of 160x96 at 15 frames/s, in which a
/// white square goes from the left to the right and back.
pub fn walk() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("spotter.onnx", onnx::spotter());
    scratch.sh("ffmpeg -v error -f lavfi -i color=0x303030:s=160x96:r=15:d=2 \
         -f lavfi -i color=white:s=40x40:r=15 \
         -filter_complex 'overlay=60-50*cos(PI*t):40:shortest=1' -pix_fmt yuv420p walk.mp4");
    scratch
}

/// ffprobe's values for `entries` of the video in `file`, one a line.
pub fn probe(scratch: &Scratch, file: &str, entries: &str) -> Vec<String> {
    let script = format!("ffprobe -v error -show_entries {entries} -of default=nw=1:nk=1 '{file}'");
    String::from_utf8(scratch.sh(&script)).unwrap().lines().map(str::to_owned).collect()
}

/// Each frame's time, in seconds from the first.
fn times(scratch: &Scratch, file: &str) -> Vec<f64> {
    let times = probe(scratch, file, "frame=best_effort_timestamp_time");
    let times: Vec<f64> = times.iter().map(|time| time.parse().unwrap()).collect();
    times.iter().map(|time| time - times[0]).collect()
}

#[test]
fn json_lines_and_mot_rows_tell_the_same_tracks() {
    let scratch = walk();
    scratch.run(&format!("{RUN} walk.mp4 --jsonl r.jsonl --mot t.txt")).success();
    let results = json_lines(&scratch.read("r.jsonl"));
    assert_eq!(results.len(), 30);
    let rows = scratch.read("t.txt");
    let tracked = results.iter().filter(|result| result["detections"][0]["track"].is_u64());
    assert_eq!(rows.lines().count(), tracked.count());
    assert!(rows.lines().count() > 20);
    for row in rows.lines() {
        let row: Vec<f64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
        let found = &results[row[0] as usize - 1]["detections"][0];
        assert_eq!(found["track"].as_f64(), Some(row[1]));
        for (index, edge) in [row[2], row[3], row[2] + row[4], row[3] + row[5]].iter().enumerate() {
            assert!((found["box"][index].as_f64().unwrap() - edge).abs() < 0.02, "{row:?} {found}");
        }
        assert_eq!(row[7..], [-1.0; 3]);
    }
}

#[test]
fn several_sources_get_a_file_each_inside_the_folder_whatever_their_names() {
    let scratch = walk();
    let source = |name| format!("[[source]]\nuri = 'walk.mp4'\nname = '{name}'\n");
    scratch.write("c.toml", source("../up") + &source("a b! é"));
    scratch.run(&format!("{RUN} -c c.toml --save new/videos --mot tracks")).success();
    for name in ["..%2Fup", "a b! é"] {
        assert_eq!(times(&scratch, &format!("new/videos/{name}.mp4")).len(), 30);
        assert!(!scratch.read(&format!("tracks/{name}.txt")).is_empty());
    }
}

#[test]
fn rotation_splits_by_stream_time_and_a_second_run_numbers_on() {
    let scratch = walk();
    scratch.write("c.toml", "rotate_seconds = 0.8");
    for _ in 0..2 {
        scratch.run(&format!("{RUN} -c c.toml walk.mp4 --save o.mp4")).success();
    }
    let frames = (1..=6).map(|part| times(&scratch, &format!("o-{part:05}.mp4")).len());
    assert_eq!(frames.collect::<Vec<_>>(), [12, 12, 6, 12, 12, 6]);
}

#[test]
fn a_folder_of_images_can_become_a_video_but_a_video_no_other_format() {
    let scratch = walk();
    scratch.sh("mkdir in; ffmpeg -v error -i walk.mp4 -frames:v 4 in/%d.png");
    scratch.run(&format!("{RUN} in --save o.mp4")).success();
    assert_eq!(times(&scratch, "o.mp4").len(), 4);
    scratch.run(&format!("{RUN} walk.mp4 --save o.avi")).ends(2, &["o.avi", ".mp4"]);
}
