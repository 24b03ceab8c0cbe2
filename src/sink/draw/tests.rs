use super::*;
use crate::base::geometry::{Orientation, Size};
use crate::base::report::{Attribute, Detection, Mask};
use crate::config::{LineConfig, ZoneConfig};
use crate::frame::layout::{Colour, Layout};

const SIZE: Size = Size::new(96, 64);

fn report(detections: Vec<Detection>) -> FrameReport {
    FrameReport { width: SIZE.width, height: SIZE.height, detections, ..FrameReport::default() }
}

fn on_black(rules: &OutputRules, report: &FrameReport, size: Size) -> Vec<u8> {
    let mut raster = Raster::rgb(size);
    Painter::of(rules, "door").paint(&mut raster, report, &Counts::new());
    raster.render(&Layout::rgb(size), &vec![0; raster.len()])
}

/// Which pixels of a black frame are drawn on, by x and y.
fn painted(rules: &OutputRules, report: &FrameReport) -> impl Fn(usize, usize) -> bool + use<> {
    let bytes = on_black(rules, report, SIZE);
    move |x, y| bytes[(y * SIZE.width as usize + x) * 3..][..3] != [0; 3]
}

#[test]
fn a_frame_is_turned_upright_whether_copied_or_scaled() {
    // Only the stored frame's top left quarter is lit.
    let stored = Size::new(8, 4);
    let lit = |at: usize| if at / 3 % 8 < 4 && at / 24 < 2 { 255 } else { 0 };
    let pixels: Vec<u8> = (0..stored.area() * 3).map(lit).collect();
    for bits in 0..8 {
        let [flip_x, flip_y, transpose] = [1, 2, 4].map(|bit| bits & bit != 0);
        let orientation = Orientation { flip_x, flip_y, transpose };
        let frame = Layout { orientation, ..Layout::rgb(stored) };
        for zoom in [1, 2] {
            let size = Size::new(frame.upright().width * zoom, frame.upright().height * zoom);
            let mut raster = Raster::rgb(size);
            raster.show(&frame);
            let bytes = raster.render(&frame, &pixels);
            for (right, bottom) in [(false, false), (true, false), (false, true), (true, true)] {
                let x = u32::from(right) * (size.width - 1);
                let y = u32::from(bottom) * (size.height - 1);
                let is_lit = bytes[(y * size.width + x) as usize * 3] == 255;
                assert_eq!(is_lit, (right, bottom) == (flip_x, flip_y), "{orientation:?} x{zoom}");
            }
        }
    }
}

#[test]
fn an_odd_frame_fills_its_padding_in_the_canvas_colours() {
    let size = Size::new(3, 3);
    let raster = Raster::i420(size, Size::new(4, 4), Colour::yuv(0.2126, 0.0722, false, 8, 0), 1.0);
    let bytes = raster.render(&Layout::rgb(size), &[255, 0, 0].repeat(9));
    // BT.709's red, and the last chroma sample of each plane.
    assert_eq!(bytes[..16], [63; 16]);
    assert_eq!([bytes[21], bytes[29]], [102, 240]);
}

#[test]
fn a_mask_runs_down_the_columns() {
    // From column 40, row 60, on into column 41 up to row 50.
    let mask = Mask { size: [64, 96], counts: vec![40 * 64 + 60, 4 + 50] };
    let found = Detection { mask: Some(mask), ..Detection::default() };
    let at = painted(&OutputRules::default(), &report(vec![found]));
    assert!(at(40, 60) && at(40, 63) && at(41, 20) && at(41, 49));
    assert!(!at(40, 59) && !at(41, 50) && !at(42, 20));
}

#[test]
fn a_mask_tints_each_of_its_pixels_once_and_no_other() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..50 {
        let counts: Vec<_> = (0..200).map(|_| rng.u32(..90)).collect();
        let runs = counts.iter().enumerate();
        let inside: Vec<_> =
            runs.flat_map(|(run, &len)| vec![run % 2 == 1; len as usize]).collect();
        let mut raster = Raster::rgb(SIZE);
        objects::tint(&mut Canvas(&mut raster), &Mask { size: [64, 96], counts }, [255; 3]);
        let bytes = raster.render(&Layout::rgb(SIZE), &vec![0; raster.len()]);
        for (at, pixel) in bytes.chunks(3).enumerate() {
            let is_inside = inside.get(at % 96 * 64 + at / 96) == Some(&true);
            assert_eq!(pixel[0], if is_inside { 110 } else { 0 });
        }
    }
}

#[test]
fn a_label_that_would_hide_a_better_one_is_left_out() {
    let found = |left| Detection { bbox: [left, 30.0, left + 20.0, 60.0], ..Detection::default() };
    let labelled_at_42 = |lefts: [f32; 2]| {
        painted(&OutputRules::default(), &report(lefts.map(found).into()))(42, 20)
    };
    assert!(!labelled_at_42([0.0, 16.0]));
    assert!(labelled_at_42([16.0, 0.0]));
    assert!(labelled_at_42([0.0, 40.0]));
}

#[test]
fn a_turned_box_is_drawn_clockwise_and_in_place_of_the_upright_one() {
    let rotated = Some([48.0, 40.0, 40.0, 8.0, std::f32::consts::FRAC_PI_4]);
    let found = Detection { bbox: [31.0, 23.0, 65.0, 57.0], rotated, ..Detection::default() };
    let at = painted(&OutputRules::default(), &report(vec![found]));
    // The middle of its lower right end, and of where that would be the other way round.
    assert!(at(62, 54) && !at(34, 54) && !at(48, 40) && !at(31, 56));
}

#[test]
fn a_caption_has_attributes_and_speed_and_a_parts_only_attributes() {
    let said = |label: &str| [("m".into(), Attribute { label: label.into(), score: 1.0 })].into();
    let (track, speed_kmh, attributes) = (Some(7), Some(48.4), said("white"));
    let car = Detection { label: "car".into(), track, speed_kmh, attributes, ..Default::default() };
    assert_eq!(objects::caption(&car), "car #7 · white · 48 km/h");
    let plate = Detection { label: "plate".into(), parent: Some(0), ..Detection::default() };
    assert_eq!(objects::caption(&plate), "");
    assert_eq!(objects::caption(&Detection { attributes: said("AB1"), ..plate }), "AB1");
}

#[test]
fn the_arrow_points_in_and_other_sources_rules_are_left_out() {
    let line = |source: &str, x| LineConfig {
        source: Some(source.to_owned()),
        from: [x, 0.0],
        to: [x, 1.0],
        ..LineConfig::default()
    };
    let rules =
        OutputRules { lines: vec![line("door", 0.5), line("yard", 0.9)], ..OutputRules::default() };
    let at = painted(&rules, &report(Vec::new()));
    assert!(at(48, 50) && at(38, 32));
    assert!(!at(58, 32) && !at(86, 50));
}

#[test]
fn wild_results_are_drawn_without_a_panic() {
    let mut rng = fastrand::Rng::with_seed(7);
    let wild = [0.0, -3.5, 7.25, 31.0, 1e9, -1e30, f32::MAX, f32::INFINITY, f32::NAN];
    for round in 0..100 {
        let size = Size::new(rng.u32(1..40), rng.u32(1..40));
        let counts = (0..6).map(|_| rng.u32(..) >> rng.u32(..32)).collect();
        let mask = Mask { size: [rng.u32(..50), rng.u32(..50)], counts };
        let mut number = || wild[rng.usize(..wild.len())];
        let found = Detection {
            label: "é\n\u{0}漢".repeat(round).into(),
            bbox: [number(), number(), number(), number()],
            keypoints: (0..17).map(|_| [number(), number(), 1.0]).collect(),
            mask: Some(mask),
            track: Some(u64::MAX),
            rotated: (round % 2 == 0).then(|| [(); 5].map(|()| number())),
            ..Detection::default()
        };
        let points = (0..round % 5).map(|_| [number().into(), number().into()]).collect();
        let zone = ZoneConfig { points, ..ZoneConfig::default() };
        let rules = OutputRules { zones: vec![zone], ..OutputRules::default() };
        let bytes = on_black(&rules, &report(vec![found]), size);
        assert!(bytes.iter().any(|&value| value != 0), "the label is always drawn");
    }
}
