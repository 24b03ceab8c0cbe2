//! Outputs in each family's layout come back as the objects that they describe. Unless a test says
//! otherwise, a 256x128 frame goes into a 128x128 input, whose grids have 336 cells.

use serde_json::json;

use super::*;
use crate::support::onnx;

const PETS: (&str, &str) = ("names", "{0: 'cat', 1: \"dog's friend\"}");
const DETECT: [(&str, &str); 2] = [("task", "detect"), PETS];
/// The input's (32, 48)-(64, 80) in the frame, when letterboxed.
const LETTERBOXED: [f64; 4] = [64.0, 32.0, 128.0, 96.0];
/// A centre and a size in fractions of the input, and where they lie in the frame when stretched.
const UNIT_BOX: [f32; 4] = [0.25, 0.5, 0.25, 0.5];
const STRETCHED: [f64; 4] = [32.0, 32.0, 96.0, 96.0];

#[track_caller]
fn assert_finds(
    outputs: &[Canned],
    metadata: &[(&str, &str)],
    flags: &str,
    expected: &[(&str, f64, [f64; 4])],
) {
    assert_eq!(found(&result(&scratch_with(&canned(128, outputs, metadata)), flags)), expected);
}

#[test]
fn yolox_boxes_are_relative_to_their_cell_or_already_decoded() {
    // Row 256 + 8 + 3 is column 3 of line 1 at stride 16.
    let raw = [0.0, 1.0, 2f32.ln(), 2f32.ln(), 0.5, 0.1, 0.2, 0.9];
    let decoded = [48.0, 32.0, 32.0, 32.0, 0.5, 0.1, 0.2, 0.9];
    for row in [raw, decoded] {
        let output = ("output", &[1, 336, 85][..], table([336, 85], 0.0, &[(267, &row)]));
        assert_finds(&[output], &[], "", &[("car", 0.45, LETTERBOXED)]);
    }
}

#[test]
fn yolov5_multiplies_objectness_and_is_known_by_its_three_anchors() {
    let rows = table([1008, 7], 0.0, &[(900, &[48.0, 64.0, 32.0, 32.0, 0.8, 0.1, 0.5])]);
    let outputs = [("output0", &[1, 1008, 7][..], rows)];
    assert_finds(&outputs, &[], "", &[("1", 0.4, LETTERBOXED)]);
    assert_finds(&outputs, &[("stride", "32"), PETS], "", &[("dog's friend", 0.4, LETTERBOXED)]);
}

#[test]
fn yolov8_obeys_conf_iou_max_det_and_classes() {
    let rows: [(usize, &[f32]); 4] = [
        (5, &[48.0, 64.0, 32.0, 32.0, 0.9, 0.0]),
        (6, &[50.0, 64.0, 32.0, 32.0, 0.8, 0.0]),
        (7, &[48.0, 64.0, 32.0, 32.0, 0.0, 0.24996]),
        (8, &[100.0, 64.0, 8.0, 8.0, 0.2499, 0.0]),
    ];
    let outputs = [("output0", &[1, 6, 336][..], transposed(table([336, 6], 0.0, &rows), 6))];
    let (cat, dog) = (("cat", 0.9, LETTERBOXED), ("dog's friend", 0.25, LETTERBOXED));
    assert_finds(&outputs, &DETECT, "", &[cat, dog]);
    assert_finds(
        &outputs,
        &DETECT,
        "--iou 0.9 --conf 0.5",
        &[cat, ("cat", 0.8, [68.0, 32.0, 132.0, 96.0])],
    );
    assert_finds(&outputs, &DETECT, "--max-det 1", &[cat]);
    assert_finds(&outputs, &DETECT, "--classes 1 --max-det 1", &[dog]);

    let tracked = result(&scratch_with(&canned(128, &outputs, &DETECT)), "--track");
    assert_eq!(found(&tracked), [cat, dog]);
    assert_eq!(
        tracked["weak"].as_array().unwrap().iter().map(|weak| &weak["score"]).collect::<Vec<_>>(),
        [0.2499]
    );
}

#[test]
fn the_default_max_det_keeps_the_best_and_says_once_that_it_lost_others() {
    // The first `strong` of 336 boxes that do not touch are over `conf`, and the others weak.
    let crowd = |strong: usize, flags: &str| {
        let row = |at: usize| {
            let [x, y] = [4 + at % 28 * 4, 36 + at / 28 * 4].map(|it| it as f32);
            [x, y, 2.0, 2.0, if at < strong { 0.9 } else { 0.2 }, 0.0]
        };
        let rows = transposed(Vec::from_iter((0..336).flat_map(row)), 6);
        let scratch = scratch_with(&canned(128, &[("output0", &[1, 6, 336], rows)], &DETECT));
        let ran = run(&scratch, &format!("frame.bmp --track {flags}")).success();
        (found(&ran.results()[0]).len(), ran.stderr.matches("raise max_det").count())
    };
    assert_eq!(crowd(300, ""), (300, 0));
    assert_eq!(crowd(301, ""), (300, 1));
    assert_eq!(crowd(301, "--max-det 9"), (9, 0));
    assert_eq!(crowd(200, "--tile 128"), (300, 1));
}

#[test]
fn masks_and_keypoints_follow_the_box_in_raw_and_end_to_end_heads() {
    // The first prototype is positive left of the input's x = 48; the second would undo it.
    let left: Vec<_> = (0..32 * 32).map(|at| if at % 32 < 12 { 1.0 } else { -1.0 }).collect();
    let prototypes = ("output1", &[1, 2, 32, 32][..], [left, vec![-9.0; 32 * 32]].concat());
    let mut counts = vec![64 * 128 + 32];
    counts.extend([64; 63]);
    counts.push(32 + 160 * 128);

    let head = |end_to_end: bool, extras: &[f32], more: &[Canned], metadata: &[(&str, &str)]| {
        let columns = 6 + extras.len();
        let (shape, values) = if end_to_end {
            let row = [&[32.0, 48.0, 64.0, 80.0, 0.9, 0.0], extras].concat();
            ([1, 300, columns as i64], table([300, columns], 0.0, &[(0, &row)]))
        } else {
            let row = [&[48.0, 64.0, 32.0, 32.0, 0.9, 0.0], extras].concat();
            (
                [1, columns as i64, 336],
                transposed(table([336, columns], 0.0, &[(9, &row)]), columns),
            )
        };
        let outputs = [&[("output0", &shape[..], values)], more].concat();
        let metadata =
            [metadata, &[PETS, ("end2end", if end_to_end { "True" } else { "False" })]].concat();
        let result = result(&scratch_with(&canned(128, &outputs, &metadata)), "");
        assert_eq!(found(&result), [("cat", 0.9, LETTERBOXED)]);
        result["detections"][0].clone()
    };
    for end_to_end in [false, true] {
        let masked = head(
            end_to_end,
            &[1.0, 0.0],
            std::slice::from_ref(&prototypes),
            &[("task", "segment")],
        );
        assert_eq!(masked["mask"], json!({"size": [128, 256], "counts": counts}));
        let posed = head(
            end_to_end,
            &[40.0, 50.0, 0.7, 60.0, 0.0, 0.1],
            &[],
            &[("task", "pose"), ("kpt_shape", "[2, 3]")],
        );
        assert_eq!(posed["keypoints"], json!([[80.0, 36.0, 0.7], [120.0, 0.0, 0.1]]));
    }
}

#[test]
fn six_columns_are_told_apart_by_metadata_or_by_the_user() {
    let output = |row: &[f32]| [("output0", &[1, 300, 6][..], table([300, 6], 0.0, &[(0, row)]))];
    let (corners, unit) = (
        output(&[32.0, 48.0, 64.0, 80.0, 0.9, 1.0]),
        output(&[&UNIT_BOX[..], &[0.9, 1.0]].concat()),
    );
    assert_finds(&corners, &[], "--family yolo-e2e", &[("bicycle", 0.9, LETTERBOXED)]);
    assert_finds(&unit, &[], "--family rtdetr", &[("bicycle", 0.9, STRETCHED)]);
    let exported = |key, value| [DETECT[0], PETS, (key, value)];
    for metadata in [exported("head", "v10Detect"), exported("args", "{'nms': True}")] {
        assert_finds(&corners, &metadata, "", &[("dog's friend", 0.9, LETTERBOXED)]);
    }
    assert_finds(
        &unit,
        &exported("head", "RTDETRDecoder"),
        "",
        &[("dog's friend", 0.9, STRETCHED)],
    );
    // Before `head` was recorded, RT-DETR gave a score for each class.
    assert_finds(
        &unit,
        &exported("description", "Ultralytics rt-detr-l model"),
        "",
        &[("dog's friend", 1.0, STRETCHED)],
    );
}

#[test]
fn a_row_for_every_cell_with_corners_is_suppressed() {
    let rows: [(usize, &[f32]); 2] =
        [(1, &[32.0, 48.0, 64.0, 80.0, 0.9, 2.0]), (2, &[33.0, 48.0, 64.0, 80.0, 0.8, 2.0])];
    let outputs = [("output", &[1, 336, 6][..], table([336, 6], 0.0, &rows))];
    assert_finds(&outputs, &[], "", &[("car", 0.9, LETTERBOXED)]);
}

#[test]
fn the_detr_families_score_their_queries_each_in_its_own_way() {
    let queries =
        |names: [&'static str; 2], shapes: &'static [[i64; 3]; 2], logits: &[(usize, f32)]| {
            let [count, slots] = [shapes[0][1] as usize, shapes[0][2] as usize];
            let mut all = vec![-30.0; count * slots];
            logits.iter().for_each(|&(class, logit)| all[7 * slots + class] = logit);
            [
                (names[1], &shapes[1][..], table([count, 4], 0.1, &[(7, &UNIT_BOX)])),
                (names[0], &shapes[0][..], all),
            ]
        };
    let (hub, roboflow) = (["logits", "pred_boxes"], ["labels", "dets"]);
    let (three, zero) = (3f32.ln(), 0.0);

    let detr = queries(hub, &[[1, 100, 92], [1, 100, 4]], &[(13, zero), (91, three)]);
    assert_finds(&detr, &[], "", &[("stop sign", 0.25, STRETCHED)]);
    let rtdetr = queries(hub, &[[1, 300, 80], [1, 300, 4]], &[(0, zero), (79, three)]);
    assert_finds(
        &rtdetr,
        &[],
        "--family rtdetr",
        &[("toothbrush", 0.75, STRETCHED), ("person", 0.5, STRETCHED)],
    );
    let coco = queries(roboflow, &[[1, 300, 91], [1, 300, 4]], &[(90, three)]);
    assert_finds(&coco, &[], "", &[("toothbrush", 0.75, STRETCHED)]);
    let custom = queries(roboflow, &[[1, 300, 4], [1, 300, 4]], &[(2, zero), (3, three)]);
    assert_finds(&custom, &[], "", &[("2", 0.5, STRETCHED)]);

    let masks = ("masks", &[1, 300, 2, 2][..], table([300, 4], -1.0, &[(7, &[1.0; 4])]));
    let masked = result(&scratch_with(&canned(128, &[&custom[..], &[masks]].concat(), &[])), "");
    let counts = masked["detections"][0]["mask"]["counts"].as_array().unwrap();
    assert_eq!(
        counts.iter().skip(1).step_by(2).map(|count| count.as_u64().unwrap()).sum::<u64>(),
        64 * 64
    );
}

#[test]
fn detr_s_repeated_boxes_are_reported_but_not_tracked() {
    let logits = table([100, 92], -30.0, &[(3, &[-30.0, 0.0]), (7, &[-30.0, -24.0])]);
    let boxes = table([100, 4], 0.1, &[(3, &UNIT_BOX), (7, &UNIT_BOX)]);
    let outputs: [Canned; 2] =
        [("logits", &[1, 100, 92], logits), ("pred_boxes", &[1, 100, 4], boxes)];
    let (best, repeat) = (("person", 1.0, STRETCHED), ("person", 0.816, STRETCHED));
    assert_finds(&outputs, &[], "", &[best, repeat]);
    assert_finds(&outputs, &[], "--track", &[best]);
}

#[test]
fn rtdetr_with_its_postprocessor_is_given_the_input_size() {
    let graph = GraphWriter::default();
    graph.input("images", FLOAT, &[-1, 3, 64, 128]);
    let size = graph.op_with(
        "Cast",
        &[graph.input("orig_target_sizes", INT64, &[-1, 2])],
        &[Int("to", FLOAT.into())],
    );
    let scale = graph.op_with("Concat", &[size, size], &[Int("axis", 1)]);
    let boxes =
        graph.op("Mul", &[graph.floats(&[1, 2, 4], &[0.125, 0.25, 0.375, 0.75].repeat(2)), scale]);
    let labels =
        graph.op_with("Cast", &[graph.floats(&[1, 2], &[16.0, 0.0])], &[Int("to", INT64.into())]);
    graph.output("labels", labels, INT64, &[1, 2]);
    graph.output("boxes", boxes, FLOAT, &[1, 2, 4]);
    graph.output("scores", graph.floats(&[1, 2], &[0.9, 0.1]), FLOAT, &[1, 2]);
    let outcome = run(&scratch_with(&graph.finish(&[])), "").ends(0, &["COCO's are assumed"]);
    assert_eq!(found(&outcome.results()[0]), [("dog", 0.9, STRETCHED)]);
}

#[test]
fn a_classifier_gets_a_softmax_only_if_it_has_none() {
    for values in [vec![0.0, 3f32.ln()], vec![0.25, 0.75]] {
        let model = canned(32, &[("scores", &[1, 2], values)], &[PETS]);
        let expected = json!([{"class": 1, "label": "dog's friend", "score": 0.75}, {"class": 0, "label": "cat", "score": 0.25}]);
        assert_eq!(result(&scratch_with(&model), "")["top"], expected);
    }
    let scratch = scratch_with(&onnx::classifier());
    // Only the centre of the frame is seen.
    draw(
        &scratch,
        [256, 64],
        |x, _| if (96..160).contains(&x) { [0, 255, 0] } else { [255, 0, 0] },
    );
    let top = &result(&scratch, "")["top"];
    assert_eq!((top.as_array().unwrap().len(), &top[0]["class"]), (5, &json!(1)));
}

#[test]
fn semantic_logits_become_a_mask_for_each_class() {
    let scratch = scratch_with(&onnx::semantic());
    draw(&scratch, [256, 128], |x, _| if x < 64 { [255, 0, 0] } else { [0, 0, 255] });
    scratch.write("names.txt", "dark\nred\ngreen\nblue\n");
    let all = result(&scratch, "--labels names.txt");
    assert_eq!(
        found(&all),
        [("blue", 1.0, [64.0, 0.0, 256.0, 128.0]), ("red", 1.0, [0.0, 0.0, 64.0, 128.0])]
    );
    assert_eq!(
        all["detections"][1]["mask"],
        json!({"size": [128, 256], "counts": [0, 64 * 128, 192 * 128]})
    );
    assert_eq!(found(&result(&scratch, "--labels names.txt --classes red")), found(&all)[1..]);
}

#[test]
fn semantic_class_numbers_and_channels_last_logits_are_read_too() {
    let model = |element, shape: &[i64], values: &[f32]| {
        let graph = GraphWriter::default();
        graph.input("images", FLOAT, &[1, 8, 8, 3]);
        let value =
            graph.op_with("Cast", &[graph.floats(shape, values)], &[Int("to", i64::from(element))]);
        graph.output("map", value, element, shape);
        graph.finish(&[])
    };
    let logits = [0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0];
    for model in
        [model(INT64, &[1, 2, 2], &[1.0, 1.0, 1.0, 0.0]), model(FLOAT, &[1, 2, 2, 2], &logits)]
    {
        let expected =
            [("1", 1.0, [0.0, 0.0, 256.0, 128.0]), ("0", 1.0, [128.0, 64.0, 256.0, 128.0])];
        assert_eq!(found(&result(&scratch_with(&model), "")), expected);
    }
}

#[test]
fn a_box_that_reaches_into_the_padding_is_clipped_and_one_inside_it_is_dropped() {
    let rows: [(usize, &[f32]); 2] =
        [(0, &[320.0, 400.2, 100.0, 200.4, 0.95]), (1, &[320.0, 50.0, 40.0, 40.0, 0.9])];
    let output = ("output0", &[1, 84, 8400][..], transposed(table([8400, 84], 0.0, &rows), 84));
    let scratch = scratch_with(&canned(640, &[output], &[]));
    scratch.sh("ffmpeg -v error -y -f lavfi -i color=black:s=1920x1080 -frames:v 1 frame.bmp");
    assert_eq!(found(&result(&scratch, "")), [("person", 0.95, [810.0, 480.0, 1110.0, 1080.0])]);
}

#[test]
fn a_square_in_a_wide_or_tall_frame_maps_back_within_a_pixel() {
    for model in [onnx::spotter(), onnx::slow(2)] {
        let scratch = scratch_with(&model);
        assert_eq!(found(&result(&scratch, "")), []);
        for size in [[120, 67], [67, 120]] {
            draw(&scratch, size, |x, y| {
                [if (20..50).contains(&x) && (30..60).contains(&y) { 255 } else { 0 }; 3]
            });
            let result = result(&scratch, "");
            let [("person", 0.9, bbox)] = found(&result)[..] else { panic!("{result}") };
            assert!(
                bbox.iter().zip([20.0, 30.0, 50.0, 60.0]).all(|(a, b)| (a - b).abs() <= 1.0),
                "{bbox:?}"
            );
        }
    }
}
