//! However a folder is divided among runs and stores, its counts are those of one run.

use super::{NAMED, RUN, cut_video, events, name_at, objects, query, report, scratch};
use crate::support::{Scratch, json_lines, onnx, wait_for};

/// Six files of 12 s, whose unbroken run is in `whole.db` and `whole.json`.
fn with_folder() -> Scratch {
    let scratch = scratch();
    cut_video(&scratch, 6, 12);
    scratch.run(&format!("{RUN} day {NAMED} --store whole.db --summary whole.json")).success();
    assert_eq!(
        query(&scratch, "whole.db", "SELECT count(*) FROM events WHERE name = 'door'"),
        ["11"]
    );
    scratch
}

#[track_caller]
fn assert_whole(scratch: &Scratch, stores: &str) {
    assert_eq!(
        report(scratch, &format!("{stores} --every 6s")),
        report(scratch, "whole.db --every 6s")
    );
}

#[test]
fn a_run_goes_on_after_a_kill_a_stop_and_new_files() {
    let scratch = with_folder();
    scratch.write("slow.onnx", onnx::slow(3));
    let resume = format!("{RUN} day {NAMED} --store a.db --resume --split 3");
    scratch.sh(&format!("mv {} late.mp4", name_at(60)));
    let slow = resume.replace("model.onnx", "slow.onnx");
    let run = scratch.start(&mut scratch.command(&format!("{slow} --jsonl -")));
    wait_for("a result", || json_lines(&run.stdout()).pop());
    scratch.run(&resume).ends(1, &["another run is using it"]);
    wait_for("events", || (events(&scratch, "a.db").len() > 1).then_some(()));
    drop(run);
    // The slow model finds the same, which the store cannot know.
    query(&scratch, "a.db", "DELETE FROM identities");
    // This stops with the box on the line, further in than what is tracked again.
    scratch.run(&format!("{resume} --max-frames 421")).success();
    scratch.run(&resume).success();
    assert_eq!(scratch.run(&format!("{resume} --jsonl -")).ends(0, &["covers all"]).stdout, "");

    scratch.sh(&format!("mv late.mp4 {}; rm {}", name_at(60), name_at(0)));
    let last = scratch.run(&format!("{resume} --jsonl - --summary s.json"));
    let results = last.ends(0, &["covers 4 of its 5 files"]).results();
    assert_eq!(
        (results.len(), results[0]["time"].as_str()),
        (120, Some("2026-03-02T08:01:00.000Z"))
    );
    assert_eq!(events(&scratch, "a.db"), events(&scratch, "whole.db"));
    assert_eq!(objects(&scratch, "a.db"), objects(&scratch, "whole.db"));
    assert_whole(&scratch, "a.db");
    let [resumed, whole] = ["s.json", "whole.json"].map(|it| scratch.json(it)["sources"][0].take());
    assert_eq!((&resumed["counts"], &resumed["decoded"]), (&whole["counts"], &120.into()));
}

#[test]
fn a_stay_that_began_long_before_a_resume_raises_its_alert_on_time() {
    let scratch = scratch();
    cut_video(&scratch, 6, 12);
    let rules = "
        timezone = 'UTC'
        zone = [{ name = 'room', points = [[0, 0], [1, 0], [1, 1], [0, 1]] }]
        alert = [{ name = 'long', on = 'room', longer_than_seconds = 50 }]";
    scratch.write("rules.toml", rules);
    for args in ["whole.db", "a.db --max-frames 450", "a.db --resume"] {
        scratch.run(&format!("{RUN} day {NAMED} --store {args}")).success();
    }
    let alerts = |store| query(&scratch, store, "SELECT time_ms FROM events WHERE name = 'long'");
    assert_eq!((alerts("a.db"), alerts("whole.db").len()), (alerts("whole.db"), 1));
}

#[test]
fn a_stay_that_began_long_before_a_resume_has_its_whole_length() {
    let scratch = scratch();
    cut_video(&scratch, 5, 12);
    scratch.sh(&format!("mv {} {}", name_at(48), name_at(90)));
    let zone = "zone = [{ name = 'room', points = [[0, 0], [1, 0], [1, 1], [0, 1]] }]";
    scratch.write("rules.toml", zone);
    for args in ["whole.db", "a.db --max-frames 450", "a.db --resume"] {
        scratch.run(&format!("{RUN} day {NAMED} --store {args}")).success();
    }
    let long = "SELECT dwell_ms FROM events WHERE dwell_ms > 45000";
    assert_eq!(query(&scratch, "a.db", long).len(), 1);
    assert_eq!(events(&scratch, "a.db"), events(&scratch, "whole.db"));
}

#[test]
fn stores_with_parts_of_a_folder_add_up() {
    let scratch = with_folder();
    // Each part starts with the last file of the part before.
    for (part, files) in [("a", 0..3), ("b", 2..6)] {
        let files = Vec::from_iter(files.map(|file| name_at(12 * file))).join(" ");
        scratch.sh(&format!("mkdir -p {part}/day; ln -sr {files} {part}/day"));
        scratch.run(&format!("{RUN} {part}/day {NAMED} --store {part}.db")).success();
    }
    assert_whole(&scratch, "b.db a.db");
    for table in ["counts", "movements", "stays"] {
        let ask = |stores| {
            let rows = report(&scratch, &format!("{stores} -c rules.toml --table {table}"));
            // The thousandths of `mean_inside` depend on which points of a path are kept.
            Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.split(',').take(7)).join(",")))
        };
        assert_eq!(ask("b.db a.db"), ask("whole.db"));
    }
}

#[test]
fn recordings_without_a_clock_are_known_again_also_when_they_have_grown() {
    let scratch = scratch();
    cut_video(&scratch, 3, 4);
    let counts =
        |store| query(&scratch, store, "SELECT name, inward, outward FROM totals ORDER BY 1");
    scratch.run(&format!("{RUN} day --store a.db --max-frames 61")).ends(0, &["no clock time"]);
    scratch.run(&format!("{RUN} day --store a.db --resume")).success();
    scratch.run(&format!("{RUN} day --store a.db")).ends(0, &["the store already has"]);
    assert_eq!(counts("a.db"), ["door|3|2", "mat|7|6"]);

    scratch.sh("ffmpeg -v error -i whole.mp4 -c copy -muxrate 200k all.ts
         head -c $(($(stat -c %s all.ts) / 376 * 188)) all.ts >growing.ts");
    let resume = format!("{RUN} growing.ts --store b.db --resume --jsonl -");
    let first = scratch.run(&resume).success().results().len();
    scratch.sh("cp all.ts growing.ts");
    assert_eq!(first + scratch.run(&resume).success().results().len(), 120);
    assert!(first < 120 && scratch.path("growing.ts").metadata().unwrap().len() > 100_000);
    assert_eq!(counts("b.db"), counts("a.db"));
}
