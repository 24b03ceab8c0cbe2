//! Several classes under one label.

use super::*;

const MERGE: &str = "merge = { vehicle = ['car', 7] }\n";

fn merge() -> Merge {
    AnalysisPlan::parse(MERGE, "cam").filter.merge
}

#[test]
fn a_vehicle_found_as_two_classes_becomes_one_box_and_children_follow() {
    let (here, there) = ([100., 100., 300., 200.], [500., 100., 700., 200.]);
    let plate = |parent| Detection { parent: Some(parent), ..found("plate", 0, 0.5, here) };
    let detections = vec![
        found("truck", 7, 0.9, here),
        found("car", 2, 0.8, here),
        found("person", 0, 0.7, here),
        found("car", 2, 0.6, there),
        plate(1),
        plate(3),
    ];
    let weak = vec![found("truck", 7, 0.2, there)];
    let mut report = FrameReport { detections, weak, ..FrameReport::default() };
    for _ in 0..2 {
        merge().apply(&mut report);
        let all = report.detections.iter().chain(&report.weak);
        assert_eq!(
            Vec::from_iter(all.map(|it| (&*it.label, it.class, it.parent))),
            [
                ("vehicle", 7, None),
                ("person", 0, None),
                ("vehicle", 2, None),
                ("plate", 0, Some(2))
            ]
        );
    }
}

#[test]
fn rotated_neighbours_stay_apart_though_their_upright_boxes_overlap() {
    let turned = |class, shift: f32| Detection {
        rotated: Some([200.0 + shift, 200.0 - shift, 200.0, 20.0, 0.785]),
        ..found("car", class, 0.9, [120. + shift, 120. - shift, 280. + shift, 280. - shift])
    };
    for (shift, left) in [(15.0, 2), (1.0, 1)] {
        let detections = vec![turned(2, 0.0), turned(7, shift)];
        let mut report = FrameReport { detections, ..FrameReport::default() };
        merge().apply(&mut report);
        assert_eq!(report.detections.len(), left);
    }
}

#[test]
fn a_merged_label_is_tracked_and_counted_as_one_class() {
    let mut camera = Camera::new(&format!("{MERGE}{DOOR}classes = ['vehicle']"));
    for frame in 0..40 {
        let (x, class) = (700.0 - 10.0 * frame as f32, [2, 7][frame % 2]);
        let seen = camera.show(vec![found("vehicle", class, 0.95, [x - 80., 420., x + 80., 500.])]);
        assert_eq!(seen[0].track, Some(1));
    }
    assert_eq!(camera.tally.counts["door"].classes["vehicle"], InOut { inward: 1, outward: 0 });
}
