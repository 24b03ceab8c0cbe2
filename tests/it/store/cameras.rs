//! A camera's store through kills, locks and an outage.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use rusqlite::Connection;

use super::{RULES, RUN, cut_video, query, report, scratch};
use crate::support::{Running, Scratch, free_port, json_lines, mediamtx, wait_for};

fn start(scratch: &Scratch, source: &str) -> Running {
    let args = format!("{RUN} {source} --store a.db --jsonl - --summary s.json");
    let run = scratch.start(&mut scratch.command(&args));
    wait_for("a result", || json_lines(&run.stdout()).pop());
    run
}

/// The ids of the events in a run's results so far.
fn ids(run: &Running) -> BTreeSet<String> {
    let results = json_lines(&run.stdout());
    let events = results.iter().flat_map(|result| result["events"].as_array().unwrap());
    events.map(|event| event["id"].as_str().unwrap().to_owned()).collect()
}

fn stored_ids(scratch: &Scratch) -> BTreeSet<String> {
    query(scratch, "a.db", "SELECT id FROM events").into_iter().collect()
}

#[test]
fn totals_go_on_after_a_kill_and_a_stay_that_it_cut_is_closed() {
    let scratch = scratch();
    scratch.sh("ffmpeg -v error -f lavfi -i color=black:s=192x192:r=10:d=1,drawbox=80:60:36:72:white:fill still.mp4");
    let totals = "SELECT inward, outward FROM totals";
    for (round, expected) in ["1|0", "2|1", "3|2"].into_iter().enumerate() {
        let run = start(&scratch, "still.mp4 --realtime --loop");
        wait_for("the entry", || (query(&scratch, "a.db", totals) == [expected]).then_some(()));
        if round == 2 {
            run.signal("TERM");
            run.wait().success();
        }
    }
    let mat = scratch.json("s.json")["sources"][0]["counts"]["mat"].take();
    assert_eq!([&mat["in"], &mat["out"], &mat["occupancy"]], [3, 2, 1]);
    let ends =
        "SELECT count(*) FROM events JOIN watched ON time_ms + 1 = end_ms WHERE id LIKE '%-cut'";
    assert_eq!(query(&scratch, "a.db", ends), ["2"]);
}

#[test]
fn another_programs_lock_holds_no_camera_up_and_loses_no_event() {
    let scratch = scratch();
    cut_video(&scratch, 1, 2);
    let run = start(&scratch, "whole.mp4 --realtime --loop");
    let other = Connection::open(scratch.path("a.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let before = ids(&run).len();
    wait_for("events", || (ids(&run).len() > before + 3).then_some(()));
    scratch.run("report a.db").success();
    drop(other);
    let seen = ids(&run);
    wait_for("their rows", || stored_ids(&scratch).is_superset(&seen).then_some(()));
}

#[test]
fn a_camera_without_a_name_is_not_given_the_totals_of_another() {
    let scratch = scratch();
    let run = |sources: &[(&str, &str)]| {
        let table = |(pattern, name): &(&str, &str)| {
            format!("{{ uri = 'gst:videotestsrc is-live=true pattern={pattern}'{name} }},")
        };
        let tables = String::from_iter(sources.iter().map(table));
        scratch.write("rules.toml", format!("source = [{tables}]\n{RULES}"));
        scratch.run(&format!("{RUN} --store a.db --max-frames 1"))
    };
    let [red, green, blue] = ["red", "green", "blue"].map(|pattern| (pattern, ""));
    run(&[red, green]).success();
    run(&[green]).ends(2, &["would be `cam0` is `cam1` in a.db", "`name = \"cam1\"`"]);
    run(&[blue, red]).ends(2, &["`name = \"cam0\"`"]);
    run(&[("green", ", name = 'cam1'")]).success();
    run(&[blue, green, green]).success();
}

#[test]
fn a_replay_of_a_cameras_time_needs_the_lines_that_it_had_then() {
    let scratch = scratch();
    cut_video(&scratch, 1, 2);
    let moved = RULES.replace("from = [0.5", "from = [0.4");
    let days = [("monday", RULES), ("tuesday", &*moved)];
    for (day, rules) in days {
        scratch.write("rules.toml", rules);
        let run = start(&scratch, "whole.mp4 --realtime --loop");
        wait_for("events", || (ids(&run).len() > 2).then_some(()));
        run.signal("TERM");
        scratch.write(day, run.wait().success().stdout);
    }
    let own_events = "SELECT id FROM events WHERE id NOT LIKE '%-cut'";
    let before = query(&scratch, "a.db", own_events);
    for ((day, own), (_, other)) in days.into_iter().zip(days.into_iter().rev()) {
        let replay = format!("replay {day} -c rules.toml --store a.db");
        scratch.write("rules.toml", other);
        scratch.run(&replay).ends(1, &["has counted the camera of", "`door` with another `from`"]);
        scratch.write("rules.toml", own);
        scratch.run(&replay).success();
    }
    assert_eq!(query(&scratch, "a.db", own_events), before);
}

/// `FRAMEPIPE_KILLS` sets the number of kills, and holds each to losing no more than 2 s.
#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn kills_lose_and_double_nothing_and_an_outage_shows_in_coverage() {
    let scratch = scratch();
    cut_video(&scratch, 1, 2);
    let (_server, url) = wait_for("mediamtx", || {
        let port = free_port();
        Some((mediamtx::start_rtsp(&scratch, port, "")?, format!("rtsp://127.0.0.1:{port}/shop")))
    });
    let publish = || {
        let args = "-v error -re -stream_loop -1 -i whole.mp4 -c copy -rtsp_transport tcp -f rtsp";
        scratch.start(scratch.program("ffmpeg").args(args.split(' ')).arg(&url))
    };
    let kills = std::env::var("FRAMEPIPE_KILLS").ok().map(|kills| kills.parse().unwrap());
    let (camera, mut random) = (publish(), fastrand::Rng::with_seed(1));
    for _ in 0..kills.unwrap_or(2) {
        let run = start(&scratch, &url);
        let mut seen = wait_for("an event", || Some(ids(&run)).filter(|ids| !ids.is_empty()));
        if kills.is_some() {
            std::thread::sleep(Duration::from_millis(random.u64(..3000)));
            seen = ids(&run);
            std::thread::sleep(Duration::from_secs(2));
        } else {
            wait_for("their rows", || stored_ids(&scratch).is_superset(&seen).then_some(()));
        }
        drop(run);
        assert_eq!(query(&scratch, "a.db", "PRAGMA integrity_check"), ["ok"]);
        assert!(stored_ids(&scratch).is_superset(&seen));
    }
    let doubled = "SELECT id FROM events GROUP BY id HAVING count(*) > 1";
    assert_eq!(query(&scratch, "a.db", doubled), [""; 0]);

    let run = start(&scratch, &url);
    drop(camera);
    wait_for("the outage", || run.stderr().contains("trying again").then_some(()));
    std::thread::sleep(Duration::from_secs(2));
    let second = SystemTime::now() - Duration::from_secs(1);
    let _camera = publish();
    wait_for("the camera", || json_lines(&run.stdout()).pop().filter(|it| it["epoch"] == 1));
    run.signal("TERM");
    run.wait().success();
    let rows = report(&scratch, "a.db --every 1s");
    let outage = format!("{}+00:00", &humantime::format_rfc3339_seconds(second).to_string()[..19]);
    let row = rows.iter().find(|row| row.starts_with(&outage)).unwrap();
    assert!(row.ends_with(",0,0.0") && !rows.last().unwrap().ends_with(",0.0"), "{rows:#?}");
    let totals = query(&scratch, "a.db", "SELECT count(*) FROM events WHERE type = 'enter'");
    assert_eq!(totals, [scratch.json("s.json")["sources"][0]["counts"]["mat"]["in"].to_string()]);
}
