//! `framepipe clip`.

use super::{NAMED, RUN, cut_video, name_at, query, scratch};
use crate::support::{Scratch, wait_for};

const SIDE: usize = 192;

/// For each frame, the middles across of what is white between rows 80 and 110, and of what is red.
fn middles(scratch: &Scratch, file: &str) -> Vec<[Option<f64>; 2]> {
    let rgb =
        scratch.sh(&format!("ffmpeg -v error -i {file} -vsync 0 -pix_fmt rgb24 -f rawvideo -"));
    let middle = |frame: &[u8], is_it: fn(&[u8; 3]) -> bool| {
        let pixels = frame.as_chunks().0.iter().enumerate().take(110 * SIDE).skip(80 * SIDE);
        let columns = Vec::from_iter(pixels.filter(|(_, it)| is_it(it)).map(|(at, _)| at % SIDE));
        (!columns.is_empty()).then(|| columns.iter().sum::<usize>() as f64 / columns.len() as f64)
    };
    let both =
        |frame| [middle(frame, |it| it[1] > 220), middle(frame, |it| it[0] > 150 && it[1] < 80)];
    rgb.chunks(SIDE * SIDE * 3).map(both).collect()
}

/// In how many frames the mark is, which must be around the box.
#[track_caller]
fn marked(frames: &[[Option<f64>; 2]]) -> usize {
    let offs = Vec::from_iter(frames.iter().filter_map(|&[white, red]| Some(white? - red?)));
    assert!(offs.iter().all(|off| off.abs() < 8.0), "{offs:?}");
    offs.len()
}

fn with_recordings() -> Scratch {
    let scratch = scratch();
    cut_video(&scratch, 2, 6);
    scratch.write("rules.toml", "timezone = 'UTC'");
    scratch
}

#[test]
fn an_object_is_marked_and_a_span_has_just_its_frames_across_files() {
    let scratch = with_recordings();
    scratch.run(&format!("{RUN} day {NAMED} --store a.db")).success();
    scratch.sh("mkdir elsewhere");
    let mut clip = scratch.command("clip ../a.db --object 1 -o ../one.mp4");
    scratch.start(clip.current_dir(scratch.path("elsewhere"))).wait().success();
    let frames = middles(&scratch, "one.mp4");
    assert_eq!((frames.len(), marked(&frames)), (120, 120));

    let span = "clip a.db --timezone UTC --from 2026-03-02T08:00:04.5 --to 2026-03-02T08:00:07";
    scratch.run(&format!("{span} -o span.mp4")).success();
    let (frames, whole) = (middles(&scratch, "span.mp4"), middles(&scratch, "whole.mp4"));
    assert_eq!((frames.len(), marked(&frames)), (25, 0));
    let off =
        |(a, b): (&[Option<f64>; 2], &[Option<f64>; 2])| (a[0].unwrap() - b[0].unwrap()).abs();
    assert!(frames.iter().zip(&whole[45..]).all(|pair| off(pair) < 1.0));

    let before = scratch.sh("ls; cksum *.db *.mp4 day/*");
    for (args, code, words) in [
        ("clip a.db --object 2 -o span.mp4", 2, "has no object 2"),
        ("clip a.db -o span.mp4", 2, "--object, or --from and --to"),
        ("clip b.db --object 1 -o span.mp4", 1, "no run has written"),
        ("clip a.db --object 1 -o a.db", 2, "is a database"),
        (&format!("clip a.db --object 1 -o {}", name_at(6)), 2, "is footage of a.db"),
        (&format!("{span} --source yard -o span.mp4"), 2, "one of these: `day`"),
        ("clip a.db --from 2026-04-01 --to 2026-04-02 -o span.mp4", 1, "no recording of that time"),
        (&format!("{} -o span.mp4", span.replace("04.5", "06.99")), 1, "error: there is no video"),
    ] {
        scratch.run(args).ends(code, &[words]);
    }
    assert_eq!(scratch.sh("ls; cksum *.db *.mp4 day/*"), before);
    scratch.sh(&format!("rm {}", name_at(0)));
    scratch.run(&format!("{span} -o span.mp4")).ends(0, &["lacks a part", &name_at(0)]);
    assert_eq!(middles(&scratch, "span.mp4").len(), 10);
}

#[test]
fn a_late_span_has_the_same_frames_whatever_the_videos_keyframes() {
    let scratch = scratch();
    cut_video(&scratch, 8, 5);
    scratch.write("rules.toml", "timezone = 'UTC'");
    let whole = middles(&scratch, "whole.mp4");
    for (name, options) in [
        ("b.mp4", "-g 20 -bf 3"),
        ("b.ts", "-g 20 -bf 3"),
        ("open.mkv", "-g 20 -x264-params open-gop=1:b-adapt=0"),
        ("long.mp4", "-g 999 -sc_threshold 0 -force_key_frames 2"),
    ] {
        scratch.sh(&format!("ffmpeg -v error -i whole.mp4 -preset veryfast {options} {name}"));
        let start = "--start-time 2026-03-02T08:00 --keyframes";
        scratch.run(&format!("{RUN} {name} {start} --store {name}.db")).success();
        let span = "--from 2026-03-02T08:00:35Z --to 2026-03-02T08:00:36Z";
        assert_eq!(scratch.run(&format!("clip {name}.db {span} -o o.mp4")).success().stderr, "");
        let frames = middles(&scratch, "o.mp4");
        let offs = frames.iter().zip(&whole[350..]).map(|(a, b)| a[0].unwrap() - b[0].unwrap());
        assert_eq!(offs.filter(|off| off.abs() < 1.0).count(), 10, "{name}: {frames:?}");
    }
}

#[test]
fn links_that_have_gone_and_replayed_results_lead_to_the_recordings() {
    let scratch = with_recordings();
    scratch.sh("ln -s day links");
    scratch.run(&format!("{RUN} links {NAMED} --store a.db --jsonl a.jsonl")).success();
    scratch.run("replay a.jsonl --store b.db").success();
    scratch.run("clip b.db --object 1 -o b.mp4").success();
    assert_eq!(marked(&middles(&scratch, "b.mp4")), 60);
    scratch.sh("rm links");
    scratch.run("clip a.db --object 1 -o a.mp4").success();
    assert_eq!(marked(&middles(&scratch, "a.mp4")), 120);
}

#[test]
fn what_blur_hid_is_cut_from_the_recordings_only_on_request() {
    let scratch = with_recordings();
    scratch.run(&format!("{RUN} whole.mp4 --store a.db --blur person")).success();
    scratch.run("clip a.db --object 1 -o o.mp4").ends(1, &["shows what `blur` hid"]);
    scratch.run("clip a.db --object 1 -o o.mp4 --unblurred").success();
    scratch.run(&format!("{RUN} whole.mp4 --store a.db --blur person --save saved.mp4")).success();
    scratch.run("clip a.db --object 1 -o o.mp4").success();
    assert_eq!(middles(&scratch, "o.mp4").len(), 120);
}

#[test]
fn a_cameras_object_comes_from_its_saved_video_also_once_that_has_a_number() {
    let scratch = with_recordings();
    // On a busy machine, any of a camera's frames may be dropped.
    let args = format!("{RUN} whole.mp4 --realtime --loop --store a.db --save o.mp4 --jsonl -");
    let run = scratch.start(&mut scratch.command(&args));
    wait_for("an object", || run.stdout().matches("\"track\":").nth(20).map(drop));
    run.signal("INT");
    run.wait().success();
    assert_eq!(query(&scratch, "a.db", "SELECT count(*) FROM recordings"), ["0"]);
    scratch.sh("mv o.mp4 o-00001.mp4; cp whole.mp4 o.mp4");
    scratch.run("clip a.db --object 1 -o one.mp4").success();
    let frames = middles(&scratch, "one.mp4");
    assert!(frames.len() <= middles(&scratch, "o-00001.mp4").len());
    assert!(frames.iter().any(|[_, red]| red.is_some()));
}
