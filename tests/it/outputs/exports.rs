//! `csv`, `crops` and `dataset`, and outputs that fail or block beside others.

use std::io::Read;

use serde_json::Value;

use super::{RULES, RUN, walk};
use crate::live_page::{Served, unread_pipe};
use crate::support::{Scratch, json_lines, wait_for};

/// The files below `folder`, in order.
fn files(scratch: &Scratch, folder: &str) -> Vec<String> {
    let listing =
        scratch.sh(&format!("find {folder} -type f ! -name '*.part' 2>&- | LC_ALL=C sort"));
    String::from_utf8(listing).unwrap().lines().map(str::to_owned).collect()
}

fn picture(scratch: &Scratch, file: &str) -> image::GrayImage {
    image::open(scratch.path(file)).unwrap().into_luma8()
}

fn corners(found: &Value) -> [f64; 4] {
    serde_json::from_value(found["box"].clone()).unwrap()
}

#[test]
fn csv_has_the_results_boxes_and_keeps_names_as_text() {
    let scratch = walk();
    scratch.write("names.txt", "=1+1 \"a\"\ncar");
    scratch.write("c.toml", "[[source]]\nuri = 'walk.mp4'\nname = '@a,b'");
    let args = format!("{RUN} -c c.toml --labels names.txt --track --jsonl r.jsonl --csv -");
    let text = scratch.run(&args).success().stdout;
    let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize();
    let rows: Vec<std::collections::HashMap<String, String>> = rows.map(Result::unwrap).collect();
    let results = json_lines(&scratch.read("r.jsonl"));
    assert_eq!(rows.len(), 30);
    for (row, result) in rows.iter().zip(&results) {
        let found = &result["detections"][0];
        assert_eq!([&row["source"], &row["label"]], ["'@a,b", "'=1+1 \"a\""]);
        assert_eq!(
            ["x1", "y1", "x2", "y2"].map(|it| row[it].parse::<f64>().unwrap()),
            corners(found)
        );
        assert_eq!(row["frame"], result["frame"].to_string());
        assert_eq!(row["track"].parse().ok(), found["track"].as_u64());
    }
    scratch.run("replay r.jsonl --csv again.csv").success();
    assert_eq!(scratch.read("again.csv").lines().count(), 31);
    scratch.run(&format!("{RUN} walk.mp4 --csv - --jsonl -")).ends(2, &["both go to stdout"]);
}

#[test]
fn crops_show_each_box_or_one_view_of_a_track() {
    let scratch = walk();
    scratch.write("names.txt", "../up\ncar");
    let results = scratch
        .run(&format!("{RUN} walk.mp4 --labels names.txt --crops each --jsonl -"))
        .success()
        .results();
    let crops = files(&scratch, "each");
    assert_eq!(crops.len(), 30);
    for (file, result) in crops.iter().zip(&results) {
        let ([x1, y1, x2, y2], crop) = (corners(&result["detections"][0]), picture(&scratch, file));
        assert_eq!(
            crop.dimensions(),
            ((x2.round() - x1.round()) as u32, (y2.round() - y1.round()) as u32)
        );
        assert!(
            file.starts_with("each/_up-") && crop[(crop.width() / 2, crop.height() / 2)][0] > 240,
            "{file}"
        );
    }
    scratch.run(&format!("{RUN} walk.mp4 --track --crops best")).success();
    let best = files(&scratch, "best");
    assert!(best.len() == 1 && best[0].ends_with("/walk_track1.jpg"), "{best:?}");
    scratch.sh("ffmpeg -v error -i walk.mp4 -frames:v 1 one.png");
    scratch.run(&format!("{RUN} one.png --track --crops photo")).success();
    assert_eq!(files(&scratch, "photo"), ["photo/person/one_0.jpg"]);
}

#[test]
fn a_dataset_has_clean_inferred_frames_in_two_splits_and_its_numbers_outlast_other_labels() {
    let scratch = walk();
    scratch.write("names.txt", "no\ncar");
    let run =
        |args| scratch.run(&format!("{RUN} --labels names.txt --dataset set {args}")).success();
    let results = run("walk.mp4 --detect-fps 5 --fill --jsonl -").results();
    let (images, labels) = (files(&scratch, "set/images"), files(&scratch, "set/labels"));
    assert_eq!([images.len(), labels.len(), files(&scratch, "set/images/val").len()], [10, 10, 3]);
    for (image, labels) in images.iter().zip(&labels) {
        assert_eq!(image.replace("images", "labels").replace(".jpg", ".txt"), *labels);
        let frame: usize = image[image.len() - 10..][..6].parse().unwrap();
        let [x1, y1, x2, y2] = corners(&results[frame]["detections"][0]);
        let expected =
            [0.0, (x1 + x2) / 320.0, (y1 + y2) / 192.0, (x2 - x1) / 160.0, (y2 - y1) / 96.0];
        let row = scratch.read(labels);
        let row = Vec::from_iter(row.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
        assert!(
            row.len() == 5 && row.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4),
            "{row:?}"
        );
        let colours = image::open(scratch.path(image)).unwrap().into_rgb8();
        assert!(colours.pixels().all(|it| it[0].abs_diff(it[2]) < 8), "{image} is drawn on");
    }
    scratch.sh("mkdir -p in/sub; ffmpeg -v error -i walk.mp4 -frames:v 1 in/a.jpg -frames:v 1 in/sub/a.png");
    scratch.write("c.toml", "merge = { 'a: \"b\"' = ['no'] }");
    run("in -c c.toml");
    let names = "names:\n  0: \"no\"\n  1: \"car\"\n  2: \"a: \\u0022b\\u0022\"\n";
    assert!(scratch.read("set/data.yaml").ends_with(names), "{}", scratch.read("set/data.yaml"));
    assert!(scratch.read("set/labels/train/in_a.txt").starts_with("2 "));
    assert_eq!(files(&scratch, "set/images").len(), 12);
}

#[test]
fn a_second_run_replaces_the_guesses_of_a_dataset_but_no_label_that_was_corrected() {
    let scratch = walk();
    let run = |args| scratch.run(&format!("{RUN} walk.mp4 --max-frames 4 --dataset set {args}"));
    assert!(!run("").success().stderr.contains("corrected"));
    let labels = files(&scratch, "set/labels/train");
    scratch.write(&labels[0], "0 0.5 0.5 0.1 0.1\n");
    scratch.write("c.toml", "merge = { other = [0] }");
    run("-c c.toml").ends(0, &[&labels[0], "was corrected"]);
    assert_eq!(scratch.read(&labels[0]), "0 0.5 0.5 0.1 0.1\n");
    assert!(labels[1..].iter().all(|it| !scratch.read(it).starts_with("0 ")) && labels.len() == 3);
}

#[test]
fn blur_covers_crops_and_the_dataset() {
    let scratch = walk();
    scratch.sh("ffmpeg -v error -i walk.mp4 -vf \"geq=lum='if(gt(lum(X,Y),128),255-70*mod(X,2),0)':cb=128:cr=128\" -c:v ffv1 stripes.mkv");
    let stripes = |blur: &str| {
        scratch.run(&format!("{RUN} stripes.mkv --crops c --dataset d {blur}")).success();
        ["c", "d/images"].map(|folder| {
            let is_stripe = |it: &&[u8]| it[0].min(it[2]).saturating_sub(it[1]) > 40;
            let count = |file: &String| {
                let picture = picture(&scratch, file);
                let rows = picture.chunks(picture.width() as usize);
                rows.flat_map(|row| row.windows(3)).filter(is_stripe).count()
            };
            files(&scratch, folder).iter().map(count).sum::<usize>()
        })
    };
    assert!(stripes("").iter().all(|&count| count > 3000));
    assert_eq!(stripes("--blur 0"), [0, 0]);
}

#[test]
fn they_spare_inputs_stores_and_what_a_camera_wrote_before() {
    let scratch = walk();
    scratch.run(&format!("{RUN} walk.mp4 --store s.db --line 0.5,0,0.5,1 --dataset set")).success();
    scratch.sh("mkdir other; echo 'names: [cat]' > other/data.yaml");
    for (args, why) in [
        ("walk.mp4 --csv s.db", "database"),
        ("walk.mp4 --csv walk.mp4", "overwrite the input"),
        ("walk.mp4 --crops s.db", "must be a folder"),
        ("walk.mp4 --crops x --dataset x", "overwrite the output"),
        ("set/images --dataset set", "overwrite the input"),
        ("walk.mp4 --dataset other", "another dataset's"),
    ] {
        scratch.run(&format!("{RUN} {args}")).ends(2, &[why]);
    }
    for _ in 0..2 {
        scratch
            .run(&format!(
                "{RUN} walk.mp4 --realtime --max-frames 1 --csv b.csv --crops c --dataset d"
            ))
            .success();
    }
    assert_eq!(["c", "d/images"].map(|it| files(&scratch, it).len()), [2, 2]);
    assert_eq!(["b.csv", "b-00001.csv"].map(|it| scratch.read(it).lines().count()), [2, 2]);
}

#[test]
fn an_output_that_fails_ends_alone_and_the_last_one_ends_the_run() {
    let scratch = walk();
    let args = "walk.mp4 --csv /dev/full --jsonl r.jsonl --summary s.json";
    scratch.run(&format!("{RUN} {args}")).ends(1, &["No space left", "goes on without csv"]);
    assert!(
        json_lines(&scratch.read("r.jsonl")).len() == 30
            && scratch.json("s.json")["complete"] == false
    );
    scratch
        .run(&format!("{RUN} walk.mp4 --loop --csv /dev/full --jsonl /dev/full"))
        .ends(1, &["No space left"]);
}

#[test]
fn a_blocked_output_holds_up_no_alert_and_then_gets_every_event() {
    let scratch = walk();
    let alert = "[[alert]]\nname = 'a'\non = 'gate'\nsnapshot = true\ncooldown_seconds = 0";
    scratch.write("c.toml", format!("evidence = 'e'\n{RULES}{alert}"));
    let mut pipe = unread_pipe(&scratch, "pipe");
    let served = Served::start(
        &scratch,
        "walk.mp4 -c c.toml --realtime --loop --jsonl pipe --summary s.json",
        &[],
    );
    wait_for("the warning", || served.run.stderr().contains("jsonl is blocked").then_some(()));
    let before = files(&scratch, "e").len();
    wait_for("more snapshots", || (files(&scratch, "e").len() >= before + 2).then_some(()));
    served.run.signal("TERM");
    let mut text = Vec::new();
    wait_for("the run's end", || {
        let has_ended = scratch.path("s.json").exists();
        let _ = pipe.read_to_end(&mut text);
        has_ended.then_some(())
    });
    served.run.wait().success();
    let text = String::from_utf8_lossy(&text);
    assert_eq!(text.matches("\"snapshot\"").count(), files(&scratch, "e").len());
}

#[test]
fn recordings_that_wait_for_a_blocked_output_keep_no_camera_waiting() {
    let scratch = walk();
    let source = |name, uri| format!("[[source]]\nname = '{name}'\nuri = '{uri}'\n");
    // Every postprocessing thread has a recording.
    let files = String::from_iter((0..8).map(|name| source(name.to_string(), "walk.mp4")));
    let camera = "gst:videotestsrc is-live=true ! video/x-raw,width=64,height=64,framerate=15/1";
    scratch.write("c.toml", files + &source("camera".into(), camera));
    let _unread = unread_pipe(&scratch, "pipe");
    let served = Served::start(&scratch, "-c c.toml --jsonl pipe --crops c", &[]);
    wait_for("the warning", || served.run.stderr().contains("jsonl is blocked").then_some(()));
    let frames = "frames_processed_total{source=\"camera\"}";
    let before = served.wait_for_metric(frames, |_| true);
    served.wait_for_metric(frames, |now| now > before + 20.0);
}
