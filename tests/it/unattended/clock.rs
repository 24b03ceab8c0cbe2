//! A clock that is wrong at the start, as libfaketime makes it.

use std::ops::Range;

use jiff::Timestamp;

use super::{AWAY, CAMERA, Hook, OK, alerts, column, configure, ids, wait_for_alerts};
use crate::live_page::Served;
use crate::outputs::walk;
use crate::support::{Scratch, wait_for};

const DAY: i64 = 86_400;

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// How wrong a clock is that has just left 1970's first second.
fn unset() -> i64 {
    30 - now() / 1000
}

fn set_error(scratch: &Scratch, seconds: i64) {
    scratch.write("error.new", format!("{seconds:+}"));
    std::fs::rename(scratch.path("error.new"), scratch.path("error")).unwrap();
}

/// Runs until there are more alerts under each of the clock's `errors`.
fn run_with(scratch: &Scratch, errors: &[i64]) -> Served {
    let library = scratch.sh("printf %s /usr/lib/*/faketime/libfaketimeMT.so.1");
    let (library, file) = (String::from_utf8(library).unwrap(), scratch.path("error"));
    set_error(scratch, errors[0]);
    let variables = [
        ("LD_PRELOAD", library.as_str()),
        ("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap()),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("DONT_FAKE_MONOTONIC", "1"),
        ("NO_FAKE_STAT", "1"),
    ];
    let args = format!("-c c.toml --jsonl r.jsonl --evidence e {CAMERA}");
    let served = Served::start(scratch, &args, &variables);
    for &error in errors {
        set_error(scratch, error);
        wait_for_alerts(scratch, 2);
    }
    served
}

/// Every time in the store.
fn times(scratch: &Scratch) -> Vec<i64> {
    let all = "SELECT time_ms FROM events UNION ALL SELECT since_ms FROM stays
               UNION ALL SELECT first_ms FROM objects
               UNION ALL SELECT start_ms FROM watched UNION ALL SELECT end_ms FROM watched";
    column(scratch, "s.db", all)
}

#[track_caller]
fn assert_within(times: &[i64], span: Range<i64>) {
    let span = span.start - 10..span.end + 10;
    assert!(
        !times.is_empty() && times.iter().all(|time| span.contains(time)),
        "{span:?} {times:?}"
    );
}

/// Each alert's snapshot is where the store says, and is named by its time.
fn assert_evidence_is_true(scratch: &Scratch) {
    let sql = "SELECT time_ms || ' ' || snapshot FROM events WHERE type = 'alert'";
    let rows: Vec<String> = column(scratch, "s.db", sql);
    assert!(!rows.is_empty());
    for row in rows {
        let (time_ms, path) = row.split_once(' ').unwrap();
        let named = path.strip_prefix("e/walk/").unwrap().split('_').next().unwrap();
        let named = Timestamp::strptime("%FT%H-%M-%S%.3f%z", named).unwrap();
        assert_eq!(named.as_millisecond().to_string(), time_ms);
        assert!(scratch.path(path).is_file(), "{path}");
    }
}

#[test]
fn what_came_before_a_step_gets_its_true_time() {
    for errors in [&[unset(), -400 * DAY, 0][..], &[3 * DAY, 0]] {
        let (scratch, hook, began) = (walk(), Hook::start(AWAY), now());
        configure(&scratch, &format!("snapshot = true\n{}", hook.key));
        let served = run_with(&scratch, errors);
        hook.answer(OK);
        let shown = served.json("/state")["alerts"].as_array().unwrap().clone();
        served.stop();
        assert_within(&times(&scratch), began..now());
        assert_evidence_is_true(&scratch);
        assert_eq!(ids(&hook.taken()), ids(&alerts(&scratch)));
        for alert in hook.taken().iter().chain(&shown) {
            let time: Timestamp = alert["time"].as_str().unwrap().parse().unwrap();
            assert_within(&[time.as_millisecond()], began..now());
            assert!(scratch.path(alert["snapshot"].as_str().unwrap()).is_file(), "{alert}");
        }
    }
}

#[test]
fn a_run_that_ended_in_1970_is_mended_by_the_next_and_an_earlier_one_stays() {
    let (scratch, hook) = (walk(), Hook::start(AWAY));
    configure(&scratch, "snapshot = true");
    run_with(&scratch, &[-2 * DAY]).stop();
    let earlier = times(&scratch);

    configure(&scratch, &format!("snapshot = true\n{}", hook.key));
    let began = now();
    run_with(&scratch, &[unset()]).stop();
    let waiting = ids(&alerts(&scratch));
    hook.answer(OK);
    let served = run_with(&scratch, &[0]);
    wait_for("the alerts", || ids(&hook.taken()).is_superset(&waiting).then_some(()));
    served.stop();

    let (old, new): (Vec<_>, Vec<_>) = times(&scratch).iter().partition(|&&time| time < began - 10);
    assert_within(&new, began..now());
    assert_within(&old, *earlier.iter().min().unwrap()..*earlier.iter().max().unwrap());
    assert_evidence_is_true(&scratch);
    assert!(hook.taken().iter().all(|alert| !alert.to_string().contains("1970-")));
}

#[test]
fn files_from_before_a_step_get_their_true_dates_and_none_only_seems_old() {
    let (scratch, began) = (walk(), now());
    configure(&scratch, "snapshot = true");
    let keys = "keep_days = 14\nsave = 'v/'\nrotate_seconds = 0.5\n";
    scratch.write("c.toml", keys.to_owned() + &scratch.read("c.toml"));
    let served = run_with(&scratch, &[unset()]);
    wait_for("a finished video", || scratch.path("v/walk-00002.mp4").exists().then_some(()));
    // The kernel, which dates files, has the true time.
    scratch.sh("touch -d @35 e/walk/*.jpg v/walk-00001.mp4");
    set_error(&scratch, 0);
    let date = || scratch.path("v/walk-00001.mp4").metadata().unwrap().modified().unwrap();
    let date_ms = || Timestamp::try_from(date()).unwrap().as_millisecond();
    wait_for("the video's date", || (date_ms() != 35_000).then_some(()));
    assert_within(&[date_ms()], began..now());
    served.stop();
    assert_evidence_is_true(&scratch);

    run_with(&scratch, &[0, 400 * DAY, 0]).stop();
    assert_evidence_is_true(&scratch);
}
