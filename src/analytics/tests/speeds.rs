//! Speeds on a generated road, seen from 7 m above it.

use super::*;

/// Where a point of the road appears, in pixels, and the pixels to a metre there.
fn project([across, along]: [f32; 2]) -> ([f32; 2], f32) {
    let (sin, cos) = 0.35_f32.sin_cos();
    let scale = 1100.0 / (along * cos + 7.0 * sin);
    ([500.0 + across * scale, 500.0 + (7.0 * cos - along * sin) * scale], scale)
}

fn road(fps: f64) -> Camera {
    let metres = [[-4.0, 12.0], [4.0, 12.0], [4.0, 40.0], [-4.0, 40.0], [0.0, 25.0]];
    let points = metres.map(|place| project(place).0.map(|pixels| pixels / 1000.0));
    let line = "[[line]]\nname = 'gate'\nfrom = [0, 0.45]\nto = [1, 0.45]";
    Camera::new(&format!("{line}\n[[ground]]\npoints = {points:?}\nmetres = {metres:?}")).at(fps)
}

/// A car at each of `places`, each of whose edges is off by `noise` of its side, as a standard
/// deviation. Returns its speed in each frame.
fn drive(
    camera: &mut Camera,
    places: impl Iterator<Item = [f32; 2]>,
    noise: f32,
) -> Vec<Option<f32>> {
    let mut random = fastrand::Rng::with_seed(camera.next.pts_ms as u64);
    let mut error = || noise * ((0..12).map(|_| random.f32()).sum::<f32>() - 6.0);
    let speeds = Vec::from_iter(places.map(|place| {
        let ([x, y], scale) = project(place);
        let (width, height) = (1.8 * scale, 1.5 * scale);
        let [left, right] = [-0.5, 0.5].map(|edge| x + width * (edge + error()));
        let [top, bottom] = [-1.0, 0.0].map(|edge| y + height * (edge + error()));
        camera.show(vec![found("car", 2, 0.95, [left, top, right, bottom])])[0].speed_kmh
    }));
    camera.wait(30);
    speeds
}

#[test]
fn speeds_are_within_three_percent_at_ten_frames_a_second() {
    let (mut camera, mut errors, mut worst) = (road(10.0), Vec::new(), 0.0_f32);
    for car in 0..200 {
        let kmh = 20.0 + 0.5 * car as f32;
        // The last metres are cut off by the bottom of the picture.
        let ways = (0..).map(|frame| frame as f32 * kmh / 36.0).take_while(|way| *way < 53.0);
        let places =
            ways.map(|way| if car % 2 == 0 { [-1.7, 60.0 - way] } else { [1.7, 7.0 + way] });
        let error = |speed: f32| (speed / kmh - 1.0).abs();
        errors.extend(drive(&mut camera, places, 0.02).into_iter().flatten().map(error));
        worst = worst.max(error(camera.events[car].speed_kmh.expect("a crossing has a speed")));
    }
    errors.sort_by(f32::total_cmp);
    let [median, most] = [50, 99].map(|percent| errors[errors.len() * percent / 100]);
    println!("at the line, at worst {worst}; in a frame, {median} and 99% within {most}");
    assert!(worst < 0.03 && most < 0.03, "{worst}, {most}");
}

#[test]
fn a_speed_is_absent_when_unsure_and_follows_a_stop() {
    let steady = || (0..20).map(|frame| [0.0, 45.0 - frame as f32]);
    let speeds = drive(&mut road(10.0), steady(), 0.0);
    assert_eq!((speeds[2], speeds[19]), (None, Some(36.0)));
    assert_eq!(drive(&mut road(10.0), steady().take(6), 0.08), [None; 6]);
    let speeds = drive(&mut road(10.0), steady().chain([[0.0, 26.0]; 25]), 0.005);
    assert!(speeds[44].is_some_and(|kmh| kmh < 0.5), "{speeds:?}");
}

#[test]
fn ground_points_that_cannot_define_a_plane_are_refused() {
    let (square, road) =
        ("[0, 0], [8, 0], [8, 8], [0, 8]", "[0.1, 0.9], [0.9, 0.9], [0.6, 0.3], [0.4, 0.3]");
    let cases = [
        ("[0.1, 0.9], [0.9, 0.9], [0.6, 0.3]", square, "has 3 and 4"),
        ("[0.1, 0.1], [0.3, 0.3], [0.7, 0.7], [0.1, 0.9]", square, "`points` cannot define"),
        ("[100, 900], [900, 900], [600, 300], [400, 300]", square, "fractions"),
        (road, "[0, 0], [8, 0], [8, 0], [0, 8]", "`metres` cannot define"),
        (road, "[0, 0], [8, 0], [0, 8], [8, 8]", "same order"),
        (road, "[0, 0], [8, 0], [8, inf], [0, 8]", "finite"),
    ];
    let check = |points, metres| {
        let text = format!("[[ground]]\npoints = [{points}]\nmetres = [{metres}]");
        check_rules(&toml::from_str(&text).unwrap(), &[], &[])
    };
    for (points, metres, expected) in cases {
        let error = check(points, metres).unwrap_err().to_string();
        assert!(error.starts_with("[[ground]] 1") && error.contains(expected), "{error}");
    }
    check(road, square).unwrap();
}
