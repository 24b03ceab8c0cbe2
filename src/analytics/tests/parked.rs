//! Objects at rest, and what passes in front of them.

use super::*;

const CAR: [f32; 4] = [380.0, 500.0, 580.0, 620.0];

/// What shows of the car when a lorry covers the picture from `left` to `right`.
fn uncovered([left, right]: [f32; 2]) -> Vec<Detection> {
    let [x1, y1, x2, y2] = CAR;
    let parts = [[x1, y1, x2.min(left), y2], [x1.max(right), y1, x2, y2]];
    let part = parts.into_iter().find(|part| part[2] - part[0] > 25.0);
    Vec::from_iter(part.map(|bbox| found("car", 2, 0.9, bbox)))
}

#[test]
fn a_parked_car_that_lorries_hide_crosses_nothing_and_stays_once() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let fps = random.choice([5.0, 10.0, 25.0]).unwrap();
        let mut camera = Camera::new(&format!("{DOOR}{TILL}")).at(fps);
        for _ in 0..4 {
            (0..4 * fps as u32).for_each(|_| drop(camera.show(uncovered([0.0, 0.0]))));
            // It hides all of the car for up to 5 s, coming from either side.
            let (speed, way) =
                (100.0 + 200.0 * random.f32(), if random.bool() { 1.0 } else { -1.0 });
            let half = 100.0 + speed * 2.5 * random.f32();
            let frames = ((2.0 * half + 300.0) / speed * fps as f32) as u32;
            for frame in 0..frames {
                let middle = 480.0 - way * (half + 150.0 - speed * frame as f32 / fps as f32);
                let shown = camera.show(uncovered([middle - half, middle + half]));
                assert!(shown.iter().all(|it| it.track == Some(1)), "seed {seed}");
                assert_eq!(camera.inside("till"), 1, "seed {seed}");
            }
        }
        assert_eq!([camera.totals("door"), camera.totals("till")], [[0, 0], [1, 0]], "seed {seed}");
    }
}

#[test]
fn a_trembling_box_behind_a_lorry_that_is_detected_stays_inside() {
    let cars = format!("{TILL}classes = 'car'");
    for seed in 0..10 {
        let (mut random, mut camera) = (fastrand::Rng::with_seed(seed), Camera::new(&cars));
        for frame in 0..500 {
            let car = found("car", 2, 0.95, CAR.map(|edge| edge + 14.0 * (random.f32() - 0.5)));
            let lorry = found("truck", 7, 0.95, [100.0, 400.0, 900.0, 650.0]);
            camera.show(vec![if (200..350).contains(&frame) { lorry } else { car }]);
            assert_eq!(camera.inside("till"), 1, "seed {seed}, frame {frame}");
        }
        assert_eq!(camera.totals("till"), [1, 0], "seed {seed}");
    }
}

#[test]
fn a_car_that_has_stood_for_long_is_waited_for_longer_but_not_for_ever() {
    let mut camera = Camera::new(TILL).at(10.0);
    (0..300).for_each(|_| drop(camera.show(uncovered([0.0, 0.0]))));
    assert_eq!(camera.wait(50).inside("till"), 1);
    assert_eq!(camera.wait(150).show(uncovered([0.0, 0.0]))[0].track, Some(1));
    assert_eq!((camera.wait(510).totals("till"), camera.inside("till")), ([1, 1], 0));
}

#[test]
fn a_parked_car_that_drives_off_counts_whether_it_goes_sideways_or_into_the_distance() {
    let level = "[[line]]\nname = 'far'\nfrom = [0, 0.58]\nto = [1, 0.58]\n";
    for (speed, shrinking, name) in [(4.0, 1.0, "door"), (0.0, 0.98_f32, "far")] {
        let mut camera = Camera::new(&format!("{DOOR}{level}")).at(10.0);
        for frame in -50..50_i32 {
            let (scale, [x1, y1, ..]) = (shrinking.powi(frame.max(0)), CAR);
            let x1 = x1 + speed * frame.max(0) as f32;
            let bbox = [x1, y1, x1 + 200.0 * scale, y1 + 120.0 * scale];
            assert_eq!(camera.show(vec![found("car", 2, 0.95, bbox)])[0].track, Some(1));
        }
        assert_eq!(camera.totals(name).iter().sum::<u64>(), 1, "{name}");
    }
}

#[test]
fn someone_who_darts_off_after_a_long_wait_leaves_nobody_behind() {
    let mut camera = Camera::new(TILL).at(30.0);
    for frame in -300..12_i32 {
        let x = 500.0 + 3.5 * frame.max(0).pow(2) as f32;
        assert_eq!(camera.see(&[[x, 600.0]]), [Some(1)], "{frame}");
    }
    assert_eq!((camera.wait(15).inside("till"), camera.totals("till")), (0, [1, 1]));
}
