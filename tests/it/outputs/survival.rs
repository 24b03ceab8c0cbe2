//! Kills, full disks, closed pipes, and paths that would destroy something.

use std::io::Read;
use std::process::Stdio;

use super::{RUN, times, walk};
use crate::support::{Running, Scratch, json_lines, wait_for};

/// Starts a camera of 15 frames/s, and waits until it has three seconds of results.
fn record(scratch: &Scratch) -> Running {
    let args = format!("{RUN} walk.mp4 --realtime --loop --save o.mp4 --jsonl r.jsonl");
    let run = scratch.start(&mut scratch.command(&args));
    wait_for("results", || (last_second(scratch) > 3.0).then_some(()));
    run
}

fn last_second(scratch: &Scratch) -> f64 {
    let results = json_lines(&scratch.read("r.jsonl"));
    let time = |result: &serde_json::Value| result["pts_ms"].as_f64().unwrap() / 1e3;
    results.last().map_or(0.0, |last| time(last) - time(&results[0]))
}

#[test]
fn after_a_kill_the_video_plays_up_to_its_last_two_seconds() {
    let scratch = walk();
    let run = record(&scratch);
    run.signal("KILL");
    run.wait();
    assert!(scratch.read("r.jsonl").ends_with("}\n"));
    let played = times(&scratch, "o.mp4").pop().unwrap();
    assert!(last_second(&scratch) - played <= 2.0, "only {played} s play");
}

#[test]
fn after_an_interrupt_or_a_termination_the_video_has_every_frame() {
    for signal in ["INT", "TERM"] {
        let scratch = walk();
        let run = record(&scratch);
        run.signal(signal);
        run.wait().success();
        assert_eq!(times(&scratch, "o.mp4").len(), scratch.read("r.jsonl").lines().count());
    }
}

#[test]
fn a_full_disk_ends_the_run_and_names_the_file() {
    let scratch = walk();
    scratch.sh("ffmpeg -v error -i walk.mp4 -frames:v 1 a.png
         for name in full.txt full.mp4 full.png; do ln -s /dev/full $name; done");
    for (args, file) in [
        ("walk.mp4 --loop --jsonl", "full.txt"),
        ("walk.mp4 --loop --mot", "full.txt"),
        ("walk.mp4 --loop --save", "full.mp4"),
        ("a.png --save", "full.png"),
    ] {
        scratch.run(&format!("{RUN} {args} {file}")).ends(1, &[file, "No space left"]);
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let scratch = walk();
    let mut command = scratch.command(&format!("{RUN} walk.mp4 --loop --jsonl - --save o.mp4"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert!(wait_for("the run to end", || child.try_wait().unwrap()).success());
    assert!(!times(&scratch, "o.mp4").is_empty());
}

#[test]
fn no_output_overwrites_an_input_or_another_output() {
    let scratch = walk();
    scratch.sh("mkdir in; ffmpeg -v error -i walk.mp4 -frames:v 1 in/a.png
         cp walk.mp4 two.mp4; ln walk.mp4 hard.mp4; ln -s walk.mp4 soft.mp4; touch c.toml");
    let fingerprint = || scratch.sh("find . -type f ! -name '.*' | sort | xargs cksum");
    let before = fingerprint();
    for args in [
        "walk.mp4 --save ./walk.mp4",
        "walk.mp4 --save hard.mp4",
        "walk.mp4 --jsonl soft.mp4",
        "walk.mp4 --summary in/../walk.mp4",
        "walk.mp4 --trace spotter.onnx",
        "walk.mp4 -c c.toml --mot c.toml",
        "walk.mp4 two.mp4 --save .",
        "walk.mp4 --jsonl r --summary ./r",
        "walk.mp4 two.mp4 --mot . --jsonl two.txt",
        "in --save in/",
        "in --jsonl in/a.png",
        "in/a.png --save in",
        "in walk.mp4 --save .",
    ] {
        scratch.run(&format!("{RUN} {args}")).ends(2, &["would overwrite"]);
        assert_eq!(fingerprint(), before, "{args}");
    }
}

#[test]
fn a_missing_folder_is_named_before_the_run() {
    let scratch = walk();
    for flag in ["--jsonl", "--save", "--summary"] {
        let outcome = scratch.run(&format!("{RUN} walk.mp4 --loop {flag} absent/o.mp4"));
        outcome.ends(1, &["absent/o.mp4", "No such file"]);
    }
}

#[test]
fn a_run_without_results_leaves_the_last_runs_files() {
    let scratch = walk();
    scratch.write("broken.mp4", "not a video");
    let files = ["r.jsonl", "t.txt", "o.mp4"];
    files.iter().for_each(|file| scratch.write(file, "precious"));
    let args = format!("{RUN} broken.mp4 --jsonl r.jsonl --mot t.txt --save o.mp4");
    scratch.run(&args).ends(1, &["broken.mp4"]);
    assert_eq!(files.map(|file| scratch.read(file)), ["precious"; 3]);
}
