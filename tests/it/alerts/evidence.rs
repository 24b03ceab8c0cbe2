//! Snapshots and clips, and how long they are kept.

use serde_json::Value;

use super::{FPS, FRAMES, H264, LINGERING, alerts, linger, numbers, text, visit};
use crate::outputs::{RUN, probe};
use crate::support::{Scratch, wait_for};

pub const BOTH: &str = "snapshot = true\nclip = { before_seconds = 2, after_seconds = 1 }\n";

/// The snapshot is the alert's frame, and the clip has each frame around it, once and in order.
#[track_caller]
pub fn assert_shows(scratch: &Scratch, alert: &Value) {
    let frame = alert["frame"].as_u64().unwrap() as usize;
    assert_eq!(numbers(scratch, text(&alert["snapshot"])), [frame]);
    let clip = numbers(scratch, text(&alert["clip"]));
    let (first, last) = (clip[0], clip[clip.len() - 1]);
    assert!((frame - 3 * FPS..=frame - 2 * FPS).contains(&first), "{frame}: {clip:?}");
    assert!((frame + FPS..frame + FPS + 5).contains(&last), "{frame}: {clip:?}");
    assert!(clip.starts_with(&Vec::from_iter(first..=frame + FPS)), "{clip:?}");
    let seconds: f64 = probe(scratch, text(&alert["clip"]), "stream=duration")[0].parse().unwrap();
    assert!((seconds * FPS as f64 - clip.len() as f64).abs() < 3.0, "{seconds} s of {clip:?}");
}

#[test]
fn h264_and_h265_are_cut_as_they_are_whatever_is_skipped() {
    let scratch = visit();
    let h265 =
        "-c:v libx265 -preset ultrafast -x265-params keyint=15:scenecut=0:crf=10:log-level=none";
    scratch.sh(&format!(
        "ffmpeg -v error -i visit.y4m {h265} visit.mkv {H264} -x264-params open-gop=1 open.mp4"
    ));
    for (file, args) in
        [("open.mp4", "--split 4"), ("visit.mp4", "--detect-fps 5"), ("visit.mkv", "")]
    {
        let alert = linger(&scratch, BOTH, &format!("{file} {args}"));
        assert_shows(&scratch, &alert);
        let hashes = |file: &str| {
            let script = format!(
                "ffmpeg -v error -i '{file}' -fps_mode passthrough -f framemd5 - | grep -v '^#' | cut -d, -f6"
            );
            String::from_utf8(scratch.sh(&script)).unwrap()
        };
        let clip = hashes(text(&alert["clip"]));
        assert!(clip.lines().count() > 3 * FPS);
        let whole = hashes(file);
        assert!(clip.lines().all(|hash| whole.contains(hash)), "{file} was encoded anew");
    }
}

#[test]
fn other_codecs_turned_and_raw_video_become_upright_h264() {
    let scratch = visit();
    scratch.sh(&format!(
        "ffmpeg -v error -i visit.y4m -c:v mjpeg -q:v 2 jpeg.avi -vf transpose=1 {H264} side.mp4
         ffmpeg -v error -i side.mp4 -c copy -metadata:s:v rotate=90 turned.mp4"
    ));
    for file in ["jpeg.avi", "turned.mp4", "visit.y4m"] {
        let alert = linger(&scratch, BOTH, file);
        let (frame, clip) = (alert["frame"].as_u64().unwrap() as usize, text(&alert["clip"]));
        assert_eq!(probe(&scratch, clip, "stream=codec_name,width,height"), ["h264", "160", "96"]);
        let wanted = Vec::from_iter(frame - 2 * FPS..=frame + FPS);
        assert!(numbers(&scratch, clip).windows(wanted.len()).any(|it| it == wanted), "{file}");
    }
}

#[test]
fn a_clip_runs_on_over_the_cut_between_a_folders_files() {
    let scratch = visit();
    scratch.sh("mkdir day; ffmpeg -v error -i visit.mp4 -c copy -f segment -segment_time 2 -reset_timestamps 1 day/%d.mp4");
    assert_shows(&scratch, &linger(&scratch, BOTH, "day"));
}

#[test]
fn a_clip_ends_with_its_recording_or_its_run() {
    let scratch = visit();
    let long = "clip = { before_seconds = 100, after_seconds = 300 }";
    let alert = linger(&scratch, long, "visit.mp4");
    assert_eq!(numbers(&scratch, text(&alert["clip"])), Vec::from_iter(0..FRAMES));

    scratch.sh("rm -r e r.jsonl");
    let run = scratch.start(
        &mut scratch
            .command(&format!("{RUN} -c c.toml visit.mp4 --realtime --loop --jsonl r.jsonl")),
    );
    let alert = wait_for("an alert", || alerts(&scratch).into_iter().next());
    assert!(!scratch.path(text(&alert["clip"])).exists());
    run.signal("INT");
    run.wait().success();
    assert!(numbers(&scratch, text(&alert["clip"])).starts_with(&Vec::from_iter(0..50)));
}

#[test]
fn names_tell_the_local_time_and_stay_in_their_folder() {
    let scratch = visit();
    let source = "source = { uri = 'visit.mp4', name = '..' }\nstart_time = 2026-03-02T08:00:00Z";
    let rules = LINGERING.replace("loitering", "../a:b");
    scratch.write(
        "c.toml",
        format!("evidence = 'e'\ntimezone = 'Asia/Tokyo'\n{source}\n{rules}snapshot = true"),
    );
    scratch.run(&format!("{RUN} -c c.toml --jsonl r.jsonl")).success();
    let path = text(&alerts(&scratch)[0]["snapshot"]).to_owned();
    assert!(
        path.starts_with("e/%2E%2E/2026-03-02T17-00-03.") && path.contains("+0900_..%2Fa%3Ab_1_"),
        "{path}"
    );
    assert!(scratch.path(&path).is_file());
}

#[test]
fn only_our_own_files_are_deleted_and_the_oldest_first() {
    let scratch = visit();
    let run = |args: &str| {
        text(&linger(&scratch, "snapshot = true", &format!("visit.mp4 {args}"))["snapshot"])
            .to_owned()
    };
    let [old, middle] = [run(""), run("")];
    let name = old.rsplit('/').next().unwrap();
    let others = [
        format!("e/kept/{name}"),
        format!("e/visit/1{}", &name[1..]),
        "e/visit/holiday.jpg".into(),
    ];
    scratch.sh(&format!(
        "mkdir e/kept; for to in {}; do cp {old} $to; done; cp {old} {old}.part",
        others.join(" ")
    ));
    scratch.sh(&format!("touch -d '20 days ago' e/*/*; touch -d '5 days ago' {middle}"));
    let exists = |path: &str| scratch.path(path).exists();

    let new = run("");
    assert!(exists(&old) && !exists(&format!("{old}.part")));
    let newer = run("--keep-days 14");
    assert!(!exists(&old) && exists(&middle));
    let gib = 2.5 * scratch.path(&new).metadata().unwrap().len() as f64 / f64::from(1 << 30);
    let newest = run(&format!("--keep-gib {gib}"));
    assert_eq!(
        [&middle, &new, &newer, &newest].map(|path| exists(path)),
        [false, false, true, true]
    );
    assert!(others.iter().all(|path| exists(path)));
}

#[test]
fn another_sources_files_are_neither_deleted_nor_counted() {
    let scratch = visit();
    scratch.sh("cp visit.mp4 other.mp4");
    let run = |args: &str| text(&linger(&scratch, "snapshot = true", args)["snapshot"]).to_owned();
    let other = run("other.mp4");
    scratch.sh(&format!("touch -d '20 days ago' {other}"));
    let gib = 1.5 * scratch.path(&other).metadata().unwrap().len() as f64 / f64::from(1 << 30);
    let own = run(&format!("visit.mp4 --keep-days 3 --keep-gib {gib}"));
    assert!(scratch.path(&other).exists() && scratch.path(&own).exists());
}

#[test]
fn what_an_unset_clock_dated_is_taken_for_new() {
    let scratch = visit();
    let run = |args: &str| {
        let alert = linger(&scratch, "snapshot = true", &format!("visit.mp4 {args}"));
        scratch.path(text(&alert["snapshot"]))
    };
    let [old, early] = [run(""), run("")];
    scratch.sh(&format!("touch -d '5 days ago' {old:?}; touch -d @35 {early:?}"));
    let gib = 2.5 * old.metadata().unwrap().len() as f64 / f64::from(1 << 30);
    run(&format!("--keep-days 14 --keep-gib {gib}"));
    assert!(!old.exists());
    // So that its days do run out.
    assert!(early.metadata().unwrap().modified().unwrap().elapsed().unwrap().as_secs() < 3600);
}

#[test]
fn evidence_that_cannot_be_written_costs_no_result_and_fails_the_run() {
    let scratch = visit();
    scratch.sh("mkdir e; touch e/visit");
    scratch.write("c.toml", format!("evidence = 'e'\n{LINGERING}{BOTH}"));
    let outcome = scratch.run(&format!("{RUN} -c c.toml visit.mp4 --jsonl -"));
    assert_eq!(outcome.ends(1, &["cannot write e/visit/", ".jpg", ".mp4"]).results().len(), FRAMES);
}

#[test]
fn a_reload_adds_an_alert_with_evidence_to_a_running_camera() {
    let scratch = visit();
    let (zone, alert) = LINGERING.split_once("[[alert]]").unwrap();
    let head = format!("evidence = 'e'\nsource = 'visit.mp4'\n{zone}");
    scratch.write("c.toml", &head);
    let run = scratch
        .start(&mut scratch.command(&format!("{RUN} -c c.toml --realtime --loop --jsonl r.jsonl")));
    wait_for("a result", || scratch.read("r.jsonl").contains('\n').then_some(()));
    scratch.write("c.toml", format!("{head}[[alert]]{alert}{BOTH}"));
    run.signal("HUP");
    let is_written =
        |alert: &Value| alert["clip"].as_str().is_some_and(|it| scratch.path(it).exists());
    let alert = wait_for("a clip", || alerts(&scratch).into_iter().find(is_written));
    let frame = numbers(&scratch, text(&alert["snapshot"]))[0];
    assert!(numbers(&scratch, text(&alert["clip"])).contains(&((frame + FPS - 1) % FRAMES)));
}
