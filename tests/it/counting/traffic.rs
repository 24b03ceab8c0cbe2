//! Counting vehicles: few frames, merged classes, speeds and `--line`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{DET_FLAGS, counts, saved_results, with_rules};
use crate::support::{Scratch, corpus};

#[test]
fn a_line_from_a_flag_gives_speeds_under_a_merged_label() {
    let scratch = with_rules();
    let ground =
        "points = [[0, 0], [1, 0], [1, 1], [0, 1]]\nmetres = [[0, 0], [20, 0], [20, 10], [0, 10]]";
    scratch.write("rules.toml", format!("merge = {{ walker = ['person'] }}\n[[ground]]\n{ground}"));
    let lines = "--line 0.5,0,0.5,1 --line 0.6,1,0.6,0";
    let results =
        scratch.run(&format!("replay det.txt {DET_FLAGS} {lines} --jsonl -")).success().results();
    let events = results.iter().flat_map(|result| result["events"].as_array().unwrap());
    // 15 pixels of 2 cm, ten times a second.
    assert_eq!(
        Value::from_iter(events.map(|it| json!([
            it["name"],
            it["direction"],
            it["label"],
            it["speed_kmh"]
        ]))),
        json!([["line1", "out", "walker", 10.8], ["line2", "in", "walker", 10.8]])
    );
    assert_eq!(results[29]["detections"][0]["speed_kmh"], 10.8);
    scratch
        .run("replay det.txt --fps 10 --size 1000x500 --line 500,0,500,500")
        .ends(2, &["line1", "fractions"]);
}

#[test]
fn a_run_ends_by_saying_what_a_line_s_classes_left_out() {
    let scratch = with_rules();
    scratch.write("saved.jsonl", saved_results(&scratch).replace("person", "truck"));
    let line = "[[line]]\nname = 'gate'\nfrom = [0.5, 0]\nto = [0.5, 1]\n";
    scratch.write("cars.toml", format!("{line}classes = ['car']"));
    scratch.run("replay saved.jsonl -c cars.toml").ends(0, &["`gate`", "crossed by 1 truck"]);
    scratch.write("all.toml", line);
    assert!(!scratch.run("replay saved.jsonl -c all.toml").success().stderr.contains("crossed"));
}

/// The rows of a MOTChallenge file, by frame.
fn rows(path: &str) -> Vec<Vec<f64>> {
    let text = std::fs::read_to_string(corpus(path)).unwrap();
    let numbers =
        |line: &str| Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
    let mut rows = Vec::from_iter(text.lines().map(numbers));
    rows.sort_by(|a, b| a[0].total_cmp(&b[0]));
    rows
}

/// The true crossings `[in, out]` of the line that cuts `axis` at `at`. Within 1% of the picture
/// from it, a vehicle is on neither side.
fn crossings(truth: &[Vec<f64>], size: [f64; 2], axis: usize, at: f64) -> [u64; 2] {
    let (mut sides, mut totals) = (HashMap::new(), [0; 2]);
    for row in truth.iter().filter(|row| row[6] != 0.0) {
        let beyond = [row[2] + row[4] / 2.0, row[3] + row[5]][axis] / size[axis] - at;
        if beyond.abs() > 0.01 && sides.insert(row[1] as u64, beyond > 0.0) == Some(beyond < 0.0) {
            totals[usize::from(beyond < 0.0)] += 1;
        }
    }
    totals
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn real_traffic_is_counted_at_ten_five_and_two_and_a_half_frames_a_second() {
    let scratch = Scratch::new();
    let lines = [0.25, 0.5, 0.75].map(|at| [(0, at), (1, at)]).concat();
    let flags = String::from_iter(lines.iter().map(|(axis, at)| match axis {
        0 => format!(" --line {at},1,{at},0"),
        _ => format!(" --line 0,{at},1,{at}"),
    }));
    for (step, limit) in [(1.0, 0.08), (2.0, 0.12), (4.0, 0.24)] {
        let (mut all, mut wrong) = (0, 0);
        for name in ["city-c001", "city-c003", "city-c010", "city-c034", "kitti-0001"] {
            let size = if name.starts_with("city") { [1920.0, 1080.0] } else { [1242.0, 375.0] };
            let [truth, found] =
                ["gt/gt", "det/det"].map(|it| rows(&format!("vehicles/{name}/{it}.txt")));
            let kept = found.iter().filter(|row| (row[0] - 1.0) % step == 0.0).map(|row| {
                let cells = String::from_iter(row[1..7].iter().map(|cell| format!(",{cell}")));
                format!("{}{cells}\n", (row[0] - 1.0) / step + 1.0)
            });
            scratch.write("det.txt", String::from_iter(kept));
            let video = format!("--fps {} --size {}x{}", 10.0 / step, size[0], size[1]);
            scratch.run(&format!("replay det.txt {video}{flags} --summary s.json")).success();
            for (number, &(axis, at)) in (1..).zip(&lines) {
                let counted = &counts(&scratch, "s.json")[format!("line{number}")];
                for (way, truly) in ["in", "out"].into_iter().zip(crossings(&truth, size, axis, at))
                {
                    all += truly;
                    wrong += truly.abs_diff(counted[way].as_u64().unwrap());
                }
            }
        }
        println!("every {step}: {wrong} of {all} wrong");
        assert!(all == 718 && wrong as f64 <= limit * all as f64, "every {step}: {wrong} of {all}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn four_cars_seen_from_above_count_at_every_rate() {
    let scratch = Scratch::new();
    let (video, model) = (corpus("video/car-detection.mp4"), corpus("models/yolox_nano.onnx"));
    let saved = scratch.run(&format!("run {video} -m {model} --track --jsonl -")).success().stdout;
    for step in [1, 2, 3, 5] {
        scratch.write("few.jsonl", String::from_iter(saved.split_inclusive('\n').step_by(step)));
        scratch.run("replay few.jsonl --line 0,0.5,1,0.5 --summary s.json").success();
        let line = &counts(&scratch, "s.json")["line1"];
        assert_eq!([&line["in"], &line["out"]], [2, 2], "one frame in {step}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn a_zone_over_a_real_junction_holds_the_vehicles_that_are_in_it() {
    let scratch = Scratch::new();
    scratch.write("z.toml", "[[zone]]\nname = 'all'\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]");
    for name in ["city-c001", "city-c003"] {
        let (truth, found) = (rows(&format!("vehicles/{name}/gt/gt.txt")), "det/det.txt");
        let found = corpus(&format!("vehicles/{name}/{found}"));
        let results =
            scratch.run(&format!("replay {found} -c z.toml --jsonl -")).success().results();
        let wrong = results.iter().zip(1..).map(|(result, frame)| {
            let truly = truth.iter().filter(|row| row[0] == f64::from(frame)).count() as u64;
            truly.abs_diff(result["inside"]["all"].as_u64().unwrap())
        });
        let share = wrong.sum::<u64>() as f64 / truth.len() as f64;
        assert!(share < 0.06, "{name}: {share}");
    }
}
