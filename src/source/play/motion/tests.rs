use super::*;
use crate::frame::Pixels;
use crate::frame::layout::Layout;

const SIZE: Size = Size::new(160, 96);
const FPS: usize = 10;

/// A lit rectangle: left, top, width and height, and how much brighter it is.
type Patch = ([usize; 4], f64);

/// Which of the frames of `seconds` wake `motion`. `scene` gives a time's patches and its light.
fn woken(
    mut motion: MotionGate,
    seconds: usize,
    scene: impl Fn(f64) -> (Vec<Patch>, f64),
) -> Vec<bool> {
    let (mut rng, width) = (fastrand::Rng::with_seed(1), SIZE.width as usize);
    let wakes = |frame: usize| {
        let time = frame as f64 / FPS as f64;
        let (patches, light) = scene(time);
        let mut greys = Vec::from_iter((0..SIZE.area()).map(|at| (60 + at / 7 % 5 * 15) as f64));
        for ([left, top, across, down], more) in patches {
            for row in greys.chunks_mut(width).skip(top).take(down) {
                row.iter_mut().skip(left).take(across).for_each(|grey| *grey += more);
            }
        }
        let noisy = |grey: f64| [(grey * light + (rng.f64() - rng.f64()) * 15.0) as u8; 3];
        let bytes = Vec::from_iter(greys.into_iter().flat_map(noisy));
        let frame = Frame::new(Layout::rgb(SIZE), Pixels::Host(Box::new(bytes)), None);
        motion.wakes(&frame, None, time * 1e3).unwrap()
    };
    (0..seconds * FPS).map(wakes).collect()
}

fn count(woken: &[bool]) -> usize {
    woken.iter().filter(|&&is| is).count()
}

#[test]
fn noise_a_clock_and_dusk_leave_only_a_frame_every_two_seconds() {
    let scene = |time: f64| {
        let digit = ([140 + time as usize % 3, 4, 3, 8], 120.0);
        (vec![digit], 1.0 - time / 25.0)
    };
    let woken = woken(MotionGate::new(None), 12, scene);
    assert_eq!(count(&woken[4 * FPS..]), 4, "{woken:?}");
    assert!(woken.windows(2 * FPS).all(|pause| count(pause) > 0));
}

#[test]
fn a_small_object_wakes_it_even_if_it_is_slow_or_where_a_clock_could_be() {
    for (top, speed, fewest) in [(40, 20.0, 40), (40, 1.0, 12), (4, 20.0, 36)] {
        let scene = |time: f64| (vec![([(8.0 + speed * time) as usize, top, 3, 5], 70.0)], 1.0);
        let woken = woken(MotionGate::new(None), 7, scene);
        assert!(count(&woken[3 * FPS..]) >= fewest, "{top} {speed}: {woken:?}");
    }
}

#[test]
fn only_what_moves_in_the_roi_and_outside_the_ignored_areas_counts() {
    let scene = |time: f64| (vec![([(20.0 * time) as usize, 40, 10, 10], 70.0)], 1.0);
    let left = "points = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]";
    let ignoring = |area: &str| {
        let mut motion = MotionGate::new(None);
        motion.ignore(vec![toml::from_str(area).unwrap()]);
        motion
    };
    for (motion, expected) in [
        (MotionGate::new(Some([0.5, 0.0, 1.0, 1.0])), 0),
        (MotionGate::new(Some([0.0, 0.2, 0.5, 0.8])), FPS),
        (ignoring(left), 0),
        (ignoring(&format!("{left}\nclasses = ['cat']")), FPS),
    ] {
        assert_eq!(count(&woken(motion, 2, scene)[FPS..]), expected);
    }
}
