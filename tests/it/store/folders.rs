//! A folder of recordings as one timeline.

use serde_json::{Value, json};

use super::{NAMED, RUN, cut_video, events, name_at, query, report, scratch};
use crate::support::{Scratch, steady};

fn results(scratch: &Scratch, args: &str) -> Vec<Value> {
    steady(scratch.run(&format!("{RUN} {args} --jsonl -")).success().results())
}

/// Without what tells a folder's results from a file's.
fn plain(mut results: Vec<Value>) -> Vec<Value> {
    for result in &mut results {
        ["source", "file", "offset_ms"].iter().for_each(|key| result[key] = Value::Null);
        result["events"].as_array_mut().unwrap().iter_mut().for_each(|it| it["id"] = Value::Null);
    }
    results
}

#[test]
fn a_video_cut_into_files_gives_the_results_of_the_whole() {
    let scratch = scratch();
    cut_video(&scratch, 4, 4);
    scratch.sh("mkdir day/a; mv day/*12.mp4 day/a; echo notes >day/notes.txt; echo x >day/._a.mp4
         ffmpeg -v error -i whole.mp4 -frames:v 1 day/thumbnail.jpg");
    for (skipping, splits) in
        [("", &[1, 3][..]), ("--detect-fps 5", &[1, 3]), ("--keyframes --fill", &[4])]
    {
        let whole =
            results(&scratch, &format!("whole.mp4 --start-time 2026-03-02T08:00 {skipping}"));
        let crossings = whole.iter().flat_map(|it| it["events"].as_array().unwrap());
        let crossings = crossings.filter(|event| event["type"] == "cross").count();
        assert!(crossings == 7 || skipping.contains("keyframes"), "{crossings}");
        for split in splits {
            let cut = results(&scratch, &format!("day {NAMED} {skipping} --split {split}"));
            let last = cut.last().unwrap();
            assert_eq!(last["file"], "day/a/20260302_080012.mp4");
            assert_eq!(last["offset_ms"], last["pts_ms"].as_f64().unwrap() - 12_000.0);
            assert_eq!(plain(cut), plain(whole.clone()), "{skipping}, {split} at once");
        }
    }
    let whole = plain(results(&scratch, "whole.mp4"));
    assert_eq!(plain(results(&scratch, "day --save seen.mp4")), whole);
    scratch.run("run day -m model.onnx --save day/seen.mp4").ends(2, &["is inside day"]);
    let frames = "ffprobe -v error -count_frames -show_entries stream=nb_read_frames -of csv=p=0";
    assert_eq!(scratch.sh(&format!("{frames} seen.mp4")), b"160\n");
    assert_eq!(plain(results(&scratch, "day --max-frames 50")), whole[..50]);
    assert_eq!(results(&scratch, "day --loop --max-frames 170")[169]["pts_ms"], 16900.0);
}

#[test]
fn a_damaged_file_is_passed_over_and_its_gap_ends_tracks_and_shows_in_coverage() {
    let scratch = scratch();
    cut_video(&scratch, 3, 4);
    scratch.sh(&format!("truncate -s 500 {}; cp whole.mp4 day/nameless.mp4", name_at(4)));
    let args = format!("{RUN} day {NAMED} --split 3 --store a.db --jsonl - --summary s.json");
    let causes =
        ["080004.mp4: passed over: the MP4 has no index", "nameless.mp4: passed over: its path"];
    let results = scratch.run(&args).ends(0, &causes).results();
    assert_eq!((results.len(), &scratch.json("s.json")["sources"][0]["damaged"]), (80, &json!(2)));
    let [before, after] = [&results[39], &results[45]];
    assert_eq!(json!([after["time"], after["epoch"]]), json!(["2026-03-02T08:00:08.500Z", 1]));
    assert_ne!(before["detections"][0]["track"], after["detections"][0]["track"]);
    let stays = report(&scratch, "a.db --every 4s").into_iter().filter(|row| row.contains("mat"));
    let stays = Vec::from_iter(stays.map(|row| row.split_once("mat,").unwrap().1.to_owned()));
    assert_eq!(stays, ["in,3,1.0", "out,3,1.0", "in,0,0.0", "out,0,0.0", "in,3,1.0", "out,2,1.0"]);

    scratch.sh("mkdir bad; touch bad/a.mp4 bad/b.mkv");
    scratch.run(&format!("{RUN} bad")).ends(1, &["b.mkv: passed over", "none of its videos can"]);
    scratch.run(&format!("{RUN} bad {NAMED}")).ends(1, &["none of its videos has a time"]);
}

#[test]
fn what_a_recorder_repeats_is_counted_once() {
    let scratch = scratch();
    cut_video(&scratch, 3, 4);
    scratch.sh("mkdir laps; cd laps
         ffmpeg -v error -i ../whole.mp4 -t 6.5 -c copy -metadata creation_time=2026-03-02T08:00:00Z b.mp4
         ffmpeg -v error -ss 4 -i ../whole.mp4 -c copy -metadata creation_time=2026-03-02T08:00:04Z a.mkv
         cp b.mp4 c.mp4");
    let warnings = ["a.mkv: its first 2.5 s overlap laps/b.mp4", "c.mp4: left out"];
    scratch.run(&format!("{RUN} laps --start-time metadata --store a.db")).ends(0, &warnings);
    scratch.run(&format!("{RUN} whole.mp4 --start-time 2026-03-02T08:00 --store b.db")).success();
    assert_eq!(events(&scratch, "a.db"), events(&scratch, "b.db"));
    assert_eq!(query(&scratch, "a.db", "SELECT sum(end_ms - start_ms) FROM watched"), ["12000"]);
}

/// The files that a run has results of, in their order.
fn files_read(scratch: &Scratch, args: &str) -> String {
    let run = format!("run -m model.onnx --family yolov8 --backend cpu --jsonl - {args}");
    let results = scratch.run(&run).success().results();
    let names = results.iter().map(|it| it["file"].as_str().unwrap().split_once('/').unwrap().1);
    let mut names = Vec::from_iter(names);
    names.dedup();
    names.join(" ")
}

#[test]
fn thumbnails_and_snapshots_leave_a_folder_of_videos_but_other_images_do_not() {
    let scratch = scratch();
    scratch.clip("a.mp4", 5);
    scratch.sh("ffmpeg -v error -i a.mp4 -frames:v 1 a.jpg; mkdir day up
         cp a.mp4 a.jpg day; cp a.mp4 day/b.mp4; cp a.jpg day/b.jpg; cp a.jpg day/cover.jpg
         cp a.mp4 up/Drive_20260302080000.mp4
         cp a.jpg up/01-20260302-080002.jpg; cp a.jpg up/02-20260302-080003.jpg");
    assert_eq!(files_read(&scratch, "up"), "Drive_20260302080000.mp4");
    assert_eq!(files_read(&scratch, "day"), "a.mp4 b.mp4");
    assert_eq!(files_read(&scratch, "day --files ?.jpg"), "a.jpg b.jpg");
    scratch.sh("cp a.jpg day/photo.jpg");
    assert_eq!(files_read(&scratch, "day"), "a.jpg b.jpg cover.jpg photo.jpg");
    assert_eq!(files_read(&scratch, "day -c rules.toml"), "a.mp4 b.mp4");
    scratch.run(&format!("{RUN} day --files *.mkv")).ends(1, &["fits `files = \"*.mkv\"`"]);
    scratch.run(&format!("{RUN} day --files [a")).ends(2, &["files: `[a` is no pattern"]);
}

#[test]
fn photos_in_subfolders_are_read_but_not_those_that_the_run_saves() {
    let scratch = scratch();
    scratch.clip("a.mp4", 1);
    scratch.sh("mkdir -p photos/day2 photos/day10 photos/.cache; cd photos
         ffmpeg -v error -i ../a.mp4 9.jpg; mv ../a.mp4 day2; mv 9.jpg day2/2.jpg
         cp day2/2.jpg day10/1.jpg; cp day2/2.jpg .cache");
    for _ in 0..2 {
        assert_eq!(files_read(&scratch, "photos --save photos/seen"), "day2/2.jpg day10/1.jpg");
    }
    assert_eq!(files_read(&scratch, "photos --files day10/*"), "day10/1.jpg");
}

#[test]
fn an_action_camera_s_chapters_are_played_as_they_were_recorded() {
    let scratch = scratch();
    scratch.clip("a.mp4", 2);
    scratch.sh("mkdir card; for name in GOPR0155.MP4 GP010155.MP4 GOPR0156.MP4 GOPR0155.LRV; do
         cp a.mp4 card/$name; done");
    assert_eq!(files_read(&scratch, "card"), "GOPR0155.MP4 GP010155.MP4 GOPR0156.MP4");
    assert_eq!(files_read(&scratch, "card --files *.LRV"), "GOPR0155.LRV");
    let epochs = results(&scratch, "card").into_iter().map(|it| it["epoch"].as_u64().unwrap_or(0));
    assert_eq!(Vec::from_iter(epochs), [0, 0, 0, 0, 1, 1]);
}

#[test]
fn several_cameras_are_refused_with_a_pattern_that_picks_one() {
    let scratch = scratch();
    cut_video(&scratch, 3, 4);
    scratch.sh("mkdir card; mv day/*00.mp4 card/20260302_080000_01F.mp4; mv day/*08.mp4 other.mp4
         mv day/*04.mp4 card/20260302_080004_03F.mp4; ffmpeg -v error -i whole.mp4 -t 3 -c copy b.mkv");
    for (from, to, pattern) in [
        ("b.mkv", "20260302_080000_02R.mkv", "*F.*"),
        ("b.mkv", "yard_20260302_080002.mkv", "*F.*"),
    ] {
        scratch.sh(&format!("rm -f card/*.mkv; cp {from} card/{to}"));
        let run = format!("{RUN} card {NAMED} --jsonl -");
        let refused = scratch.run(&run).ends(1, &["several cameras", "`files = \""]);
        let offered = refused.stderr.split('"').nth(1).unwrap();
        for pattern in [offered, pattern] {
            let read = files_read(&scratch, &format!("card {NAMED} --files {pattern}"));
            assert_eq!(read, "20260302_080000_01F.mp4 20260302_080004_03F.mp4");
        }
        assert_eq!(refused.stdout, "");
    }
    scratch.sh("mv b.mkv day/20260302_080000.mkv; mv card/*.mkv day/20260302_080001.mkv
         ffmpeg -y -v error -i whole.mp4 -c copy day/20260302_080000.mkv");
    scratch.run(&format!("{RUN} day {NAMED}")).ends(1, &["are of the same time"]);
}

#[test]
fn numbered_files_of_one_time_are_cameras_if_they_are_equally_long_and_else_chapters() {
    let scratch = scratch();
    scratch.sh("mkdir nvr; clip() { ffmpeg -y -v error -f lavfi -i testsrc2=s=64x64:r=2:d=$2 \
         -metadata title=$1 nvr/20260302_$1.mp4; }
         clip 080000_1 3; clip 080000_2 3; clip 090000_1 3; clip 090000_2 1");
    assert_eq!(results(&scratch, &format!("nvr {NAMED}"))[18]["time"], "2026-03-02T09:00:03.000Z");
    scratch.sh("cp nvr/*080000_2.mp4 nvr/20260302_090000_2.mp4");
    let patterns = ["several cameras", "\"*_1.*\"", "\"*_2.*\""];
    scratch.run(&format!("{RUN} nvr {NAMED}")).ends(1, &patterns);
}

#[test]
fn a_camera_that_the_time_s_pattern_leaves_out_is_not_damage() {
    let scratch = scratch();
    scratch.clip("a.mp4", 2);
    scratch.sh("for camera in front yard; do
         mkdir -p nvr/2026-03-02/08/$camera; cp a.mp4 nvr/2026-03-02/08/$camera/00.05.mp4; done");
    let args = "nvr --time-from-name %Y-%m-%d/%H/front/%M.%S --summary s.json";
    assert_eq!(files_read(&scratch, args), "2026-03-02/08/front/00.05.mp4");
    assert_eq!(scratch.json("s.json")["sources"][0]["damaged"], 0);
}

#[test]
fn images_stay_images_and_may_have_times_in_their_names() {
    let scratch = scratch();
    scratch.clip("a.mp4", 2);
    scratch.sh("mkdir trap; ffmpeg -v error -i a.mp4 trap/2026030%d_093000.png; mv a.mp4 trap");
    let times = Vec::from_iter(
        results(&scratch, &format!("trap {NAMED}")).iter().map(|it| it["time"].clone()),
    );
    assert_eq!(times, ["2026-03-01T09:30:00.000Z", "2026-03-02T09:30:00.000Z"]);
}
