use super::*;

const FRAME: f32 = 1.0 / 30.0;

/// A sure detection of an upright object with its top left corner at `x`, `y`.
fn person(x: f32, y: f32) -> Observation {
    Observation { bbox: [x, y, x + 0.04, y + 0.1], score: 0.8, model: 0, class: 0, weak: false }
}

/// Each observation's id.
fn ids(tracker: &mut Tracker<()>, elapsed: f32, observations: &[Observation]) -> Vec<Option<u64>> {
    tracker.update(elapsed, observations);
    let mut ids = vec![None; observations.len()];
    for track in tracker.tracks() {
        if let Some(index) = track.observation {
            ids[index] = track.id;
        }
    }
    ids
}

/// A tracker that has seen `observations` stand still for a second.
fn watching(observations: &[Observation]) -> Tracker<()> {
    let mut tracker = Tracker::default();
    for _ in 0..30 {
        tracker.update(FRAME, observations);
    }
    tracker
}

#[test]
fn a_doubtful_detection_gets_an_id_only_when_seen_again() {
    let mut tracker = Tracker::default();
    assert_eq!(ids(&mut tracker, FRAME, &[person(0.5, 0.5)]), [None]);
    assert_eq!(ids(&mut tracker, FRAME, &[person(0.5, 0.5)]), [Some(1)]);
}

#[test]
fn weak_detections_hold_a_track_but_confirm_none() {
    let weak = [0.2, 0.8].map(|x| Observation { score: 0.15, weak: true, ..person(x, 0.5) });
    let mut tracker = watching(&[person(0.2, 0.5)]);
    for _ in 0..200 {
        assert_eq!(ids(&mut tracker, FRAME, &weak), [Some(1), None]);
    }
}

#[test]
fn two_who_pass_each_other_keep_their_ids_however_frames_are_dropped() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut tracker, mut time) = (Tracker::default(), 0.0);
        for frame in 0..30 {
            let elapsed = FRAME * f32::from(random.u8(1..=6));
            time += elapsed;
            let both = [person(0.3 + 0.1 * time, 0.5), person(0.6 - 0.1 * time, 0.51)];
            let found = ids(&mut tracker, elapsed, &both);
            assert!(frame == 0 || found == [Some(1), Some(2)], "seed {seed}, frame {frame}");
        }
    }
}

#[test]
fn an_object_is_known_again_after_a_second_out_of_sight_but_not_after_four() {
    for (hidden, id) in [(30, 1), (120, 2)] {
        let mut tracker = Tracker::default();
        let mut last = Vec::new();
        for frame in 0..hidden + 35 {
            let walker = [person(0.003 * frame as f32, 0.5)];
            let is_hidden = (30..30 + hidden).contains(&frame);
            last = ids(&mut tracker, FRAME, if is_hidden { &[] } else { &walker });
        }
        assert_eq!(last, [Some(id)]);
    }
}

#[test]
fn a_jolt_of_the_camera_by_more_than_a_box_keeps_every_id() {
    let places = [(0.2, 0.3), (0.26, 0.3), (0.5, 0.6), (0.7, 0.2), (0.9, 0.7)];
    let mut tracker = watching(&places.map(|(x, y)| person(x, y)));
    let jolted = places.map(|(x, y)| person(x + 0.06, y - 0.01));
    assert_eq!(ids(&mut tracker, FRAME, &jolted), [1, 2, 3, 4, 5].map(Some));
}

#[test]
fn a_car_that_moves_its_own_length_each_frame_is_one_track() {
    let mut tracker = Tracker::default();
    for frame in 0..9 {
        let y = 0.1 * frame as f32;
        let found = ids(&mut tracker, 0.14, &[person(0.5, y), person(0.1, 0.5), person(0.9, 0.5)]);
        assert!(frame == 0 || found[0] == Some(1), "frame {frame}");
    }
}

#[test]
fn an_object_reported_as_two_classes_is_one_track_of_the_usual_class() {
    let car = person(0.5, 0.5);
    let truck = Observation { class: 7, ..car };
    let mut tracker = watching(&[car, truck]);
    assert_eq!(ids(&mut tracker, FRAME, &[truck]), [Some(1)]);
    assert_eq!(Vec::from_iter(tracker.tracks().iter().map(|track| track.class)), [0]);
}

#[test]
fn two_models_classes_have_tracks_of_their_own() {
    let both = [0, 1].map(|model| Observation { model, class: model as u32, ..person(0.5, 0.5) });
    assert_eq!(ids(&mut watching(&both), FRAME, &both[1..]), [Some(2)]);
}

#[test]
fn absurd_boxes_and_steps_leave_a_good_track_possible() {
    let values = [f32::NAN, f32::INFINITY, f32::MAX, -1e30, -1.0, 0.0, 1e-30, 0.5, 1.0, 1e15];
    let mut random = fastrand::Rng::with_seed(2);
    let mut value = || random.choice(values).unwrap();
    let mut tracker = Tracker::default();
    for _ in 0..2000 {
        let elapsed = if value() == 1e15 { value() } else { FRAME };
        let mut any = || Observation { bbox: [(); 4].map(|()| value()), ..person(0.0, 0.0) };
        tracker.update(elapsed, &[any(), any(), any(), person(0.2, 0.2)]);
    }
    let found = Vec::from_iter((0..2000).map(|_| ids(&mut tracker, FRAME, &[person(0.7, 0.7)])));
    assert!(found[1][0].is_some() && found[1..].iter().all(|ids| *ids == found[1]));
    assert_eq!(tracker.tracks().len(), 1);
}

#[test]
fn thousands_of_tracks_take_no_more_room_than_a_few() {
    let mut tracker = Tracker::<()>::default();
    for frame in 0..5_000 {
        let pair = [0.1, 0.6].map(|x| Observation { score: 1.0, ..person(x, frame as f32 % 2.0) });
        tracker.update(
            2.5,
            &pair.map(|one| Observation { model: frame % 7, class: frame as u32 % 7, ..one }),
        );
        assert!(tracker.tracks.capacity() <= 16);
    }
    assert_eq!(tracker.last_id, 10_000);
}

#[test]
fn the_grid_gives_the_tracks_that_looking_at_every_pair_gives() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (width, size) = (0.1 + 2.0 * random.f32(), 0.01 + 0.1 * random.f32());
        let mut objects = vec![[0.0; 4]; random.usize(20..120)];
        let [mut quick, mut plain] = [(); 2].map(|()| Tracker::<()>::default());
        for frame in 0..20 {
            let (elapsed, jolt) = (FRAME * f32::from(random.u8(1..5)), random.f32().powi(8) / 9.0);
            let mut observations = Vec::new();
            for [x, y, across, down] in &mut objects {
                if frame == 0 || random.u8(..20) == 0 {
                    [*x, *y, *across, *down] =
                        [width, 1.0, size, size].map(|most| most * random.f32());
                }
                (*x, *y) = (*x + *across * elapsed + jolt, *y - *down * elapsed);
                // Missed, seen or seen twice; a `det.txt` may have scores over 1.
                for _ in 0..random.choice([0, 1, 1, 1, 1, 2]).unwrap() {
                    let bbox = [*x, *y, *x + size, *y + 2.0 * size]
                        .map(|edge| edge + size * random.f32().powi(4) / 2.0);
                    let score = random.f32() * if seed % 3 == 0 { 5.0 } else { 1.0 };
                    let (model, class) = (random.usize(..9) / 8, random.u32(..9) / 8);
                    observations.push(Observation { bbox, score, model, class, weak: score < 0.2 });
                }
            }
            quick.update_in_cells(elapsed, &observations, 5_000);
            plain.update_in_cells(elapsed, &observations, 1);
            let state = |tracker: &Tracker<()>| {
                Vec::from_iter(tracker.tracks.iter().map(|t| (t.id, t.observation, t.bbox())))
            };
            assert_eq!(state(&quick), state(&plain), "seed {seed}, frame {frame}");
        }
        assert!(quick.last_id > 10);
    }
}

#[test]
fn a_crowd_of_more_than_can_vote_keeps_its_ids_through_a_jolt() {
    let mut random = fastrand::Rng::with_seed(3);
    let places = Vec::from_iter((0..2 * MAX_VOTERS).map(|n| {
        let (column, row) = ((n % 40) as f32, (n / 40) as f32);
        ((column + random.f32() / 2.0) * 0.15, (row + random.f32() / 2.0) * 0.25)
    }));
    let crowd = |by: f32| Vec::from_iter(places.iter().map(|(x, y)| person(x + by, *y)));
    let mut tracker = watching(&crowd(0.0));
    let found = ids(&mut tracker, FRAME, &crowd(0.05));
    assert!(found.into_iter().eq((1..=places.len() as u64).map(Some)));
}

#[test]
fn a_box_that_trembles_in_one_place_for_an_hour_keeps_sound_variances() {
    let (mut random, picture) = (fastrand::Rng::with_seed(4), [0.0, 0.0, 2.0, 1.0]);
    let mut seen = || {
        let bbox = person(0.5, 0.5).bbox.map(|edge| edge + 0.012 * random.f32());
        Measurement::new(bbox, 0.3 + 0.7 * random.f32(), picture).unwrap()
    };
    let mut motion = motion::Motion::new(&seen());
    for frame in 0..36_000 {
        motion.predict(0.1);
        let variances = motion.forecast([0.0; 2], picture).centre_variances;
        assert!(variances.iter().all(|it| (1e-7..1e-3).contains(it)), "{frame}: {variances:?}");
        motion.correct(&seen());
    }
}
