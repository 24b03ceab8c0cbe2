//! No output lands on an input, however that is reached, nor on a file of another run.

use std::fs::File;

use super::{RUN, times, walk};
use crate::support::{json_lines, wait_for};

#[test]
fn an_input_is_safe_however_it_is_reached() {
    let scratch = walk();
    scratch.sh(
        "mkdir hls in links; ffmpeg -v error -i walk.mp4 -c copy -hls_playlist_type vod hls/v.m3u8
         ffmpeg -v error -i walk.mp4 -frames:v 2 in/%d.png; ln -s ../in/1.png links/2.png
         cp in/1.png in/no-extension; cp walk.mp4 'a b.mp4'; touch ca.pem c.toml
         echo '1,-1,10,10,50,90,0.95' > det.txt",
    );
    scratch.write("tls.toml", "mqtt = { url = 'mqtts://127.0.0.1:1', ca_file = 'ca.pem' }");
    let fingerprint =
        || scratch.sh("find . -type f ! -name '.*' -print0 | sort -z | xargs -0 cksum");
    let (before, here) = (fingerprint(), scratch.path("").display().to_string());
    let replay = "replay det.txt --fps 30 --size 640x480";
    let commands: [&[&str]; 16] = [
        &[RUN, &format!("file://{here}walk.mp4"), "--save ./"],
        &[RUN, &format!("file://localhost{here}a%20b.mp4"), "--save ./"],
        &[RUN, "hls/v.m3u8 --jsonl hls/v0.ts"],
        &[RUN, "gst:filesrc location=walk.mp4", "--save walk.mp4"],
        &[RUN, "gst:multifilesrc location=in/%d.png index=1", "--summary in/2.png"],
        &[RUN, "gst:splitmuxsrc location=wal*.mp4", "--save walk.mp4"],
        &[RUN, "- --save walk.mp4"],
        &[RUN, "/dev/stdin --trace walk.mp4"],
        &[RUN, "in --save links"],
        &[RUN, "in --jsonl in/no-extension"],
        &[RUN, "walk.mp4 -c tls.toml --jsonl ca.pem"],
        &[replay, "--mot ."],
        &[replay, "-c c.toml --jsonl c.toml"],
        &[replay, "--summary det.txt"],
        &["bench -m spotter.onnx", &format!("file://{here}walk.mp4"), "--json walk.mp4"],
        &["build spotter.onnx -o ./spotter.onnx"],
    ];
    for parts in commands {
        let mut command = scratch.command("");
        for part in parts {
            if part.starts_with("gst:") {
                command.arg(part)
            } else {
                command.args(part.split(' '))
            };
        }
        command.stdin(File::open(scratch.path("walk.mp4")).unwrap());
        scratch.start(&mut command).wait().ends(2, &["would overwrite the input"]);
        assert!(fingerprint() == before, "{parts:?}");
    }
    let appended = File::options().append(true).open(scratch.path("walk.mp4")).unwrap();
    let outcome =
        scratch.command(&format!("{RUN} walk.mp4 --jsonl -")).stdout(appended).output().unwrap();
    assert!(outcome.status.code() == Some(2) && fingerprint() == before);
}

#[test]
fn no_command_writes_over_a_store_or_its_other_files() {
    let scratch = walk();
    scratch
        .run(&format!("{RUN} walk.mp4 --line 0.5,0,0.5,1 --store s.db --jsonl r.jsonl"))
        .success();
    scratch.sh(
        "mkdir out; ln -s s.db link; ln -s s.db-wal dangling; cp s.db s.mp4; cp s.db out/walk.txt",
    );
    let fingerprint = || scratch.sh("find . -type f ! -name '.*' | sort | xargs cksum");
    let (before, run) = (fingerprint(), format!("{RUN} walk.mp4"));
    let runs = ["--jsonl", "--summary", "--mot", "--trace", "--realtime --jsonl"];
    let commands = runs.map(|flag| format!("{run} {flag}"));
    let others = [
        "replay r.jsonl --jsonl",
        "replay r.jsonl --summary",
        "report s.db --csv",
        "bench walk.mp4 -m spotter.onnx --json",
        "build spotter.onnx -o",
    ];
    for command in commands.iter().map(String::as_str).chain(others) {
        for path in ["s.db", "link", "s.db-wal", "out/../s.db-shm", "dangling"] {
            scratch.run(&format!("{command} {path}")).ends(2, &[path, "is a database"]);
        }
    }
    for args in ["--save s.mp4", "--mot out", "--store s.db-wal"] {
        scratch.run(&format!("{run} {args}")).ends(2, &["is a database"]);
    }
    scratch.run(&format!("{run} --store new.db --jsonl new.db-wal")).ends(2, &["would overwrite"]);
    assert_eq!(fingerprint(), before);
    scratch.run(&format!("{run} --jsonl walk.mp4-wal")).success();
}

#[test]
fn a_second_run_cannot_write_to_a_running_ones_files() {
    let scratch = walk();
    let outputs = "--jsonl r.jsonl --save o.mp4 --mot t.txt --summary s.json --trace trace.json";
    let first =
        scratch.start(&mut scratch.command(&format!("{RUN} walk.mp4 --realtime --loop {outputs}")));
    wait_for("the video", || {
        (scratch.read("o.mp4").len() > 100 && !scratch.read("r.jsonl").is_empty()).then_some(())
    });
    scratch.sh(
        "cp walk.mp4 copy.mp4; ln r.jsonl hard.jsonl; ln -s s.json soft.json; echo '1,-1,10,10,50,90,0.95' > det.txt",
    );
    for args in [
        "--jsonl r.jsonl",
        "--jsonl hard.jsonl",
        "--save ./o.mp4",
        "--mot t.txt",
        "--summary soft.json",
        "--jsonl trace.json",
        "--save walk.mp4",
    ] {
        let file = args.split_once(' ').unwrap().1;
        scratch.run(&format!("{RUN} copy.mp4 {args}")).ends(1, &[file, "another run"]);
    }
    scratch.run("replay det.txt --fps 30 --size 64x48 --mot t.txt").ends(1, &["another run"]);
    scratch.run(&format!("{RUN} walk.mp4 --jsonl /dev/null --save other.mp4")).success();
    first.signal("TERM");
    first.wait().success();
    assert_eq!(json_lines(&scratch.read("r.jsonl")).len(), times(&scratch, "o.mp4").len());
    scratch.run(&format!("{RUN} walk.mp4 {outputs}")).success();
}

#[test]
fn no_file_of_a_series_or_a_folder_is_written_twice() {
    let scratch = walk();
    scratch.sh(r"mkdir a b c; ffmpeg -v error -i walk.mp4 -frames:v 3 a/%d.png; cp a/3.png b
         cp a/1.png c/$(printf 'caf\351').png; cp a/2.png c/$(printf 'caf\350').png");
    for args in ["walk.mp4 --save o.mp4 --rotate-seconds 1 --summary ./o-00001.mp4", "c --save out"]
    {
        scratch.run(&format!("{RUN} {args}")).ends(2, &["would overwrite"]);
    }
    let _first = scratch.start(&mut scratch.command(&format!("{RUN} a --loop --save out")));
    wait_for("a picture", || scratch.path("out/3.png").exists().then_some(()));
    scratch.run(&format!("{RUN} b --save out")).ends(1, &["another run"]);
}

#[test]
fn a_log_that_the_shell_appends_to_keeps_its_lines() {
    let scratch = walk();
    scratch.write("log", "earlier\n");
    let log = File::options().append(true).open(scratch.path("log")).unwrap();
    let mut command = scratch.command(&format!("{RUN} walk.mp4 -q --jsonl /dev/stdout"));
    assert!(command.stdout(log).status().unwrap().success());
    assert!(
        scratch.read("log").starts_with("earlier\n") && scratch.read("log").lines().count() == 31
    );
}
