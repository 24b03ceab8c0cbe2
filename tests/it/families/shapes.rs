//! Oriented boxes and faces. The frame of 256x128 is halved into an input of 128.

use std::f32::consts::FRAC_PI_4;

use serde_json::json;

use super::*;

const SHIPS: [(&str, &str); 2] = [("task", "obb"), ("names", "{0: 'ship', 1: 'plane'}")];

fn rotated(result: &Value) -> Vec<&Value> {
    result["detections"].as_array().unwrap().iter().map(|found| &found["rotated"]).collect()
}

#[test]
fn turned_boxes_suppress_each_other_only_where_they_really_overlap() {
    let rows: [(usize, &[f32]); 4] = [
        (0, &[64.0, 64.0, 40.0, 4.0, 0.9, 0.0, FRAC_PI_4]),
        // Its duplicate, with the sides named the other way round.
        (1, &[64.0, 64.0, 4.0, 39.0, 0.8, 0.0, 3.0 * FRAC_PI_4]),
        // One moored beside it, and one across it: their upright boxes are all but the same.
        (2, &[67.0, 61.0, 40.0, 4.0, 0.7, 0.0, FRAC_PI_4]),
        (3, &[64.0, 64.0, 40.0, 4.0, 0.6, 0.0, -FRAC_PI_4]),
    ];
    let values = transposed(table([336, 7], 0.0, &rows), 7);
    let result = result(&scratch_with(&canned(128, &[("out", &[1, 7, 336], values)], &SHIPS)), "");
    assert_eq!(found(&result)[0], ("ship", 0.9, [96.9, 32.9, 159.1, 95.1]));
    let expected = [[128.0, 64.0, 1.0], [134.0, 58.0, 1.0], [128.0, 64.0, -1.0]]
        .map(|[x, y, sign]| json!([x, y, 80.0, 8.0, sign * 7854.0 / 1e4]));
    assert_eq!(rotated(&result), expected.each_ref());
}

#[test]
fn end_to_end_rows_are_recognised_and_only_the_upright_box_is_clipped() {
    let values = table([300, 7], 0.0, &[(0, &[4.0, 64.0, 20.0, 10.0, 0.9, 1.0, 0.0])]);
    for (metadata, flags) in [(&SHIPS[..], ""), (&SHIPS[1..], "--family obb")] {
        let model = canned(128, &[("out", &[1, 300, 7], values.clone())], metadata);
        let result = result(&scratch_with(&model), flags);
        assert_eq!(found(&result), [("plane", 0.9, [0.0, 54.0, 28.0, 74.0])]);
        assert_eq!(rotated(&result), [&json!([8.0, 64.0, 40.0, 20.0, 0.0])]);
    }
}

#[test]
fn a_face_and_its_points_are_placed_from_its_cell() {
    let points = [0.0, 0.0, 1.0, 0.0, 0.5, 0.5, 0.0, 1.0, 1.0, 1.0];
    let kinds: [(&str, &[f32]); 4] = [
        ("cls", &[0.8]),
        ("obj", &[0.45]),
        ("bbox", &[0.5, 0.5, 2f32.ln(), 0.0]),
        ("kps", &points),
    ];
    let mut outputs = Vec::new();
    for (stride, cells) in [(8, 256), (16, 64), (32, 16)] {
        for (kind, values) in kinds {
            // Column 3 of row 1.
            let rows = Vec::from_iter((stride == 16).then_some((11, values)));
            let shape = [1, cells as i64, values.len() as i64];
            outputs.push((
                format!("{kind}_{stride}"),
                shape,
                table([cells, values.len()], 0.0, &rows),
            ));
        }
    }
    let outputs: Vec<Canned> =
        outputs.iter().map(|(name, shape, values)| (&**name, &shape[..], values.clone())).collect();
    let result = result(&scratch_with(&canned(128, &outputs, &[])), "");
    assert_eq!(found(&result), [("face", 0.6, [80.0, 32.0, 144.0, 64.0])]);
    let points =
        [[96., 32., 1.], [128., 32., 1.], [112., 48., 1.], [96., 64., 1.], [128., 64., 1.]];
    assert_eq!(result["detections"][0]["keypoints"], json!(points));
}
