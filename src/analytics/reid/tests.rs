use std::collections::{BTreeSet, HashMap};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::chooser::MAX_VIEWS;
use super::identifier::MAX_AWAY;
use super::*;
use crate::analytics::AnalysisPlan;
use crate::analytics::scene::Scene;
use crate::base::report::{Detection, Event, EventKind, FrameReport};

/// A track, who is really on it, and where they stand.
type Figure = (u64, usize, f32);

/// The look of one of 31 objects, any two of which have the cosine `likeness`.
fn look(who: usize, likeness: f32) -> Vec<f32> {
    let mut vector = vec![0.0; 32];
    (vector[31], vector[who % 31]) = (likeness.sqrt(), (1.0 - likeness).sqrt());
    vector
}

/// A camera of 4000x1000 at 10 frames/s, whose tracker does as it is told.
struct Camera {
    chooser: Chooser,
    identifier: Identifier,
    next: FrameReport,
    label: &'static str,
    likeness: f32,
    views: usize,
}

impl Camera {
    fn new(label: &'static str, likeness: f32) -> Self {
        let next = FrameReport { width: 4000, height: 1000, ..FrameReport::default() };
        let (chooser, identifier) = (Chooser::default(), Identifier::new(super::DEFAULT_SECONDS));
        Self { chooser, identifier, next, label, likeness, views: 0 }
    }

    fn object(&self, x: f32) -> Detection {
        let (label, bbox) = (self.label.into(), [x, 400.0, x + 80.0, 600.0]);
        Detection { label, score: 0.9, bbox, ..Detection::default() }
    }

    fn frame(&mut self, figures: &[Figure]) -> FrameReport {
        let found = |&(track, _, x): &Figure| Detection { track: Some(track), ..self.object(x) };
        let detections = figures.iter().map(found).collect();
        let mut report = FrameReport { detections, ..self.next.clone() };
        for index in self.chooser.choose(&report) {
            report.detections[index].embedding = look(figures[index].1, self.likeness);
            self.views += 1;
        }
        self.identifier.identify(&mut report);
        self.next.pts_ms += 100.0;
        self.next.events.clear();
        report
    }

    /// The figures' ids after some seconds, or 0 for none.
    fn see(&mut self, seconds: f32, figures: &[Figure]) -> Vec<u64> {
        let last = (0..(seconds * 10.0).round() as u32).map(|_| self.frame(figures));
        let last = last.reduce(|_, next| next).unwrap();
        last.detections.iter().map(|found| found.track.unwrap_or(0)).collect()
    }
}

const THREE: [Figure; 3] = [(1, 0, 500.0), (2, 1, 1000.0), (3, 2, 1500.0)];
/// The first two of those in each other's places, and a stranger in the third's.
const LATER: [Figure; 3] = [(4, 1, 500.0), (5, 0, 1000.0), (6, 3, 1500.0)];

fn ids_after(away: f32, mut camera: Camera) -> Vec<u64> {
    assert_eq!(camera.see(3.0, &THREE), [1, 2, 3]);
    camera.see(away, &[]);
    camera.see(1.0, &LATER)
}

#[test]
fn people_are_known_again_until_reid_seconds_have_passed() {
    assert_eq!(ids_after(29.0, Camera::new("person", 0.4)), [2, 1, 4]);
    assert_eq!(ids_after(31.0, Camera::new("person", 0.4)), [4, 5, 6]);
}

#[test]
fn the_threshold_follows_the_scene() {
    for likeness in [0.0, 0.4, 0.8] {
        assert_eq!(ids_after(5.0, Camera::new("person", likeness)), [2, 1, 4], "{likeness}");
    }
}

#[test]
fn doubles_are_not_merged_even_in_the_same_place() {
    let row = |first| Vec::from_iter((0..8).map(|n| (first + n as u64, n, 100. + 300. * n as f32)));
    for (label, likeness, first) in [("person", 0.99, 9), ("car", 0.9, 9), ("car", 0.4, 1)] {
        let mut camera = Camera::new(label, likeness);
        camera.see(3.0, &row(1));
        camera.see(3.0, &[]);
        assert_eq!(
            camera.see(1.0, &row(9)),
            Vec::from_iter(first..first + 8),
            "{label} {likeness}"
        );
    }
}

#[test]
fn with_nobody_to_compare_only_a_person_is_known_again() {
    for (first, then, expected) in
        [("person", "person", 1), ("car", "car", 2), ("dog", "person", 2)]
    {
        let mut camera = Camera::new(first, 0.4);
        camera.see(3.0, &[(1, 0, 500.0)]);
        camera.see(3.0, &[]);
        camera.label = then;
        assert_eq!(camera.see(1.0, &[(2, 0, 500.0)]), [expected], "{first}, {then}");
    }
}

#[test]
fn a_track_is_remembered_by_the_label_that_it_came_to_have() {
    let mut camera = Camera::new("handbag", 0.4);
    camera.see(3.0, &[(1, 5, 500.0)]);
    camera.label = "person";
    (0..5).for_each(|step| drop(camera.see(1.0, &[(1, 0, 550.0 + 50.0 * step as f32)])));
    camera.see(3.0, &[]);
    assert_eq!(camera.see(1.0, &[(2, 0, 800.0)]), [1]);
}

#[test]
fn a_swap_is_undone_and_a_zone_is_left_with_the_id_that_entered() {
    let mut camera = Camera::new("person", 0.4);
    let event = |kind| Event::new(kind, "till".into(), 1, "person".into());
    camera.next.events = vec![event(EventKind::Enter)];
    camera.see(3.0, &THREE);
    camera.see(0.5, &[(1, 0, 700.0), (2, 1, 720.0)]);
    let swapped = [(1, 1, 600.0), (2, 0, 820.0)];
    assert_eq!(camera.see(0.8, &swapped), [2, 1]);
    camera.next.events = [EventKind::Cross, EventKind::Alert, EventKind::Exit].map(event).into();
    assert_eq!(Vec::from_iter(camera.frame(&swapped).events.iter().map(|it| it.track)), [2, 2, 1]);
}

#[test]
fn a_track_loses_its_id_to_a_new_look_only_after_a_gap() {
    for (in_view, expected) in [(&THREE[..], 1), (&THREE[1..], 4)] {
        let mut camera = Camera::new("person", 0.4);
        camera.see(3.0, &THREE);
        camera.see(1.0, in_view);
        camera.see(0.5, &[(1, 7, 550.0)]);
        assert_eq!(camera.see(1.0, &[(1, 7, 600.0)]), [expected]);
    }
}

#[test]
fn over_a_reconnection_the_wall_clock_counts() {
    let at = |time: &str| Some(format!("2026-01-01T10:{time}Z"));
    for (back, expected) in [(at("00:10"), [2, 1, 4]), (at("01:00"), [4, 5, 6]), (None, [4, 5, 6])]
    {
        let mut camera = Camera::new("person", 0.4);
        camera.next.time = at("00:00");
        camera.see(3.0, &THREE);
        camera.next.lost = true;
        camera.frame(&[]);
        camera.next = FrameReport { lost: false, epoch: 1, pts_ms: 0.0, time: back, ..camera.next };
        assert_eq!(camera.see(1.0, &LATER), expected);
    }
}

#[test]
fn a_crowd_takes_turns_and_those_who_stay_put_are_seldom_embedded() {
    let mut camera = Camera::new("person", 0.4);
    let crowd = Vec::from_iter((0..40).map(|n| (n + 1, n as usize, 100.0 + 90.0 * n as f32)));
    let mut embedded = BTreeSet::new();
    for _ in 0..3 {
        let report = camera.frame(&crowd);
        embedded.extend(report.tracked().filter(|it| !it.2.embedding.is_empty()).map(|it| it.0));
    }
    assert_eq!((embedded.len(), camera.views), (40, 3 * MAX_VIEWS));
    camera.see(3.0, &crowd);
    camera.views = 0;
    camera.see(8.0, &crowd);
    assert!((40..=80).contains(&camera.views), "{}", camera.views);
}

#[test]
fn memory_is_bounded() {
    let mut camera = Camera::new("car", 1.0);
    camera.identifier = Identifier::new(1e9);
    for track in 1..=700 {
        camera.next.pts_ms += 900.0;
        camera.frame(&[(track, 0, 500.0)]);
    }
    assert_eq!(camera.identifier.gallery.len(), MAX_AWAY + 1);
    assert_eq!(camera.identifier.followers.len(), 60);
}

/// What happens for a few frames: their number, who is in view, their pace, and a mishap.
fn stretches() -> impl Strategy<Value = Vec<(u8, u8, [i8; 6], u8)>> {
    prop::collection::vec((1..25u8, any::<u8>(), prop::array::uniform6(-12..12i8), 0..12u8), 1..16)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn ids_stay_consistent_whatever_happens(stretches in stretches(), likeness in 0.0..1f32) {
        let zone = "[[zone]]\nname = 'left'\npoints = [[0, 0], [0.2, 0], [0.2, 1], [0, 1]]";
        let mut scene = Scene::new(&AnalysisPlan::parse(zone, "cam"));
        let mut camera = Camera::new("person", likeness);
        let mut places: [f32; 6] = std::array::from_fn(|who| 550.0 + 80.0 * who as f32);
        let (mut highest, mut entries) = (0, HashMap::new());
        let frames = stretches.iter().flat_map(|it| (0..it.0).map(move |frame| (frame, it)));
        for (frame, &(_, in_view, paces, mishap)) in frames {
            let lost = mishap == 0 && frame == 0;
            places = std::array::from_fn(|who| places[who] + f32::from(paces[who]));
            let present = Vec::from_iter((0..6).filter(|who| !lost && in_view >> who & 1 == 1));
            camera.next.pts_ms += if mishap == 1 { 0.0 } else { 100.0 };
            camera.next.epoch += u32::from(mishap == 2 && frame == 0);
            let mut report = FrameReport {
                lost,
                inferred: (mishap == 3 && frame % 3 > 0).then_some(false),
                detections: present.iter().map(|&who| camera.object(places[who])).collect(),
                ..camera.next.clone()
            };
            scene.update(&mut report);
            for index in camera.chooser.choose(&report) {
                prop_assert!(report.is_inferred());
                report.detections[index].embedding = match mishap {
                    4 => vec![f32::NAN; 32],
                    5 => vec![1.0],
                    6 => look(present[index] + 1, likeness),
                    _ => look(present[index], likeness),
                };
            }
            let before = report.clone();
            camera.identifier.identify(&mut report);
            let mut ids = BTreeSet::new();
            for (index, id, _) in report.tracked() {
                prop_assert!(before.detections[index].track.is_some() && ids.insert(id));
                prop_assert!(id <= highest + 1);
                highest = highest.max(id);
            }
            prop_assert_eq!(before.events.len(), report.events.len());
            for (old, new) in before.events.iter().zip(&report.events) {
                if old.kind == EventKind::Exit {
                    prop_assert_eq!(entries.remove(&old.track), Some(new.track));
                } else {
                    prop_assert!(ids.contains(&new.track));
                    entries.insert(old.track, new.track);
                }
            }
        }
    }
}
