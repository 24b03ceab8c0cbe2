//! Re-identification, with real models on real people.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Scratch, corpus};

const SEQUENCE: &str = "mot/MOT17-09-FRCNN";

/// The id on each person of the ground truth who has a tracked box in the clip's `frame`. The clip
/// has every sixth frame of the video, at half the size.
fn ids_of_people(results: &[Value], frame: usize) -> BTreeMap<u32, u64> {
    let truth = std::fs::read_to_string(corpus(&format!("{SEQUENCE}/gt/gt.txt"))).unwrap();
    let id_of = |line: &str| {
        let row = Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
        let [time, person, x, y, width, height, _, class, _] = row[..] else { panic!("{line}") };
        if time as usize != 6 * frame + 1 || class != 1.0 {
            return None;
        }
        let fits = |found: &&Value| {
            let corners = [x, y, x + width, y + height].into_iter().enumerate();
            let misses =
                corners.map(|(n, it)| (2.0 * found["box"][n].as_f64().unwrap() - it).abs());
            misses.fold(0.0, f64::max) < 0.15 * height
        };
        let found = results[frame]["detections"].as_array().unwrap().iter().find(fits)?;
        Some((person as u32, found["track"].as_u64()?))
    };
    truth.lines().filter_map(id_of).collect()
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn people_keep_their_ids_over_four_black_seconds_in_a_run_and_its_replay() {
    let scratch = Scratch::new();
    scratch.sh(&format!(
        "ffmpeg -v error -i '{}' -frames:v 35 -r 5 -c:v libx264 -preset ultrafast -vf \
         'framestep=6,scale=960:540,\
         drawbox=c=black:t=fill:enable=between(n\\,10\\,29)' clip.mp4",
        corpus(&format!("{SEQUENCE}/video.mp4"))
    ));
    let mut run = scratch.command("run clip.mp4 --backend cpu --imgsz 384x224 --classes person");
    run.args([
        "--embeddings",
        "--jsonl",
        "-",
        "--model",
        &corpus("models/yolo11n_w8_dynamic.onnx"),
    ]);
    run.args(["--reid", &corpus("models/osnet_x0_25_msmt17.onnx")]);
    let run = scratch.start(&mut run).wait().success();
    let results = run.results();

    let people = |frames: std::ops::Range<usize>| -> BTreeMap<_, _> {
        frames.flat_map(|frame| ids_of_people(&results, frame)).collect()
    };
    let (before, after) = (people(5..10), people(30..35));
    let both = Vec::from_iter(before.keys().filter(|person| after.contains_key(person)));
    let kept = both.iter().filter(|person| before[person] == after[person]).count();
    assert!(kept >= 3 && 2 * kept > both.len(), "{before:?} became {after:?}");

    scratch.write("results.jsonl", &run.stdout);
    let replayed = scratch.run("replay results.jsonl --jsonl -").success().results();
    let tracks = |results: &[Value]| {
        let all = results.iter().flat_map(|result| result["detections"].as_array().unwrap());
        Vec::from_iter(all.map(|found| found["track"].as_u64()))
    };
    assert_eq!(tracks(&replayed), tracks(&results));
}
