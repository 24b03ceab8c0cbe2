use super::*;
use crate::analytics::object::PathPoint;
use crate::base::report::Direction::{In, Out};
use crate::config::{Anchor, Config};

const DOOR: &str = "[[line]]\nname = 'door'\nfrom = [0.5, 1]\nto = [0.5, 0.2]\n";
const MAT: &str =
    "[[zone]]\nname = 'mat'\npoints = [[0.4, 0.4], [0.6, 0.4], [0.6, 0.9], [0.4, 0.9]]\n";

/// A box of 0.1 by 0.2, whose foot is at each time and place.
fn object(step_ms: u32, feet: impl IntoIterator<Item = (i64, f32, f32)>) -> Object {
    let point = |(time_ms, x, y): (i64, f32, f32)| PathPoint {
        time_ms,
        bbox: [x - 0.05, y - 0.2, x + 0.05, y],
        ..PathPoint::default()
    };
    let (path, certainty) = (feet.into_iter().map(point).collect(), Certainty::Proven);
    Object { label: "car".into(), path, step_ms, certainty, detections: 100, ..Object::default() }
}

/// Under a config with this text, for video from 0 to 100 s.
fn hindsight(toml: &str) -> Hindsight {
    let mut watched = Spans::default();
    watched.add(0..100_000);
    Hindsight::new(Rules::from(toml::from_str::<Config>(toml).unwrap()).on("a"), watched)
}

fn deeds(toml: &str, objects: impl Into<Vec<Object>>) -> Vec<(Deed, i64, i64)> {
    let hindsight = hindsight(toml);
    let meetings = hindsight.journeys(objects.into()).flat_map(|it| hindsight.meetings(&it));
    meetings.map(|it| (it.deed, it.from_ms, it.to_ms)).collect()
}

#[test]
fn a_crossing_has_the_time_of_the_line_itself_and_must_pass_between_its_ends() {
    let there_and_back = |y| [object(100, [(1000, 0.2, y), (4000, 0.8, y), (10_000, 0.2, y)])];
    let found = deeds(DOOR, there_and_back(0.6));
    let [(Deed::Cross(In), there, _), (Deed::Cross(Out), back, _)] = found[..] else {
        panic!("{found:?}")
    };
    assert!((there - 2500).abs() < 60 && (back - 7000).abs() < 120, "{found:?}");
    assert_eq!(deeds(&DOOR.replace("0.2]", "0.7]"), there_and_back(0.6)), []);
}

#[test]
fn trembling_and_stray_boxes_make_no_crossing_and_no_visit() {
    let mut random = fastrand::Rng::with_seed(1);
    for (x, stray) in [(0.5, 0.0), (0.45, 0.1), (0.4, 0.0), (0.36, 0.1)] {
        let feet = (0..500).map(|frame| {
            let stray = if frame % 50 == 0 || frame == 499 { stray } else { 0.0 };
            (1000 + 40 * frame, x + stray + 0.014 * (random.f32() - 0.5), 0.6)
        });
        assert_eq!(deeds(if x > 0.42 { DOOR } else { MAT }, [object(40, feet)]), [], "{x}");
    }
}

#[test]
fn a_small_step_over_a_boundary_counts_only_if_it_is_not_taken_back() {
    let walk = |xs: &[f32]| [object(1000, (0..).zip(xs).map(|(n, &x)| (1000 + 1000 * n, x, 0.6)))];
    assert_eq!(deeds(DOOR, walk(&[0.3, 0.512, 0.3])).len(), 0);
    assert_eq!(deeds(DOOR, walk(&[0.3, 0.52, 0.3])).len(), 2);
    assert_eq!(deeds(DOOR, walk(&[0.3, 0.512, 0.512])).len(), 1);
    assert_eq!(deeds(MAT, walk(&[0.5, 0.612, 0.5, 0.5])).len(), 1);
    assert_eq!(deeds(MAT, walk(&[0.5, 0.62, 0.5, 0.5])).len(), 2);
}

#[test]
fn a_path_goes_on_for_a_frame_at_each_end_but_not_beyond_the_video() {
    let walk = |start, x: f32| [object(400, [(start, x, 0.6), (start + 800, x + 0.3, 0.6)])];
    assert_eq!(deeds(DOOR, walk(5000, 0.55)), [(Deed::Cross(In), 5000, 5000)]);
    assert_eq!(deeds(DOOR, walk(5000, 0.15)), [(Deed::Cross(In), 5800, 5800)]);
    assert_eq!(deeds(DOOR, walk(5000, 0.66)), []);
    assert_eq!(deeds(DOOR, walk(0, 0.55)), []);
    assert_eq!(deeds(DOOR, walk(99_199, 0.15)), []);
}

#[test]
fn what_was_seen_once_moves_as_others_do_there() {
    let other = |start| object(400, [(start, 0.1, 0.6), (start + 800, 0.9, 0.6)]);
    let glimpse = || object(400, [(50_000, 0.6, 0.6)]);
    assert_eq!(deeds(DOOR, [glimpse()]), []);
    assert_eq!(
        deeds(DOOR, [other(1000), other(9000), glimpse()])[2..],
        [(Deed::Cross(In), 50_000, 50_000)]
    );
}

#[test]
fn fragments_are_joined_only_if_one_leads_to_the_other() {
    let before = || object(100, [(1000, 0.2, 0.6), (3000, 0.4, 0.6)]);
    let after = |start, y| object(100, [(start, 0.55, y), (start + 2000, 0.75, y)]);
    assert_eq!(deeds(DOOR, [before(), after(4500, 0.6)]), [(Deed::Cross(In), 4000, 4000)]);
    assert_eq!(deeds(DOOR, [before(), after(4500, 0.9)]), []);
    assert_eq!(deeds(DOOR, [before(), after(3100, 0.6)]), []);
    let photo = |time_ms| object(0, [(time_ms, 0.5, 0.6)]);
    assert_eq!(hindsight("").journeys(vec![photo(1000), photo(1010)]).count(), 2);
    let truck = || Object { label: "truck".into(), ..after(4500, 0.6) };
    assert_eq!(deeds(DOOR, [before(), truck()]), []);
    assert_eq!(
        deeds(&format!("merge = {{ vehicle = ['car', 'truck'] }}\n{DOOR}"), [before(), truck()])
            .len(),
        1
    );
}

#[test]
fn a_visit_needs_no_point_inside_and_ends_with_the_path() {
    let through = || [object(1000, [(1000, 0.1, 0.6), (9000, 0.9, 0.6)])];
    assert_eq!(deeds(MAT, through()), [(Deed::Pass, 4000, 6000)]);
    assert_eq!(deeds(&MAT.replace("[0.6,", "[0.405,"), through()), [(Deed::Pass, 4000, 4050)]);
    let stopping = object(1000, [(1000, 0.1, 0.6), (5000, 0.5, 0.6), (20_000, 0.5, 0.6)]);
    assert_eq!(deeds(MAT, [stopping]), [(Deed::Remain, 4000, 20_000)]);
    let standing =
        |certainty| [Object { certainty, ..object(100, [(1000, 0.5, 0.6), (3000, 0.5, 0.6)]) }];
    assert_eq!(deeds(MAT, standing(Certainty::Proven)), [(Deed::Remain, 1000, 3000)]);
    assert_eq!(deeds(MAT, standing(Certainty::MayCross)), []);
    assert_eq!(
        deeds(
            &format!("{MAT}{}", MAT.replace("zone]]\nname = 'mat'", "ignore]]")),
            standing(Certainty::Proven)
        ),
        []
    );
}

#[test]
fn nothing_is_counted_in_an_area_that_is_ignored() {
    let ignore = MAT.replace("zone]]\nname = 'mat'", "ignore]]");
    let rules = format!("{DOOR}{}{ignore}", DOOR.replace("door", "gate").replace("0.5", "0.8"));
    let walk = || [object(1000, [(1000, 0.1, 0.6), (17_000, 0.9, 0.6)])];
    assert_eq!(deeds(&rules, walk()), [(Deed::Cross(In), 15_000, 15_000)]);
    assert_eq!(deeds(&format!("{rules}classes = ['bus']"), walk()).len(), 2);
}

#[test]
fn who_is_still_in_a_zone_has_not_left_it() {
    let hindsight = hindsight(MAT);
    for (last_ms, is_open, events) in [(3000, false, 2), (3000, true, 1), (99_950, false, 1)] {
        let object = Object { is_open, ..object(100, [(1000, 0.5, 0.6), (last_ms, 0.5, 0.6)]) };
        let journey = hindsight.journeys(vec![object]).next().unwrap();
        let outcome = hindsight.outcome(&journey, false);
        assert_eq!(outcome.events(&outcome.meetings[0]).count(), events);
    }
}

#[test]
fn on_any_walk_directions_alternate_and_visits_follow_each_other() {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(2), 0);
    let line = DOOR.replace("0.2]", "0]");
    for _ in 0..300 {
        let feet =
            (0..random.i64(1..12)).map(|frame| (1000 + 300 * frame, random.f32(), random.f32()));
        let walk = [object(300, Vec::from_iter(feet))];
        let (crossings, visits) = (deeds(&line, walk.clone()), deeds(MAT, walk));
        assert!(crossings.windows(2).all(|pair| pair[0].0 != pair[1].0), "{crossings:?}");
        let times = visits.iter().flat_map(|&(_, from_ms, to_ms)| [from_ms, to_ms]);
        assert!(times.is_sorted(), "{visits:?}");
        seen += crossings.len().min(visits.len());
    }
    assert!(seen > 100);
}

#[test]
fn a_speed_comes_from_both_sides_of_a_time_and_not_from_cut_boxes() {
    let ground = "[[ground]]\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]\nmetres = [[0, 0], [20, 0], [20, 20], [0, 20]]";
    let hindsight = hindsight(ground);
    let mut car =
        object(400, [(1000, 0.2, 0.6), (1400, 0.5, 0.6), (1800, 0.8, 0.6), (2200, 0.9, 0.6)]);
    car.path[3].is_cut = true;
    let journey = hindsight.journeys(vec![car]).next().unwrap();
    assert_eq!(
        [1000, 2200, 9000].map(|ms| hindsight.speed_kmh(&journey, ms)),
        [Some(54.0), Some(54.0), None]
    );
}

#[test]
fn an_object_does_nothing_at_a_line_or_zone_that_it_never_nears() {
    let (mut random, mut counts) = (fastrand::Rng::with_seed(1), [0; 2]);
    for turn in 0..3000 {
        let mut near = |[x, y]: [f32; 2]| [x, y].map(|it| it + 0.4 * (random.f32() - 0.5));
        let (start, corner) = (near([0.5; 2]), near([0.5; 2]));
        let feet = (0..5).map(|step| (step, near(start))).map(|(step, [x, y])| (500 * step, x, y));
        let (object, anchor) = (object(500, feet), [Anchor::Bottom, Anchor::Center][turn % 2]);
        let (points, mut has_met) = ([(); 3].map(|()| near(corner).map(f64::from)), [false; 2]);
        walk::crossings(&object, [points[0], points[1]], anchor, |_, _| has_met[0] = true);
        walk::visits(&object, &points, anchor, |_, _, _| has_met[1] = true);
        for (points, has_met) in [&points[..2], &points].into_iter().zip(has_met) {
            let nears = Reach::of(&object).nears(points, anchor);
            assert!(nears || !has_met, "{object:?} at {points:?}");
            counts = [counts[0] + u32::from(has_met), counts[1] + u32::from(!nears)];
        }
    }
    assert!(counts.iter().all(|&count| count > 500), "{counts:?}");
}
