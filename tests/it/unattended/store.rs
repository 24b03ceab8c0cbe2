//! A store that is taken away or locked under a run.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::{CAMERA, column, configure, ids, start, stored_ids, wait_for_alerts};
use crate::mqtt::events_in_results;
use crate::outputs::{RUN, walk};
use crate::support::{Scratch, wait_for};

fn raised(scratch: &Scratch) -> BTreeSet<String> {
    ids(&events_in_results(scratch))
}

fn lock(scratch: &Scratch) -> Connection {
    let other = Connection::open(scratch.path("s.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    other
}

#[test]
fn events_go_on_to_the_file_at_the_stores_path() {
    let scratch = walk();
    configure(&scratch, "");
    scratch.run(&format!("{RUN} -c c.toml walk.mp4 --store backup.db")).success();
    let backed_up = stored_ids(&scratch, "backup.db");
    // As `sqlite3 .backup` leaves the copy of a store that is being written.
    scratch.sh("cp backup.db live.db");
    let marks = "PRAGMA schema_version = 1; PRAGMA journal_mode = WAL";
    Connection::open(scratch.path("live.db")).unwrap().execute_batch(marks).unwrap();
    // Each change, and whether it keeps what was stored, and brings the backup's events.
    for (change, keeps, restores) in [
        ("rm s.db*", false, false),
        ("rm s.db", false, false),
        ("rm s.db-wal s.db-shm", true, false),
        ("mv s.db moved.db", true, false),
        (": > s.db", false, false),
        ("cp backup.db s.db", false, true),
        ("cp live.db s.db", false, true),
        ("cp backup.db new.db; mv new.db s.db", false, true),
    ] {
        scratch.sh("rm -f s.db* moved.db r.jsonl");
        let served = start(&scratch, CAMERA);
        wait_for("a row", || stored_ids(&scratch, "s.db").pop_first());
        scratch.sh(change);
        let before = raised(&scratch);
        wait_for("a warning", || served.run.stderr().contains("s.db was deleted").then_some(()));
        let lines = || column::<String>(&scratch, "s.db", "SELECT name FROM directions");
        assert_eq!(wait_for("the line's names", || lines().pop()), "gate");
        wait_for_alerts(&scratch, 1);
        served.stop();
        let (all, stored) = (raised(&scratch), stored_ids(&scratch, "s.db"));
        assert!(stored.is_superset(&(&all - &before)), "{change}");
        assert_eq!(
            (&stored | &stored_ids(&scratch, "moved.db")).is_superset(&all),
            keeps,
            "{change}"
        );
        assert_eq!(stored.is_superset(&backed_up), restores, "{change}");
        assert_eq!(column::<String>(&scratch, "s.db", "PRAGMA integrity_check"), ["ok"]);
    }
}

#[test]
fn a_lock_holds_up_no_start_of_a_source_and_shows_in_health() {
    let scratch = walk();
    let source = |keys| configure(&scratch, &format!("[[source]]\nuri = 'walk.mp4'\n{keys}"));
    source("");
    scratch.run(&format!("{RUN} -c c.toml --start-time 2026-03-02")).success();
    let other = lock(&scratch);
    let served = start(&scratch, "--realtime --loop --summary s.json");
    wait_for_alerts(&scratch, 2);
    source("detect_fps = 15");
    served.run.signal("HUP");
    wait_for("the new source", || (served.json("/state")["sources"][0]["id"] == 1).then_some(()));
    wait_for_alerts(&scratch, 2);
    let health =
        wait_for("a problem", || Some(served.json("/healthz")).filter(|it| it["status"] == "down"));
    assert!(health["problem"].as_str().unwrap().contains("locked the store"), "{health}");
    assert_eq!(health["sources"], 1);

    drop(other);
    wait_for("health", || (served.json("/healthz")["status"] == "ok").then_some(()));
    served.stop();
    assert!(stored_ids(&scratch, "s.db").is_superset(&raised(&scratch)));
    let counts = scratch.json("s.json")["sources"][1]["counts"].take();
    for name in ["gate", "lobby"] {
        let stored = format!("SELECT count(*) FROM events WHERE name = '{name}'");
        let total: i64 = ["in", "out"].map(|way| counts[name][way].as_i64().unwrap()).iter().sum();
        assert_eq!(column::<i64>(&scratch, "s.db", &stored), [total], "{name}");
    }
}

#[test]
fn events_that_the_store_cannot_take_get_another() {
    for is_locked in [true, false] {
        let scratch = walk();
        configure(&scratch, "");
        let served = start(&scratch, CAMERA);
        wait_for("a row", || stored_ids(&scratch, "s.db").pop_first());
        let other = lock(&scratch);
        wait_for_alerts(&scratch, 1);
        if is_locked {
            served.run.signal("TERM");
        } else {
            scratch.sh("echo notes > notes; mv s.db first.db; mv notes s.db");
            drop(other);
        }
        served.run.wait().ends(1, &["cannot write s.db", "report over both", "gate: "]);
        let rescue = String::from_utf8(scratch.sh("printf %s s.*.db")).unwrap();
        let first = stored_ids(&scratch, if is_locked { "s.db" } else { "first.db" });
        let rescued = stored_ids(&scratch, &rescue);
        assert!((&first | &rescued).is_superset(&raised(&scratch)) && first.is_disjoint(&rescued));
        assert!(is_locked || scratch.read("s.db") == "notes\n");
    }
}
