//! A full disk stops recording and not counting, and recording goes on when there is room.

use super::{RUN, times, walk};
use crate::live_page::Served;
use crate::support::{Running, Scratch, json_lines, wait_for};

const COUNTING: &str = "walk.mp4 --line 0.5,0,0.5,1";

fn crossings(scratch: &Scratch) -> i64 {
    let store = rusqlite::Connection::open(scratch.path("s.db")).unwrap();
    store.query_row("SELECT count(*) FROM events", [], |row| row.get(0)).unwrap_or(0)
}

/// Starts a run that can write no file past `bytes`, which is to it as a full disk.
fn start_limited(scratch: &Scratch, bytes: usize, args: &str) -> Running {
    let script = format!("trap '' XFSZ; exec prlimit --fsize={bytes}: \"$@\"");
    scratch
        .start(&mut scratch.command_under(&["sh", "-c", &script, "sh"], &format!("{RUN} {args}")))
}

#[test]
fn a_camera_counts_on_is_unhealthy_and_records_again() {
    for (flag, file) in [("--save", "o.mp4"), ("--jsonl", "r.jsonl"), ("--mot", "t.txt")] {
        let scratch = walk();
        scratch.sh(&format!("ln -s /dev/full {file}"));
        let args = format!("{COUNTING} --realtime --loop --store s.db {flag} {file}");
        let served = Served::start(&scratch, &args, &[]);
        let health = || served.get("/healthz");
        wait_for("the fault", || health().text().contains(file).then_some(()));
        let before = crossings(&scratch);
        wait_for("crossings", || (crossings(&scratch) > before).then_some(()));
        assert_eq!(health().status, 503);
        if flag == "--save" {
            scratch.sh("rm o.mp4");
            wait_for("health", || (health().status == 200).then_some(()));
        }
        served.run.signal("TERM");
        served.run.wait().ends(1, &[file, "No space left"]);
        assert!(flag != "--save" || !times(&scratch, file).is_empty());
    }
}

#[test]
fn a_recording_is_counted_to_its_end() {
    let scratch = walk();
    scratch
        .sh("ln -s /dev/full o.mp4; ffmpeg -v error -stream_loop 9 -i walk.mp4 -c copy long.mp4");
    let args = format!("{RUN} long.mp4 --line 0.5,0,0.5,1 --store s.db --save o.mp4");
    scratch.run(&args).ends(1, &["o.mp4", "No space left", "10 in, 10 out"]);
    assert_eq!(crossings(&scratch), 20);
}

#[test]
fn a_video_that_is_cut_off_plays_or_is_removed() {
    let scratch = walk();
    scratch.clip("busy.mp4", 60);
    start_limited(&scratch, 4096, "busy.mp4 --save o.mp4").wait().ends(1, &["o.mp4"]);
    assert!(!scratch.path("o.mp4").exists());
    scratch.run(&format!("{RUN} busy.mp4 --save o.mp4")).success();
    let whole = std::fs::read(scratch.path("o.mp4")).unwrap();
    let last_index = whole.windows(4).rposition(|kind| kind == b"moof").unwrap();
    for bytes in [whole.len() / 2, last_index + 40, whole.len() - 40] {
        start_limited(&scratch, bytes, "busy.mp4 --save o.mp4").wait().ends(1, &["o.mp4"]);
        assert!(times(&scratch, "o.mp4").len() >= 15, "{bytes}");
    }
}

#[test]
fn results_keep_whole_lines_and_go_on_when_there_is_room() {
    let scratch = walk();
    let args = "walk.mp4 --realtime --loop --jsonl r.jsonl --serve 127.0.0.1:0";
    let run = start_limited(&scratch, 4096, args);
    wait_for("the fault", || run.stderr().contains("cannot write r.jsonl").then_some(()));
    scratch.sh(&format!("prlimit --pid {} --fsize=unlimited", run.id()));
    wait_for("more results", || (scratch.read("r.jsonl").len() > 5000).then_some(()));
    run.signal("TERM");
    run.wait().ends(1, &["r.jsonl can be written again"]);
    assert_eq!(json_lines(&scratch.read("r.jsonl"))[0]["frame"], 0);
}

#[test]
fn evidence_is_healthy_again_without_waiting_for_an_alert() {
    let scratch = walk();
    scratch.sh("mkdir e; touch e/walk");
    let alert = "[[alert]]\nname = 'a'\non = 'gate'\nsnapshot = true\ncooldown_seconds = 9999";
    scratch.write("c.toml", format!("evidence = 'e'\n{}{alert}", super::RULES));
    let served = Served::start(&scratch, "walk.mp4 -c c.toml --realtime --loop", &[]);
    wait_for("the fault", || served.get("/healthz").text().contains("e/walk/").then_some(()));
    scratch.sh("rm e/walk");
    wait_for("health", || (served.get("/healthz").status == 200).then_some(()));
    assert_eq!(scratch.path("e/walk").read_dir().unwrap().count(), 0);
}
