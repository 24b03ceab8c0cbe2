//! `keyframes`, `detect_fps` and `fill`.

use std::io::Write;
use std::process::Stdio;

use super::{ECHO, assert_among, frames, is_inferred, number, run};
use crate::support::{Scratch, json_lines, onnx, wait_for, with_model};

/// Each has a keyframe every 26 frames.
const X264: &str = "-c:v libx264 -preset veryfast -g 26 -x264-params b-adapt=0:scenecut=0";
const OPEN_GOP: &str =
    "-c:v libx264 -preset veryfast -g 26 -x264-params b-adapt=0:scenecut=0:open-gop=1";
const X265: &str =
    "-c:v libx265 -preset ultrafast -x265-params keyint=26:scenecut=0:log-level=none";

fn encode(scratch: &Scratch, name: &str, frames: u32, codec: &str) {
    scratch.sh(&format!(
        "ffmpeg -v error -f lavfi -i testsrc2=s=96x64:r=30 -frames:v {frames} -pix_fmt yuv420p \
         {codec} {name}"
    ));
}

fn scratch() -> Scratch {
    with_model(onnx::echo(4, 4, None))
}

#[test]
fn keyframes_are_those_of_the_full_run_in_every_kind_of_file() {
    let scratch = scratch();
    for (name, codec) in [
        ("b.avi", X264),
        ("open.avi", OPEN_GOP),
        ("open.ts", OPEN_GOP),
        ("open.h264", OPEN_GOP),
        ("open.h265", X265),
        ("vp9.webm", "-c:v libvpx-vp9 -cpu-used 8 -g 26"),
        ("simple.avi", "-c:v mpeg4 -g 26 -sc_threshold 1000000000"),
        ("b.ts", "-c:v mpeg2video -g 26 -bf 1 -sc_threshold 1000000000"),
    ] {
        encode(&scratch, name, 60, codec);
        let (full, _) = run(&scratch, &format!("{name} {ECHO}"));
        let (results, source) = run(&scratch, &format!("{name} {ECHO} --keyframes"));
        assert_eq!((frames(&results), number(&source, "skipped")), (vec![0, 26, 52], 57), "{name}");
        assert_among(&results, &full, name);
    }
}

#[test]
fn every_frame_is_processed_dropped_or_skipped_whatever_the_settings() {
    let (scratch, mut rng) = (scratch(), fastrand::Rng::with_seed(1));
    encode(&scratch, "open.mp4", 270, OPEN_GOP);
    encode(&scratch, "h265.mkv", 270, X265);
    // Its edit list hides the first keyframe.
    encode(&scratch, "whole.mp4", 280, X264);
    scratch.sh("ffmpeg -v error -ss 0.3334 -i whole.mp4 -c copy cut.mp4");
    for (name, first_keyframe) in [("open.mp4", 0), ("h265.mkv", 0), ("cut.mp4", 16)] {
        let (full, _) = run(&scratch, &format!("{name} {ECHO} --loop --max-frames 330"));
        for way in ["--split 1", "--split 3", "--split 2", "--loop --max-frames 330", "--serial"] {
            let (keyframes, fill) = (rng.bool(), rng.bool());
            let fps = (!keyframes || rng.bool()).then(|| [0.5, 1.0, 4.0, 7.0][rng.usize(..4)]);
            let flags = [
                keyframes.then(|| "--keyframes".to_owned()),
                fill.then(|| "--fill".to_owned()),
                fps.map(|fps| format!("--detect-fps {fps}")),
            ];
            let case =
                format!("{name} {way} {}", Vec::from_iter(flags.into_iter().flatten()).join(" "));
            let (results, source) = run(&scratch, &format!("{case} {ECHO}"));
            assert_among(&results, &full, &case);

            let length = if way.contains("loop") { 330 } else { 270 };
            let mut expected = Vec::from_iter(full[..length].iter().cloned());
            expected.retain(|it| !keyframes || number(it, "frame") % 270 % 26 == first_keyframe);
            if let Some(fps) = fps {
                expected
                    .dedup_by_key(|it| ((it["pts_ms"].as_f64().unwrap() + 1.0) * fps / 1e3) as u64);
            }
            let inferred = Vec::from_iter(results.iter().filter(|it| is_inferred(it)).cloned());
            assert_eq!(frames(&inferred), frames(&expected), "{case}");
            assert_eq!(results.len(), if fill { length } else { expected.len() }, "{case}");
            let counts = ["decoded", "processed"].map(|key| number(&source, key) as usize);
            assert_eq!(counts, [length, expected.len()], "{case}");
        }
    }
}

#[test]
fn the_counts_add_up_when_a_camera_is_overloaded_or_a_split_file_is_stopped() {
    let scratch = with_model(onnx::slow(30));
    encode(&scratch, "clip.mp4", 600, X264);
    for flags in [
        "--realtime --max-frames 40 --detect-fps 20 --fill",
        "--realtime --max-frames 40 --detect-fps 20 --motion --save saved.mp4",
        "--split 3 --duration 0.5 --detect-fps 3",
    ] {
        let (results, source) = run(&scratch, &format!("clip.mp4 -m model.onnx {flags}"));
        assert!(frames(&results).is_sorted_by(|a, b| a < b), "{flags}");
        assert!(number(&source, "skipped") > 0 || flags.contains("duration"), "{flags}");
    }
}

#[test]
fn packets_that_are_not_needed_reach_no_decoder() {
    let scratch = scratch();
    for (name, codec) in [("h264.mp4", X264), ("h265.mp4", X265)] {
        encode(&scratch, name, 130, codec);
        let decoded = |flags: &str| {
            let mut command = scratch.command(&format!("run {name} {ECHO} --split 1 {flags}"));
            let log = scratch.start(command.env("GST_DEBUG", "videodecoder:6")).wait().success();
            log.stderr.matches("chain PTS").count()
        };
        assert_eq!((decoded(""), decoded("--keyframes")), (130, 5), "{name}");
        assert!((60..100).contains(&decoded("--detect-fps 2")), "{name}");
    }
}

#[test]
fn a_streams_keyframe_has_its_result_before_the_next_one_is_sent() {
    let scratch = scratch();
    encode(&scratch, "clip.h264", 50, X264);
    let mut command = scratch.command(&format!("run - {ECHO} --keyframes --jsonl live.jsonl"));
    let (reader, mut writer) = std::io::pipe().unwrap();
    let running = scratch.start(command.stdin(Stdio::from(reader)));
    writer.write_all(&std::fs::read(scratch.path("clip.h264")).unwrap()).unwrap();
    wait_for("both keyframes", || {
        (frames(&json_lines(&scratch.read("live.jsonl"))) == [0, 26]).then_some(())
    });
    drop(writer);
    running.wait().ends(0, &["48 skipped"]);
}

#[test]
fn the_saved_video_has_every_frame_and_the_lines_only_those_inferred() {
    let scratch = with_model(onnx::spotter());
    scratch.sh(
        "ffmpeg -v error -f lavfi -i color=black:s=192x192:r=30:d=2 -f lavfi -i color=white:s=24x48 \
         -filter_complex overlay=x=20+60*t:y=80:shortest=1 -c:v libx264 -preset veryfast box.mp4",
    );
    let flags = "box.mp4 -m model.onnx --track --detect-fps 5";
    let (results, _) = run(&scratch, &format!("{flags} --save saved.mp4 --mot rows.txt"));
    assert_eq!(frames(&results), Vec::from_iter((0..60).step_by(6)));
    assert!((8..=10).contains(&scratch.read("rows.txt").lines().count()));
    let count = "ffprobe -v error -count_packets -show_entries stream=nb_read_packets -of csv=p=0";
    assert_eq!(scratch.sh(&format!("{count} saved.mp4")), b"60\n");

    let (filled, _) = run(&scratch, &format!("{flags} --fill"));
    for result in &filled[24..] {
        let left = result["detections"][0]["box"][0].as_f64().unwrap();
        assert!((left - 20.0 - 2.0 * number(result, "frame") as f64).abs() < 5.0, "{result}");
    }
}

#[test]
fn a_folder_of_images_is_thinned_at_its_own_rate() {
    let scratch = scratch();
    scratch
        .sh("mkdir shots; ffmpeg -v error -f lavfi -i testsrc2=s=32x32 -frames:v 7 shots/%d.png");
    scratch.write("run.toml", "source = [{ uri = 'shots', fps = 3, detect_fps = 1 }]");
    let (results, source) = run(&scratch, &format!("-c run.toml {ECHO}"));
    assert_eq!((frames(&results), number(&source, "skipped")), (vec![0, 3, 6], 4));
    assert_eq!(results[1]["file"], "shots/4.png");
}

#[test]
fn bench_counts_only_the_inferred_frames_against_a_camera() {
    let scratch = scratch();
    encode(&scratch, "clip.mp4", 60, X264);
    scratch
        .run(&format!("bench clip.mp4 {ECHO} --detect-fps 5 --duration 1 --json b.json"))
        .success();
    let bench = scratch.json("b.json");
    let [skipped, fps] =
        [&bench["skipped"], &bench["pipelined"]["fps"]].map(|it| it.as_f64().unwrap());
    let expected = fps * 0.85 / (30.0 * (1.0 - skipped));
    assert!(
        skipped > 0.7
            && (number(&bench, "cameras") as f64 - expected).abs() < 1.0 + expected / 50.0,
        "{bench}"
    );
}
