use std::ops::ControlFlow;

use rusqlite::Connection;

use super::*;
use crate::analytics::{Object, PathPoint};
use crate::store::file::in_memory;

fn point(time_ms: i64) -> PathPoint {
    let (x, is_cut) = ((time_ms % 5000) as f32 / 10_000.0, time_ms % 3 == 0);
    PathPoint { time_ms, bbox: [x, 0.25, 0.75, 0.5], is_cut, follows_gap: time_ms % 7 == 0 }
}

fn update(key: u64, label: &str, times: impl IntoIterator<Item = i64>) -> ObjectUpdate {
    let path = Vec::from_iter(times.into_iter().map(point));
    let detections = path.len() as u32;
    let object = Object { path, detections, step_ms: 1, track: Some(key), ..Object::default() };
    ObjectUpdate { key, object, votes: vec![(label.into(), 0, detections)], ..Default::default() }
}

fn found(store: &Connection, within: std::ops::Range<i64>) -> Vec<i64> {
    let mut numbers = Vec::new();
    let take = |object: Object| {
        numbers.push(object.number);
        ControlFlow::Continue(())
    };
    each(store, &Selection { source: "a", within, needs_details: false }, take).unwrap();
    numbers
}

#[test]
fn a_long_stay_is_written_in_pieces_and_read_whole_as_its_commonest_class() {
    let store = in_memory().unwrap();
    for (from, label) in (0..2000).step_by(100).zip(["truck", "car", "car", "bus"].iter().cycle()) {
        // Each replaces the last points of the one before.
        update(7, label, from..from + 110).write("a", &store, 0).unwrap();
    }
    let read = object(&store, 1).unwrap().unwrap();
    assert_eq!((&*read.label, read.detections), ("car", 2200));
    assert_eq!(read.path, Vec::from_iter((0..2010).map(point)));
    let longest = "SELECT length(path) FROM objects";
    assert!(store.query_row(longest, [], |row| row.get::<_, i64>(0)).unwrap() < 3000);
    store.execute("DELETE FROM objects", []).unwrap();
    assert!(!store.prepare("SELECT * FROM pieces").unwrap().exists([]).unwrap());
}

#[test]
fn a_selection_has_all_that_were_there_in_order_however_long_ago_they_came() {
    let (store, mut random) = (in_memory().unwrap(), fastrand::Rng::with_seed(1));
    let mut all = Vec::new();
    for key in 1..300 {
        let first = random.i64(0..100) * 10_000;
        let last = first + [1, 60_000, 60_001, 500_000][random.usize(..4)];
        update(key, "car", [first, last]).write("a", &store, 0).unwrap();
        all.push((first, key as i64, last));
    }
    update(1, "car", [0, 999_999]).write("b", &store, 0).unwrap();
    all.sort();
    for start in (0..1_200_000).step_by(10_000).chain([i64::MIN]) {
        let end = start.max(0) + random.i64(1..200_000);
        let there = all.iter().filter(|it| it.0 < end && it.2 >= start);
        assert_eq!(found(&store, start..end), Vec::from_iter(there.map(|it| it.1)));
    }
    let (first_ms, number, ..) = all[9];
    assert_eq!(of_event(&store, "a", number as u64, first_ms).unwrap(), Some(number));
}

#[test]
fn a_cameras_object_goes_on_across_a_step_of_the_clock() {
    let store = in_memory().unwrap();
    update(1, "car", [10, 20]).write("a", &store, 0).unwrap();
    store.execute("UPDATE objects SET first_ms = first_ms + 5000", []).unwrap();
    update(1, "car", [20, 30]).write("a", &store, 5000).unwrap();
    let path = object(&store, 1).unwrap().unwrap().path;
    assert_eq!(Vec::from_iter(path.iter().map(|it| it.time_ms)), [5010, 5020, 5030]);
}

#[test]
fn a_path_is_read_as_it_was_written_and_not_at_all_if_it_is_cut_short() {
    let (mut random, mut time_ms) = (fastrand::Rng::with_seed(1), -5);
    let points = Vec::from_iter((0..200).map(|at| {
        time_ms += random.i64(1..2 << (at % 40));
        let bbox = [(); 4].map(|()| random.i32(-1 << (at % 16)..1 << (at % 16)) as f32 / 10_000.0);
        PathPoint { bbox, ..point(time_ms) }
    }));
    let (bytes, mut read) = (path::encode(&points, 7), Vec::new());
    path::decode(&bytes, 7, &mut read).unwrap();
    assert_eq!(read, points);
    assert!(
        (1..bytes.len()).step_by(17).all(|end| path::decode(&bytes[..end], 7, &mut read).is_err())
    );
}
