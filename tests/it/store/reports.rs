//! What reports say of stores that `replay` has written.

use framepipe::ReportOptions;
use serde_json::json;

use super::{REPLAY, RULES, events, query, report, scratch};
use crate::support::{Scratch, json_lines};

/// Stores a walk that is not quite any other's.
fn store_at(scratch: &Scratch, store: &str, time: &str) {
    scratch.write("det.txt", scratch.read("det.txt").replacen("0.95", "0.9", 1));
    scratch.run(&format!("{REPLAY} --store {store} --start-time {time}")).success();
}

fn doors(rows: Vec<String>) -> Vec<String> {
    rows.into_iter().filter(|row| row.contains("door")).collect()
}

#[test]
fn nobody_came_is_told_from_nobody_watched() {
    let scratch = scratch();
    store_at(&scratch, "a.db", "2026-03-02T08:00:00");
    store_at(&scratch, "b.db", "2026-03-02T09:00:09+01:00");
    let rows = [
        "08:00:00+00:00,det,door,in,person,0,0.75",
        "08:00:00+00:00,det,door,out,person,1,0.75",
        "08:00:04+00:00,det,door,in,person,0,0.0",
        "08:00:04+00:00,det,door,out,person,0,0.0",
        "08:00:08+00:00,det,door,in,person,0,0.75",
        "08:00:08+00:00,det,door,out,person,1,0.75",
    ];
    let rows = rows.map(|row| format!("2026-03-02T{row}"));
    assert_eq!(doors(report(&scratch, "a.db b.db ./a.db --every 4s --by class")), rows);
    let window = "--from 2026-03-02T08:00:04 --to 2026-03-02T08:00:08Z --every 4s";
    let empty = ["in", "out"].map(|way| format!("2026-03-02T08:00:04+00:00,det,door,{way},0,0.0"));
    assert_eq!(doors(report(&scratch, &format!("a.db b.db {window}"))), empty);

    let table = scratch.run("report a.db --every 1d --timezone Asia/Tokyo").success().stdout;
    assert!(
        table.contains("\n2026-03-02T00:00:00+09:00  det     mat   in             1  0.0\n"),
        "{table}"
    );
    let report = framepipe::report(&[scratch.path("b.db")], &ReportOptions::default()).unwrap();
    assert_eq!(Vec::from_iter(report.rows().map(|row| row.count)), [0, 1, 1, 1]);
}

#[test]
fn an_hour_that_the_clock_shows_twice_has_two_rows() {
    let scratch = scratch();
    store_at(&scratch, "a.db", "2026-10-25T01:30+01:00");
    store_at(&scratch, "a.db", "2026-10-25T01:30+00:00");
    let args =
        "report a.db --timezone Europe/London --from 2026-10-25 --to 2026-10-26 --csv out.csv";
    scratch.run(args).success();
    let csv = scratch.read("out.csv");
    let rows = Vec::from_iter(csv.lines().filter(|row| row.contains("door,out")));
    assert!(csv.starts_with("start,source,name,direction,count,coverage\n") && rows.len() == 25);
    let twice =
        ["+01:00", "+00:00"].map(|it| format!("2026-10-25T01:00:00{it},det,door,out,1,0.0008"));
    assert_eq!(rows[1..3], twice);
}

#[test]
fn counts_from_before_the_clock_was_set_have_rows_but_the_years_since_do_not() {
    let scratch = scratch();
    store_at(&scratch, "a.db", "1970-01-01T00:00:30");
    store_at(&scratch, "a.db", "2026-03-02T08:00");
    for (every, periods) in [("1s", 6), ("1m", 2), ("1mo", 2), ("100y", 1)] {
        let rows = doors(report(&scratch, &format!("a.db --every {every}")));
        let count = |row: &String| row.split(',').nth(4).unwrap().parse::<u32>().unwrap();
        assert_eq!((rows.len(), rows.iter().map(count).sum()), (2 * periods, 2), "{every}");
    }
}

#[test]
fn names_stay_text_and_attributes_become_columns() {
    let scratch = scratch();
    let results = scratch.run(&format!("{REPLAY} --jsonl -")).success().results();
    let with_plate = |mut result: serde_json::Value| {
        result["detections"][0]["attributes"] =
            json!({"it's \"a\" plate": {"label": "@A1", "score": 0.9}});
        format!("{result}\n")
    };
    scratch.write("plates.jsonl", String::from_iter(results.into_iter().map(with_plate)));
    let line = "name = '=1+1, \"x\"'\ndirections = ['west', '-east']";
    scratch.write("rules.toml", RULES.replace("name = 'door'", line));
    scratch.run("replay plates.jsonl -c rules.toml --store a.db --start-time 2026-03-02").success();
    let mut command = scratch.command("report a.db --every 3s --timezone UTC --csv - --by");
    let csv = scratch.start(command.arg("it's \"a\" plate,class")).wait().success().stdout;
    let rows = ["west,,,0,1.0", "'-east,'@A1,person,1,1.0"];
    let rows = rows.map(|row| format!("2026-03-02T00:00:00+00:00,det,\"'=1+1, \"\"x\"\"\",{row}"));
    assert_eq!(Vec::from_iter(csv.lines().skip(1).take(2)), rows);
    scratch.run("report a.db --by colour").ends(0, &["no event has an attribute `colour`"]);
}

#[test]
fn a_recording_counts_once_however_often_it_is_stored_but_a_new_line_counts() {
    for clock in ["--start-time 2026-03-02T08:00", ""] {
        let scratch = scratch();
        let args = format!("{REPLAY} --store a.db {clock}");
        scratch.run(&args).success();
        let once = events(&scratch, "a.db");
        assert_eq!(once.len(), 3);
        scratch.run(&args).ends(0, &["det.txt: the store already has det at"]);
        let resumed = scratch.run(&format!("{args} --resume --jsonl -")).success();
        assert!(resumed.stdout.is_empty() && !resumed.stderr.contains("already"));
        assert_eq!(events(&scratch, "a.db"), once);
        scratch.sh("cp a.db copy.db");
        assert_eq!(report(&scratch, "a.db copy.db"), report(&scratch, "a.db"));

        scratch.run(&format!("{args} --resume --line 0.4,0,0.4,1")).success();
        let totals = query(&scratch, "a.db", "SELECT name, count(*) FROM events GROUP BY name");
        assert_eq!(totals, ["door|1", "line1|1", "mat|2"]);
    }
}

#[test]
fn saved_results_keep_their_times_and_their_outages() {
    let scratch = scratch();
    let first = scratch.run(&format!("{REPLAY} --start-time 2026-03-02T08:00 --jsonl -")).success();
    assert_eq!(first.results()[1]["time"], "2026-03-02T08:00:00.100Z");
    let later = |mut result: serde_json::Value| {
        result["time"] = result["time"].as_str().unwrap().replace("08:00:0", "08:00:1").into();
        result["epoch"] = 1.into();
        format!("{result}\n")
    };
    let second = String::from_iter(json_lines(&first.stdout).into_iter().map(later));
    scratch.write("camera.jsonl", first.stdout + &second);
    scratch.run("replay camera.jsonl -c rules.toml --store a.db").success();
    let spans = "SELECT start_ms % 60000, end_ms % 60000 FROM watched";
    assert_eq!(query(&scratch, "a.db", spans), ["0|2901", "10000|13000"]);
}

#[test]
fn the_first_version_of_the_store_is_read_and_written() {
    let scratch = scratch();
    let store = rusqlite::Connection::open(scratch.path("a.db")).unwrap();
    store.execute_batch(include_str!("../../released/store-1.sql")).unwrap();
    let released = Vec::from_iter(include_str!("../../released/store-1.csv").lines().skip(1));
    assert_eq!(report(&scratch, "a.db --every 1m --by class,colour"), released);
    let before = events(&scratch, "a.db").len();
    store_at(&scratch, "a.db", "2026-03-03");
    // Three events, and the end of a stay that a kill had cut.
    assert_eq!(events(&scratch, "a.db").len(), before + 4);
}
