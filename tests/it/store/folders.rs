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
        (result["source"], result["file"]) = (Value::Null, Value::Null);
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
            assert_eq!(cut.last().unwrap()["file"], "day/a/20260302_080012.mp4");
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

#[test]
fn thumbnails_leave_a_folder_of_videos_but_other_images_do_not() {
    let scratch = scratch();
    scratch.clip("a.mp4", 5);
    scratch.sh("mkdir day; cp a.mp4 day/b.mp4; mv a.mp4 day; cd day
         ffmpeg -v error -i a.mp4 -frames:v 1 a.jpg; cp a.jpg b.jpg; cp a.jpg cover.jpg");
    let run = format!("{RUN} day --jsonl -");
    assert_eq!(scratch.run(&run).ends(0, &["the videos are read"]).results().len(), 10);
    scratch.sh("cp day/a.jpg day/photo.jpg");
    assert_eq!(scratch.run(&run).ends(0, &["the images are read"]).results().len(), 4);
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
