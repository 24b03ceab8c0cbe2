mod changes;
mod few_frames;
mod merging;
mod parked;
mod speeds;
mod zones;

use std::sync::Arc;

use super::check::check_classes_found;
use super::scene::Scene;
use super::tally::Tally;
use super::*;
use crate::base::report::{Detection, Direction, Event, EventKind, FrameReport, InOut};

const DOOR: &str = "[[line]]\nname = 'door'\nfrom = [0.5, 0.2]\nto = [0.5, 0.8]\n";
const TILL: &str =
    "[[zone]]\nname = 'till'\npoints = [[0.4, 0.4], [0.6, 0.4], [0.6, 1.0], [0.4, 1.0]]\n";

fn found(label: &str, class: u32, score: f32, bbox: [f32; 4]) -> Detection {
    let bbox = bbox.map(|edge| edge.clamp(0.0, 1000.0));
    Detection { label: label.into(), class, score, bbox, ..Detection::default() }
}

/// A camera of 1000x1000, at 25 frames/s unless `step_ms` is changed.
struct Camera {
    scene: Scene,
    tally: Tally,
    next: FrameReport,
    step_ms: f64,
    events: Vec<Event>,
}

impl Camera {
    fn new(rules: &str) -> Self {
        check_rules(&toml::from_str(rules).unwrap(), &["cam", "other"], &[]).unwrap();
        let next = FrameReport { width: 1000, height: 1000, ..FrameReport::default() };
        let (scene, tally, events) = Default::default();
        let mut camera = Self { scene, tally, next, step_ms: 40.0, events };
        camera.set_rules(rules);
        camera
    }

    fn set_rules(&mut self, rules: &str) {
        let plan = AnalysisPlan::parse(rules, "cam");
        self.scene.set_rules(&plan);
        self.tally.set_rules(&plan);
    }

    /// One frame with a person standing at each of `feet`. Returns their ids.
    fn see(&mut self, feet: &[[f32; 2]]) -> Vec<Option<u64>> {
        let scale = self.next.width as f32 / 1000.0;
        let person = |&[x, y]: &[f32; 2]| Detection {
            label: "person".into(),
            score: 0.95,
            bbox: [x - 40.0, y - 200.0, x + 40.0, y].map(|v| v.clamp(0.0, 1000.0) * scale),
            ..Detection::default()
        };
        let found = self.show(feet.iter().map(person).collect());
        found.iter().map(|detection| detection.track).collect()
    }

    /// One frame with these detections. Returns them as tracked.
    fn show(&mut self, detections: Vec<Detection>) -> Vec<Detection> {
        let mut report = FrameReport { detections, ..self.next.clone() };
        self.scene.update(&mut report);
        self.tally.add(&report);
        assert!(report.inside.iter().all(|(zone, inside)| *inside == self.inside(zone)));
        self.next.pts_ms += self.step_ms;
        self.events.append(&mut report.events);
        report.detections
    }

    fn at(self, fps: f64) -> Self {
        Self { step_ms: 1e3 / fps, ..self }
    }

    /// One person walks along `path` at 5 pixels a frame.
    fn walk(&mut self, path: &[[f32; 2]]) -> &mut Self {
        for leg in path.windows(2) {
            let [across, down] = [0, 1].map(|axis| leg[1][axis] - leg[0][axis]);
            let steps = (across.hypot(down) / 5.0).round();
            for share in (0..steps as u32).map(|step| step as f32 / steps) {
                self.see(&[[leg[0][0] + across * share, leg[0][1] + down * share]]);
            }
        }
        self
    }

    fn wait(&mut self, frames: u32) -> &mut Self {
        (0..frames).for_each(|_| drop(self.see(&[])));
        self
    }

    fn inside(&self, name: &str) -> u64 {
        self.tally.counts[name].occupancy.unwrap()
    }

    fn totals(&self, name: &str) -> [u64; 2] {
        let total = self.tally.counts[name].total;
        [total.inward, total.outward]
    }
}

#[test]
fn in_is_from_the_right_half_to_the_left_for_a_line_drawn_downwards() {
    let mut camera = Camera::new(DOOR);
    assert_eq!(camera.walk(&[[600., 500.], [400., 500.]]).totals("door"), [1, 0]);
    let [event] = &camera.events[..] else { panic!("{:?}", camera.events) };
    assert_eq!(
        (event.kind, event.direction, event.track),
        (EventKind::Cross, Some(Direction::In), 1)
    );
    assert_eq!(camera.walk(&[[400., 500.], [600., 500.]]).totals("door"), [1, 1]);
    assert_eq!(camera.tally.counts["door"].classes["person"], InOut { inward: 1, outward: 1 });
}

#[test]
fn one_frame_on_the_other_side_counts_nothing() {
    for reach in [2.0, 10.0, 20.0, 30.0, 60.0, 200.0] {
        let mut camera = Camera::new(DOOR);
        for side in [1., 1., 1., -1., 1., 1., 1.] {
            camera.see(&[[500.0 + side * reach, 500.0]]);
        }
        assert_eq!(camera.wait(60).totals("door"), [0, 0], "{reach} pixels");
    }
}

#[test]
fn someone_who_lingers_on_the_line_counts_once() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut camera = Camera::new(DOOR);
    camera.walk(&[[600., 500.], [500., 500.]]);
    for _ in 0..500 {
        camera.see(&[[494.0 + 12.0 * random.f32(), 500.0]]);
    }
    assert_eq!(camera.walk(&[[500., 500.], [400., 500.]]).totals("door"), [1, 0]);
}

#[test]
fn one_frame_detections_on_opposite_sides_count_nothing() {
    for reach in [10.0, 20.0, 300.0] {
        let mut camera = Camera::new(&format!("{DOOR}{TILL}"));
        camera.see(&[[500.0 + reach, 500.0]]);
        camera.see(&[[500.0 - reach, 500.0]]);
        assert_eq!(camera.wait(60).events, []);
    }
}

#[test]
fn a_pass_beyond_the_end_of_a_line_counts_nothing() {
    let mut camera = Camera::new(DOOR);
    // The two ends of this path are on a straight way through the line.
    camera.walk(&[[600., 700.], [600., 850.], [400., 850.], [400., 700.]]);
    assert_eq!(camera.totals("door"), [0, 0]);
    assert_eq!(camera.walk(&[[400., 700.], [600., 700.]]).totals("door"), [0, 1]);
}

#[test]
fn a_line_ten_pixels_from_the_bottom_is_crossed() {
    let mut camera = Camera::new("[[line]]\nname = 'sill'\nfrom = [0, 0.99]\nto = [1, 0.99]");
    assert_eq!(camera.walk(&[[500., 800.], [500., 1190.]]).totals("sill"), [1, 0]);
}

#[test]
fn a_crossing_behind_a_pillar_counts() {
    let mut camera = Camera::new(DOOR);
    camera.walk(&[[700., 500.], [550., 500.]]).wait(20).walk(&[[450., 500.], [400., 500.]]);
    assert_eq!(camera.totals("door"), [1, 0]);
}

#[test]
fn a_change_of_resolution_keeps_the_track_and_moves_the_line() {
    let mut camera = Camera::new(DOOR);
    camera.walk(&[[600., 500.], [500., 500.]]);
    (camera.next.width, camera.next.height) = (400, 400);
    assert_eq!(camera.walk(&[[500., 500.], [400., 500.]]).totals("door"), [1, 0]);
}

#[test]
fn a_zone_gives_entry_occupancy_exit_and_dwell() {
    let mut camera = Camera::new(TILL);
    camera.walk(&[[300., 600.], [500., 600.]]);
    assert_eq!(camera.tally.counts["till"].occupancy, Some(1));
    camera.walk(&[[500., 600.], [700., 600.]]);
    let told = Vec::from_iter(camera.events.iter().map(|event| (event.kind, event.dwell_ms)));
    assert_eq!(told, [(EventKind::Enter, None), (EventKind::Exit, Some(1600.0))]);
    let count = &camera.tally.counts["till"];
    assert_eq!((count.occupancy, count.mean_dwell_ms), (Some(0), Some(1600.0)));
}

#[test]
fn a_track_that_begins_and_ends_in_a_zone_stays_as_long_as_it_was_seen() {
    let mut camera = Camera::new(TILL);
    // The frame cuts this box off, so its foot is on the zone's own edge.
    (0..26).for_each(|_| drop(camera.see(&[[500., 1050.]])));
    assert_eq!(camera.wait(10).totals("till"), [1, 0]);
    assert_eq!(camera.wait(100).totals("till"), [1, 1]);
    assert_eq!(camera.events[1].dwell_ms, Some(1000.0));
}

#[test]
fn rules_keep_to_their_classes_and_source() {
    for (keys, expected) in [("['person']", 1), ("[0]", 1), ("['car', 3]", 0)] {
        let mut camera = Camera::new(&format!("{DOOR}classes = {keys}\n{TILL}classes = {keys}"));
        camera.walk(&[[700., 500.], [450., 500.]]);
        assert_eq!([camera.totals("door"), camera.totals("till")], [[expected, 0]; 2], "{keys}");
    }
    assert!(Camera::new(&format!("{DOOR}source = 'other'")).tally.counts.is_empty());
}

#[test]
fn totals_are_shared_until_one_changes() {
    let mut camera = Camera::new(DOOR);
    let before = camera.tally.counts.clone();
    assert!(Arc::ptr_eq(&before, &camera.walk(&[[700., 500.], [600., 500.]]).tally.counts));
    assert!(before != camera.walk(&[[600., 500.], [400., 500.]]).tally.counts);
}

#[test]
fn a_reconnection_ends_tracks_and_ids_keep_counting() {
    let mut camera = Camera::new(&format!("{DOOR}{TILL}"));
    for epoch in 0..500 {
        camera.next.epoch = epoch;
        let x = if epoch % 2 == 0 { 480.0 } else { 520.0 };
        for _ in 0..4 {
            assert_eq!(camera.see(&[[x, 500.]]), [Some(u64::from(epoch) + 1)]);
        }
        assert_eq!(camera.scene.tracker.tracks().len(), 1);
    }
    assert_eq!([camera.totals("door"), camera.totals("till")], [[0, 0], [500, 499]]);
}

#[test]
fn a_second_source_does_not_disturb_the_ids_of_the_first() {
    let mut first = Camera::new("");
    assert_eq!(first.see(&[[200., 500.]]), [Some(1)]);
    assert_eq!(Camera::new("").see(&[[200., 500.], [500., 500.]]), [Some(1), Some(2)]);
    assert_eq!(first.see(&[[200., 500.], [800., 500.]]), [Some(1), Some(2)]);
}

#[test]
fn a_millisecond_of_jitter_changes_no_id() {
    let crowd = |jitter_ms: f64| {
        let [mut world, mut clock] = [4, 5].map(fastrand::Rng::with_seed);
        let mut camera = Camera::new("");
        let mut feet =
            [(); 20].map(|()| [400.0 + 200.0 * world.f32(), 400.0 + 200.0 * world.f32()]);
        Vec::from_iter((0..200).map(|frame| {
            camera.next.pts_ms =
                f64::from(frame) * 1e3 / 30.0 + jitter_ms * (2.0 * clock.f64() - 1.0);
            feet = feet.map(|foot| foot.map(|value| value + 30.0 * (world.f32() - 0.5)));
            camera.see(&Vec::from_iter(feet.into_iter().filter(|_| world.f32() < 0.7)))
        }))
    };
    assert_eq!(crowd(0.0), crowd(1.0));
}

#[test]
fn on_any_walk_crossings_alternate_and_end_on_the_walker_s_side() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut place = || [400.0 + 200.0 * random.f32(), 300.0 + 400.0 * random.f32()];
        let path = [[700., 500.], place(), place(), place(), place(), place(), [300., 500.]];
        let mut camera = Camera::new(&format!("{DOOR}{TILL}"));
        camera.walk(&path);
        let directions = Vec::from_iter(camera.events.iter().filter_map(|event| event.direction));
        assert!(directions.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed}");
        let ([inward, outward], [entries, exits]) = (camera.totals("door"), camera.totals("till"));
        assert_eq!((inward, entries), (outward + 1, exits), "seed {seed}");
    }
}

#[test]
fn a_concave_zone_does_not_hold_its_notch() {
    let corners = [[0., 0.], [1., 0.], [1., 1.], [0.5, 0.5], [0., 1.]];
    let inside = |point| shapes::contains(&corners, point);
    assert_eq!(
        [[0.5, 0.25], [0.1, 0.5], [0.9, 0.8], [0.5, 0.8]].map(inside),
        [true, true, true, false]
    );
}

#[test]
fn bad_rules_are_refused_by_name() {
    let zone = |points| format!("[[zone]]\nname = 'till'\npoints = {points}");
    let cases = [
        (DOOR.replace("0.8", "0.2"), "line `door`: `from` and `to` are the same"),
        (DOOR.replace("0.8", "720"), "[0.5, 720.0] is outside the picture"),
        (DOOR.replace("0.8", "nan"), "outside the picture"),
        (DOOR.replace("0.5", "1"), "can count nothing: it lies on the picture's edge"),
        (format!("roi = [0, 0, 0.3, 1]\n{TILL}"), "zone `till` can count nothing: it is outside"),
        (DOOR.replace("door", " "), "needs a name"),
        (format!("{DOOR}source = 'cam'\n{}", TILL.replace("till", "door")), "zone `door`: another"),
        (format!("{DOOR}source = 'yard'"), "no source `yard`; the sources are: cam, other"),
        (format!("{DOOR}classes = ['persons']"), "no model has a class `persons`"),
        (format!("{DOOR}classes = [2]"), "no model has a class `2`"),
        (format!("{DOOR}directions = ['up', 'up']"), "two different names"),
        ("[[ignore]]\npoints = [[0, 0], [9, 0], [0, 1]]".into(), "[[ignore]] 1: [9.0, 0.0]"),
        ("merge = { vehicle = ['cars'] }".into(), "merge: no model has a class `cars`"),
        ("merge = { a = ['car'], b = [1] }".into(), "`car` is in both `a` and `b`"),
        (format!("merge = {{ a = ['car'] }}\n{DOOR}classes = [1]"), "so name `a` in `classes`"),
        (zone("[[0, 0], [1, 1]]"), "3 to 256 points, and has 2"),
        (zone("[[0, 0], [0.5, 0.5], [1, 1]]"), "no area"),
        (zone("[[0, 0], [1, 1], [1, 0], [0, 1]]"), "sides cross"),
    ];
    let labels = [Arc::from(["person", "car"].map(Arc::from))];
    let check =
        |rules: &str| check_rules(&toml::from_str(rules).unwrap(), &["cam", "other"], &labels);
    for (rules, expected) in cases {
        let error = check(&rules).unwrap_err();
        assert_eq!(error.kind(), crate::ErrorKind::Usage);
        assert!(error.to_string().contains(expected), "{error}");
    }
    check(&format!("{DOOR}source = 'cam'\nclasses = [1]\n{DOOR}source = 'other'")).unwrap();
}

#[test]
fn a_rule_for_classes_that_are_never_found_is_refused() {
    let check = |rules: String, found: &[(u32, &str)]| {
        let found = Vec::from_iter(found.iter().map(|&(class, label)| (class, label.into())));
        check_classes_found(&toml::from_str(&rules).unwrap(), &found).map_err(|it| it.to_string())
    };
    let both = [(0, "person"), (2, "car")];
    let alert = "[[alert]]\nname = 'a'\non = 'door'\nclasses = 2";
    assert!(check(DOOR.into(), &[]).unwrap_err().contains("needs a detector"));
    let cars = format!("{DOOR}classes = 'car'\n");
    assert!(check(cars.clone(), &both[..1]).unwrap_err().contains("`classes` leave out"));
    let people = format!("{DOOR}classes = 'person'\n{alert}");
    assert!(check(people, &both).unwrap_err().contains("alert `a` can never be raised"));
    check(format!("{cars}{alert}"), &both).unwrap();
    check(format!("merge = {{ van = ['car'] }}\n{DOOR}classes = 'van'"), &both).unwrap();
}
