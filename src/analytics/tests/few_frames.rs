//! Low frame rates, and frames that are skipped.

use super::*;

fn car(x: f32, y: f32) -> Detection {
    found("car", 2, 0.95, [x - 80.0, y - 80.0, x + 80.0, y])
}

#[test]
fn one_frame_on_each_side_counts_as_part_of_a_steady_move() {
    for places in [[900., 650., 400.], [600., 350., 100.]] {
        let mut camera = Camera::new(DOOR).at(2.5);
        places.into_iter().for_each(|x| drop(camera.show(vec![car(x, 500.)])));
        assert_eq!(camera.totals("door"), [1, 0], "{places:?}");
    }
}

#[test]
fn a_stray_box_counts_nothing_at_any_rate_or_point_of_a_track() {
    for fps in [1.0, 2.5, 5.0, 10.0, 15.0] {
        for reach in [2.0, 10.0, 20.0, 30.0, 60.0, 200.0] {
            for (frames, stray) in [(7, 0), (7, 3), (7, 6), (2, 1)] {
                let mut camera = Camera::new(DOOR).at(fps);
                for frame in 0..frames {
                    camera.see(&[[500.0 + if frame == stray { -reach } else { reach }, 500.0]]);
                }
                let case = format!("{fps} frames/s, {reach} pixels, frame {stray} of {frames}");
                assert_eq!(camera.wait(40).totals("door"), [0, 0], "{case}");
            }
        }
    }
}

#[test]
fn a_car_that_is_seen_only_twice_counts_where_others_have_gone_the_same_way() {
    let mut camera = Camera::new(DOOR).at(2.5);
    let mut pass = |places: &[f32]| {
        places.iter().for_each(|&x| drop(camera.show(vec![car(x, 500.)])));
        camera.wait(8).totals("door")
    };
    assert_eq!(pass(&[900., 560., 220.]), [1, 0]);
    assert_eq!(pass(&[620., 280.]), [2, 0]);
    assert_eq!(pass(&[280., 620.]), [2, 0]);
}

#[test]
fn a_nearing_car_keeps_its_id_until_it_has_left_the_picture() {
    let mut camera = Camera::new("").at(2.5);
    for distance in [45.0, 39.0, 33.0, 27.0, 21.0, 15.0, 9.0] {
        let bbox = [2.5, 4.0, 4.5, 5.5].map(|metres| 200.0 + 1500.0 * metres / distance);
        assert_eq!(camera.show(vec![found("car", 2, 0.95, bbox)])[0].track, Some(1), "{distance}");
    }
    let far = found("car", 2, 0.95, [280., 330., 350., 380.]);
    assert_eq!(camera.show(vec![far])[0].track, Some(2));
}

#[test]
fn someone_who_stands_still_stays_in_the_zone_however_seldom_anyone_looks() {
    for (seed, step_ms) in [(1, 2100.0), (2, 5000.0), (3, 10_000.0), (4, 120_000.0)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut camera = Camera::new(TILL);
        camera.walk(&[[300., 600.], [500., 600.]]).step_ms = step_ms;
        for frame in 0..30 {
            let foot = [500.0, 600.0].map(|value| value + 6.0 * (random.f32() - 0.5));
            let feet = if frame % 10 == 5 { vec![] } else { vec![foot] };
            assert!(camera.see(&feet).iter().all(|id| *id == Some(1)), "{step_ms}: {frame}");
        }
        assert_eq!(camera.totals("till"), [1, 0]);
        camera.step_ms = 40.0;
        camera.walk(&[[500., 600.], [700., 600.]]);
        assert_eq!(Vec::from_iter(camera.events.iter().map(|event| event.track)), [1, 1]);
    }
}

#[test]
fn a_doubtful_detection_is_confirmed_by_the_next_keyframe() {
    let mut camera = Camera::new("").at(0.2);
    let mut look = || camera.show(vec![Detection { score: 0.5, ..car(300., 500.) }])[0].track;
    assert_eq!([look(), look(), look()], [None, Some(1), Some(1)]);
}

#[test]
fn skipped_frames_carry_boxes_along_and_change_nothing() {
    let [mut plain, mut filled] = [(); 2].map(|()| Camera::new(&format!("{DOOR}{TILL}")).at(5.0));
    for frame in 0..14 {
        let x = 800.0 - 40.0 * frame as f32;
        let whole = Detection { keypoints: vec![[x, 450.0, 0.5]], ..car(x, 500.) };
        let plate = found("plate", 0, 0.95, [x - 20.0, 470.0, x + 20.0, 480.0]);
        let both = vec![whole, Detection { parent: Some(0), ..plate }];
        let seen = plain.show(both.clone());
        assert_eq!((seen[0].track, seen[1].track), (Some(1), None));
        assert_eq!(filled.show(both), seen);

        let pts_ms = filled.next.pts_ms - 100.0;
        let mut skipped = FrameReport { inferred: Some(false), pts_ms, ..filled.next.clone() };
        filled.scene.update(&mut skipped);
        let [whole, plate] = &skipped.detections[..] else { panic!("{skipped:?}") };
        assert_eq!((whole.track, plate.parent, skipped.events.len()), (Some(1), Some(0), 0));
        let centres = [whole.bbox[0] + 80.0, whole.keypoints[0][0], plate.bbox[0] + 20.0];
        assert!(frame < 3 || centres.iter().all(|at| (at - (x - 20.0)).abs() < 3.0), "{centres:?}");
    }
    assert_eq!((plain.events.len(), &plain.events), (3, &filled.events));
}
