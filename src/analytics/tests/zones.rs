//! A zone's number, and visits that are over in a frame or two.

use super::*;

const ALL: &str = "[[zone]]\nname = 'all'\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]\n";
/// 30 pixels wide.
const BAND: &str = "[[zone]]\nname = 'band'\npoints = [[0.5, 0], [0.53, 0], [0.53, 1], [0.5, 1]]\n";

#[test]
fn whoever_has_gone_is_not_inside_while_the_track_is_waited_for() {
    let mut camera = Camera::new(ALL);
    assert_eq!(camera.walk(&[[300., 500.], [600., 500.]]).inside("all"), 1);
    assert_eq!(camera.wait(2).inside("all"), 1);
    assert_eq!((camera.wait(12).inside("all"), camera.totals("all")), (0, [1, 0]));

    assert_eq!(camera.walk(&[[700., 800.], [1030., 800.]]).inside("all"), 1);
    assert_eq!(camera.wait(1).inside("all"), 0);
}

#[test]
fn a_doubtful_box_on_a_part_of_someone_is_nobody() {
    let mut camera = Camera::new(&format!("{ALL}{DOOR}"));
    for x in (300..700).step_by(5).map(|x| x as f32) {
        let whole = found("person", 0, 0.9, [x - 40., 300., x + 40., 500.]);
        let upper = found("person", 0, 0.45, [x - 35., 300., x + 35., 390.]);
        camera.show(vec![whole, upper, found("person", 0, 0.45, [x, 700., x + 30., 780.])]);
    }
    assert_eq!((camera.inside("all"), camera.totals("door")), (2, [0, 2]));
}

#[test]
fn whatever_crosses_a_thin_zone_enters_and_leaves_it_once() {
    let mut random = fastrand::Rng::with_seed(1);
    for fps in [2.5, 5.0, 10.0, 30.0] {
        for step in [4.0, 15.0, 40.0, 70.0, 110.0_f32].map(|it| it.min(2000.0 / fps as f32)) {
            for way in [-1.0, 1.0] {
                let mut camera = Camera::new(BAND).at(fps);
                let start = 515.0 - way * (300.0 + step * random.f32());
                for frame in 0..(700.0 / step) as u32 {
                    let x = start + way * step * frame as f32;
                    camera.show(vec![found("car", 2, 0.8, [x - 80., 400., x + 80., 500.])]);
                }
                let case = format!("{fps} frames/s, {step} pixels");
                assert_eq!((camera.totals("band"), camera.inside("band")), ([1, 1], 0), "{case}");
                let frames = camera.events[1].dwell_ms.unwrap() / camera.step_ms;
                assert!((frames - 30.0 / f64::from(step)).abs() <= 1.0, "{case}: {frames}");
            }
        }
    }
}

#[test]
fn a_fast_car_that_is_first_seen_in_a_zone_enters_and_leaves_it() {
    for (fps, score) in [(2.5, 0.95), (10.0, 0.95), (10.0, 0.5), (30.0, 0.7)] {
        let mut camera = Camera::new(TILL).at(fps);
        for x in (0..7).map(|frame| 570.0 + 55.0 * frame as f32) {
            camera.show(vec![found("car", 2, score, [x - 80., 500., x + 80., 600.])]);
        }
        assert_eq!(camera.totals("till"), [1, 1], "{fps} frames/s, score {score}");
    }
}

#[test]
fn a_stray_box_in_or_beyond_a_thin_zone_is_no_visit() {
    for fps in [2.5, 10.0, 30.0] {
        for (stray, reach) in [0, 3, 9].into_iter().flat_map(|it| [(it, 515.), (it, 560.)]) {
            let mut camera = Camera::new(BAND).at(fps);
            for frame in 0..10 {
                camera.see(&[[if frame == stray { reach } else { 480.0 }, 500.0]]);
            }
            assert_eq!(camera.wait(200).totals("band"), [0, 0], "{fps}, {stray}, {reach}");
        }
    }
}

#[test]
fn two_detectors_of_one_class_count_each_object_once() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut camera = Camera::new(&format!("{ALL}{DOOR}"));
    for x in (300..700).step_by(5).map(|x| x as f32) {
        let mut seen = Vec::new();
        // Each misses some frames, but not the same ones.
        let missed = random.usize(..6);
        for (_, model) in ["a", "b"].into_iter().enumerate().filter(|(n, _)| *n != missed) {
            for y in [400.0, 700.0] {
                let bbox = [x - 40., y - 200., x + 40., y].map(|it| it + 6.0 * random.f32());
                let one = found("person", 0, 0.91 + random.f32() / 20.0, bbox);
                seen.push(Detection { model: Some(model.into()), ..one });
            }
        }
        let shown = camera.show(seen);
        assert!(shown.chunks(2).all(|it| it[0].track == Some(1) && it[1].track == Some(2)));
        assert_eq!(camera.inside("all"), 2);
    }
    assert_eq!((camera.totals("door"), camera.totals("all")), ([0, 2], [2, 0]));
}
