//! The objects in the store, and their pictures.

use image::RgbImage;
use rusqlite::Connection;

use super::{NAMED, REPLAY, RUN, cut_video, objects, query, report, scratch};
use crate::support::{Scratch, corpus};

fn picture(scratch: &Scratch, store: &str, table: &str) -> RgbImage {
    let (store, sql) = (Connection::open(scratch.path(store)), format!("SELECT jpeg FROM {table}"));
    let jpeg: Vec<u8> = store.unwrap().query_one(&sql, [], |row| row.get(0)).unwrap();
    image::load_from_memory(&jpeg).unwrap().into_rgb8()
}

/// The share of its pixels that are nearly white.
fn white(picture: &RgbImage) -> f64 {
    let white = picture.pixels().filter(|pixel| pixel.0.iter().all(|&it| it > 225)).count();
    white as f64 / f64::from(picture.width() * picture.height())
}

/// `walk.mp4`: 9 s in which a box with dark stripes crosses a grey picture from edge to edge.
fn walk(scratch: &Scratch) {
    scratch.sh("ffmpeg -v error -f lavfi -i color=0x404040:s=192x192:r=10:d=9 -f lavfi \
         -i \"color=white:s=36x72,geq=lum='if(between(mod(Y,8),3,4),16,235)':cb=128:cr=128\" \
         -filter_complex overlay=x=-20+24*t:y=60:shortest=1 -c:v libx264 -qp 0 walk.mp4");
}

#[test]
fn a_replay_keeps_each_object_from_its_first_detection_and_only_once() {
    let scratch = scratch();
    let replay = "replay det.txt --fps 10 --size 1000x500 --label car --store a.db \
                  --start-time 2026-03-02T08:00:00Z";
    let all = "SELECT number, source, class, first_ms % 60000, last_ms % 60000, file, offset_ms,
               detections, score, width, height, step_ms, open_as, length(path) < 40 FROM objects";
    for words in [&[][..], &["the store already has"]] {
        scratch.run(replay).ends(0, words);
        assert_eq!(
            query(&scratch, "a.db", all),
            ["1|det|car|0|2900|det.txt|0|30|0.95|1000|500|100||1"]
        );
    }
    scratch.run(&format!("{replay} -c rules.toml")).success();
    assert_eq!(query(&scratch, "a.db", "SELECT count(*) FROM objects"), ["1"]);
    scratch.sh("cp det.txt renamed.txt");
    scratch.run(&replay.replace("det.txt", "renamed.txt")).ends(1, &["has counted it already"]);
}

#[test]
fn wherever_a_run_stops_the_objects_are_those_of_an_unbroken_one() {
    let scratch = scratch();
    cut_video(&scratch, 3, 8);
    scratch.write("rules.toml", "timezone = 'UTC'");
    let run = format!("{RUN} day {NAMED} --store");
    scratch.run(&format!("{run} whole.db")).success();
    // Before it is confirmed, on both sides of a file's end, and on both of a stretch's.
    for frames in [1, 80, 81, 100, 101, 999] {
        scratch.run(&format!("{run} a.db --resume --max-frames {frames}")).success();
    }
    assert_eq!(objects(&scratch, "a.db"), objects(&scratch, "whole.db"));
    assert_eq!(query(&scratch, "a.db", "SELECT detections FROM objects"), ["240"]);
}

#[test]
fn a_resumed_tracker_goes_on_from_its_stored_state() {
    let scratch = scratch();
    walk(&scratch);
    scratch.write("rules.toml", "timezone = 'UTC'");
    // Nine walkers, each 5 s after the last has gone.
    scratch.sh("ffmpeg -v error -i walk.mp4 -vf tpad=stop_duration=5,fps=2 one.mp4
         ffmpeg -v error -stream_loop 8 -i one.mp4 -c copy all.mp4");
    let run = format!("{RUN} all.mp4 --start-time 2026-03-02 --store");
    for args in ["whole.db", "a.db --max-frames 205", "a.db --resume"] {
        scratch.run(&format!("{run} {args}")).success();
    }
    let tracks = |store| query(&scratch, store, "SELECT track FROM objects");
    assert!(tracks("whole.db").len() >= 9);
    assert_eq!(tracks("a.db"), tracks("whole.db"));
    assert_eq!(objects(&scratch, "a.db"), objects(&scratch, "whole.db"));
}

#[test]
fn the_scene_is_empty_and_a_thumbnail_is_whole_is_blurred_and_expires() {
    let scratch = scratch();
    walk(&scratch);
    scratch.write("rules.toml", "");
    let run = |args: &str| scratch.run(&format!("{RUN} walk.mp4 {args}")).success();
    run("--store plain.db");
    assert_eq!(query(&scratch, "plain.db", "SELECT count(*) FROM views"), ["0"]);
    let scene = picture(&scratch, "plain.db", "scenes");
    assert_eq!((scene.dimensions(), white(&scene)), ((192, 192), 0.0));

    run("--store a.db --thumbnails");
    let thumbnail = picture(&scratch, "a.db", "views");
    let (width, height) = thumbnail.dimensions();
    assert!(width.abs_diff(36) <= 3 && height.abs_diff(72) <= 3, "{width}x{height}");
    assert!(white(&thumbnail) > 0.55, "{}", white(&thumbnail));
    let detections = query(&scratch, "plain.db", "SELECT detections FROM objects");
    run("--store plain.db --thumbnails");
    assert_eq!(picture(&scratch, "plain.db", "views"), thumbnail);
    assert_eq!(query(&scratch, "plain.db", "SELECT detections FROM objects"), detections);
    run("--store hidden.db --thumbnails --blur person");
    assert_eq!(white(&picture(&scratch, "hidden.db", "views")), 0.0);

    let left = "SELECT (SELECT count(*) FROM views), (SELECT count(*) FROM vectors),
                (SELECT count(*) FROM scenes), count(*) FROM objects";
    query(&scratch, "a.db", "INSERT INTO vectors SELECT id, x'00' FROM views");
    query(&scratch, "a.db", "UPDATE views SET made_ms = made_ms - 2 * 86400000");
    run("--store a.db --resume --keep-days 3");
    assert_eq!(query(&scratch, "a.db", left), ["1|1|1|1"]);
    run("--store a.db --resume --keep-days 1");
    assert_eq!(query(&scratch, "a.db", left), ["0|0|1|1"]);
}

#[test]
fn each_detection_in_a_photo_is_an_object_once() {
    let scratch = scratch();
    walk(&scratch);
    scratch.write("rules.toml", "");
    scratch.sh("mkdir photos; ffmpeg -v error -ss 3 -i walk.mp4 -frames:v 2 photos/b%d.png");
    let run = format!("{RUN} photos --store a.db --thumbnails --jsonl -");
    let results = scratch.run(&run.replace("--thumbnails", "")).success().results();
    assert!(results.iter().all(|it| it["detections"][0].get("track").is_none()));
    scratch.sh("cp photos/b1.png photos/c.png");
    scratch.run(&run).success();
    let found = "SELECT objects.file, class, views.file FROM objects JOIN views ON object = number";
    let row = |name| format!("photos/{name}.png|person|photos/{name}.png");
    assert_eq!(query(&scratch, "a.db", found), ["b1", "b2", "c"].map(row));
}

#[test]
fn a_released_store_stays_as_it_is_when_read_and_keeps_every_row_when_written() {
    let scratch = scratch();
    let store = Connection::open(scratch.path("a.db")).unwrap();
    store.execute_batch(include_str!("../../released/store-1.sql")).unwrap();
    drop(store);
    let old = || {
        let tables = ["events", "totals", "directions"].map(|it| format!("* FROM {it}"));
        let rows = [
            "source, start_ms, end_ms, names, recording FROM watched",
            "source, file FROM recordings",
        ];
        let all = tables.iter().map(String::as_str).chain(rows);
        Vec::from_iter(all.flat_map(|it| {
            query(&scratch, "a.db", &format!("SELECT {it} WHERE source = 'street'"))
        }))
    };
    let street =
        || Vec::from_iter(report(&scratch, "a.db").into_iter().filter(|it| it.contains("street")));
    let (rows, bytes) = (old(), scratch.sh("chmod a-w a.db; cksum a.db"));
    let before = street();
    assert_eq!(scratch.sh("cksum a.db; chmod u+w a.db"), bytes);

    scratch.run(&format!("{REPLAY} --store a.db --start-time 2026-12-26T12:10:00Z")).success();
    assert_eq!(query(&scratch, "a.db", "PRAGMA user_version"), ["2"]);
    assert_eq!((old(), street()), (rows, before));
    let kept = "SELECT source, max(has_objects) FROM watched GROUP BY 1 ORDER BY 1";
    assert_eq!(query(&scratch, "a.db", kept), ["det|1", "shop|0", "street|0"]);
}

#[test]
fn what_a_user_has_added_to_a_released_store_makes_way_and_is_kept() {
    let scratch = scratch();
    let store = Connection::open(scratch.path("a.db")).unwrap();
    store.execute_batch(include_str!("../../released/store-1.sql")).unwrap();
    let own = "CREATE TABLE Objects (what); INSERT INTO objects VALUES ('mine');
        CREATE TABLE my_objects (taken); CREATE VIEW things AS SELECT what FROM objects;
        CREATE TABLE settings (key); CREATE TABLE clock (a); CREATE TABLE unsent (a);
        CREATE TABLE identities (a); CREATE TABLE addresses (a); CREATE TABLE camera_settings (a);
        create view if not exists \"views\" AS SELECT 'views'; CREATE INDEX pieces ON events (class)";
    store.execute_batch(own).unwrap();
    drop(store);
    let args = format!("{REPLAY} --store a.db --start-time 2026-12-26T12:10:00Z");
    scratch.run(&args).ends(0, &["`Objects`, so yours is called `my_my_Objects`", "`my_pieces`"]);
    let kept = "SELECT * FROM my_my_objects, things, my_views, (SELECT count(*) FROM objects)";
    assert_eq!(query(&scratch, "a.db", kept), ["mine|mine|views|1"]);
    assert!(scratch.run(&format!("{args} --resume")).success().stderr.find("yours").is_none());
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn a_pedestrian_takes_under_a_kilobyte() {
    let scratch = Scratch::new();
    let det = corpus("mot/MOT17-09-FRCNN/det/det.txt");
    scratch.run(&format!("replay {det} --store a.db")).success();
    let sizes =
        "SELECT count(*) > 20, (total(length(path)) + (SELECT total(length(path)) FROM pieces))
                 / count(*) < 750 FROM objects";
    assert_eq!(query(&scratch, "a.db", sizes), ["1|1"]);
}
