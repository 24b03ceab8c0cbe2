//! Reports, search, and alerts with their evidence.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::{CAMERA, Served, TOKEN};
use crate::outputs::{RULES, RUN, walk};
use crate::support::{Scratch, wait_for};

const ALERT: &str = "
[[alert]]
name = '<i>in</i>'
on = 'gate'
snapshot = true
clip = { before_seconds = 1, after_seconds = 1 }
";

fn address_of(path: &str) -> String {
    format!("/evidence?path={}", utf8_percent_encode(path, NON_ALPHANUMERIC))
}

/// Runs until an alert has its clip, and returns that alert.
fn raise_an_alert(scratch: &Scratch, keys: &str) -> Value {
    scratch.write("c.toml", format!("evidence = 'evidence'\n{keys}\n{RULES}{ALERT}"));
    let served = Served::with_token(scratch, &format!("{CAMERA} -c c.toml"), &[]);
    let alert =
        wait_for("an alert", || served.json("/state")["alerts"].as_array()?.last().cloned());
    let clip = address_of(alert["clip"].as_str().unwrap());
    wait_for("its clip", || (served.get(&clip).status == 200).then_some(()));
    served.stop();
    alert
}

#[test]
fn only_our_own_evidence_is_served_and_it_is_listed_again_without_a_store() {
    let scratch = walk();
    let alert = raise_an_alert(&scratch, "");
    let served = Served::with_token(&scratch, &format!("{CAMERA} -c c.toml"), &[]);
    let oldest = served.json("/state")["alerts"].as_array().unwrap().last().cloned().unwrap();
    assert!(
        ["name", "source", "snapshot", "clip"].iter().all(|key| oldest[key] == alert[key]),
        "{oldest}"
    );

    let [snapshot, clip] = ["snapshot", "clip"].map(|key| alert[key].as_str().unwrap());
    let (bytes, address) = (std::fs::read(scratch.path(clip)).unwrap(), address_of(clip));
    assert!(served.get(&address).body == bytes);
    let ranged = |range| {
        served.get_with(&format!("{address}&token={TOKEN}"), &format!("Range: bytes={range}\r\n"))
    };
    let part = ranged("10-99");
    assert_eq!((part.status, &part.body[..]), (206, &bytes[10..100]));
    assert!(part.head.contains(&format!("content-range: bytes 10-99/{}", bytes.len())));
    assert_eq!(ranged("99999999-").status, 416);
    for path in [&address, "/report", "/report.csv"] {
        assert_eq!(served.get_with(path, "").status, 401, "{path}");
    }
    assert_eq!(served.get("/report").status, 404);

    // The user's own picture, a copy of ours elsewhere, and a link in the place of ours.
    scratch.sh(&format!(
        "cp -r evidence copy; cp '{snapshot}' evidence/walk/mine.jpg; ln -sf ../../c.toml '{snapshot}'"
    ));
    let copy = clip.replacen("evidence", "evidence/../copy", 1);
    for path in ["c.toml", "evidence/walk/mine.jpg", &copy, snapshot, "evidence", ""] {
        assert_eq!(served.get(&address_of(path)).status, 404, "{path}");
    }
}

#[test]
fn after_a_restart_the_alerts_and_the_counts_are_there() {
    let scratch = walk();
    let alert = raise_an_alert(&scratch, "store = 's.db'");
    // Nothing moves now, so the store stays as it is.
    scratch.sh(
        "ffmpeg -v error -y -f lavfi -i color=black:s=160x96:r=5:d=1 -pix_fmt yuv420p walk.mp4",
    );
    let served = Served::with_token(&scratch, &format!("{CAMERA} -c c.toml"), &[]);
    let alerts = served.json("/state")["alerts"].take();
    assert_eq!(alerts.as_array().unwrap().last().unwrap()["id"], alert["id"]);
    served.wait_for_metric("frames_processed_total", |frames| frames > 0.0);
    let counts = served.json("/state")["sources"][0]["counts"]["gate"].take();
    let crossings = counts["in"].as_u64().unwrap() + counts["out"].as_u64().unwrap();

    let csv = served.get("/report.csv?days=7&by=class").text();
    assert!(csv.starts_with("start,source,name,direction,class,count,coverage\n"), "{csv}");
    let gate = csv.lines().map(|row| Vec::from_iter(row.split(','))).filter(|row| row[2] == "gate");
    assert_eq!(gate.map(|row| row[5].parse::<u64>().unwrap()).sum::<u64>(), crossings);
    for query in ["days=0", "every=soon", "from=never", "days=31&every=1m", "colour=red"] {
        assert_eq!(served.get(&format!("/report?{query}")).status, 400, "{query}");
    }
}

#[test]
fn a_store_is_served_with_no_run_and_searched() {
    let scratch = crate::search::with_store();
    scratch.run("serve none.db --serve 0").ends(1, &["none.db"]);
    let served = Served::command(&scratch, "serve site.db", &[]);
    assert_eq!(served.json("/catalog")["can_search"], true);
    let first = |query: &str| served.json(&format!("/search?{query}"))["items"][0].take();
    let blue = first("words=blue");
    assert!(blue["time"].as_str().unwrap().starts_with("2026-03-02T08:00:08"), "{blue}");
    let thumbnail = served.get(&format!("/thumbnail?object={}", blue["object"])).body;
    let thumbnail = image::load_from_memory(&thumbnail).unwrap().into_rgb8();
    let [red, _, blue] = thumbnail.get_pixel(thumbnail.width() / 2, thumbnail.height() / 2).0;
    assert!(red < 60 && blue > 200);
    assert_eq!(first("like=1")["object"], 3);
    assert_eq!(
        ["blue", "green"].map(|it| first(&format!("words={it}"))["is_weak"].take()),
        [false, true]
    );
    assert_eq!(served.get("/search/prepare").status, 204);
    let long = "clip?source=door&from=2026-03-02&to=2026-03-03";
    // What is covered goes by `source`, so it must be the object's.
    let other = "clip?object=1&source=yard&from=2026-03-02T08:00Z&to=2026-03-02T08:01Z";
    for wrong in
        [other, "search?words=", "review?before=x", "review?from=x", "report?line=1,2", long]
    {
        assert_eq!(served.get(&format!("/{wrong}")).status, 400, "{wrong}");
    }
    served.stop();
}

#[test]
fn a_saved_video_is_covered_by_its_own_run_on_the_day_that_blur_comes() {
    let scratch = crate::search::scratch();
    crate::search::walks(&scratch, "door.mp4", &["red"]);
    scratch.write("blur.toml", "blur = ['person']");
    let run = "run door.mp4 -m model.onnx --family yolov8 --backend cpu --realtime --store a.db";
    scratch.run(&format!("{run} --save clear.mp4")).success();
    scratch.run(&format!("{run} --save blurred.mp4 -c blur.toml")).success();
    let store = rusqlite::Connection::open(scratch.path("a.db")).unwrap();
    let served = Served::command(&scratch, "serve a.db -c blur.toml", &[]);
    let is_covered = |video: &str| {
        let first = "SELECT min(start_ms) FROM saved WHERE path LIKE '%' || ?";
        let start_ms: i64 = store.query_row(first, [video], |row| row.get(0)).unwrap();
        let [from, to] =
            [0, 500].map(|ms| jiff::Timestamp::from_millisecond(start_ms + ms).unwrap());
        let clip = served.get(&format!("/clip?source=door&from={from}&to={to}"));
        assert_eq!(clip.status, 200, "{}", clip.text());
        assert!(clip.head.contains("content-type: video/mp4") && &clip.body[4..8] == b"ftyp");
        clip.head.contains("x-before-blur")
    };
    assert_eq!(["clear.mp4", "blurred.mp4"].map(is_covered), [true, false]);
    served.stop();
}

#[test]
fn a_query_lowers_the_priority_of_no_thread_that_does_other_work() {
    let scratch = walk();
    let served = Served::start(&scratch, CAMERA, &[]);
    assert_eq!(served.get("/catalog").status, 200);
    let levels =
        format!("cat /proc/{}/task/*/stat | grep '(serve)' | cut -d' ' -f19", served.run.id());
    let levels = String::from_utf8(scratch.sh(&levels)).unwrap();
    assert!(levels.lines().count() > 1, "{levels}");
    assert!(levels.lines().all(|it| Some(it) == levels.lines().next()), "{levels}");
}

#[test]
fn a_store_alone_covers_its_clear_pictures_once_a_run_had_blur() {
    let (scratch, mut maps) = (walk(), Vec::new());
    for (hour, flags, is_covered) in [("08", "", false), ("09", "--blur person", true)] {
        let start = format!("--start-time 2026-03-02T{hour}:00Z");
        scratch.sh(&format!("cp walk.mp4 {hour}.mp4"));
        scratch
            .run(&format!("{RUN} {hour}.mp4 --store a.db --thumbnails {start} {flags}"))
            .success();
        let served = Served::command(&scratch, "serve a.db", &[]);
        let map = served.get("/paths.jpg?source=08&from=2026-03-01&to=2026-03-04");
        maps.push(image::load_from_memory(&map.body).unwrap().into_luma8()[(0, 0)].0[0]);
        let first = served.get("/thumbnail?object=1");
        assert_eq!((first.status, first.head.contains("x-before-blur")), (200, is_covered));
    }
    // The scene is dark, and a light blank takes its place.
    assert!(maps[0] < 100 && maps[1] > 200, "{maps:?}");
}
