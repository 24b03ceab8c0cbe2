//! Models whose shapes leave their layout in doubt. Each has a box for every cell of a 128x128
//! input, as a trained model has, and is sure of one of them.

use serde_json::json;

use super::*;
use crate::support::onnx::Ints;

const CELLS: usize = 336;
/// Column 3 of line 3 at stride 16.
const FOUND: usize = 256 + 3 * 8 + 3;
/// That cell's box in the frame, for each way of fitting the frame to the input.
const LETTERBOXED: [f64; 4] = [80.0, 16.0, 144.0, 80.0];
const TOP_LEFT: [f64; 4] = [80.0, 80.0, 144.0, 128.0];
const STRETCHED: [f64; 4] = [80.0, 40.0, 144.0, 72.0];

/// What a model says of one cell.
#[derive(Clone, Copy)]
struct Cell {
    centred: [f32; 4],
    score: f32,
}

impl Cell {
    fn corners(self) -> [f32; 4] {
        let [x, y, side, _] = self.centred;
        [x - side / 2.0, y - side / 2.0, x + side / 2.0, y + side / 2.0]
    }

    /// Three classes, of which it is the last.
    fn scores(self) -> [f32; 3] {
        [1e-4, 1e-4, self.score]
    }

    /// The same, with objectness.
    fn conditional(self) -> [f32; 4] {
        [self.score, 0.1, 0.2, 1.0]
    }
}

fn rows(row: impl Fn(Cell) -> Vec<f32>) -> Vec<f32> {
    let grid = |stride: u8| {
        let middle = move |at: u8| (f32::from(at) + 0.5) * f32::from(stride);
        let (lines, side) = (0..128 / stride, 2.0 * f32::from(stride));
        lines.flat_map(move |y| (0..128 / stride).map(move |x| [middle(x), middle(y), side, side]))
    };
    let cell = |(at, centred)| Cell { centred, score: if at == FOUND { 0.75 } else { 1e-3 } };
    [8, 16, 32].into_iter().flat_map(grid).enumerate().map(cell).flat_map(row).collect()
}

fn fractions(values: [f32; 4]) -> [f32; 4] {
    values.map(|value| value / 128.0)
}

/// How a model's boxes follow its input.
#[derive(Clone, Copy)]
enum Trained {
    OnBytes,
    OnFractions,
}

/// The outputs' rows, which `turned` stores column by column. The test pictures move the first
/// output's third column, much or little; a black frame does not.
fn model(input: &str, outputs: &[(&str, Vec<f32>)], turned: bool, trained: Trained) -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.reshape(graph.input(input, FLOAT, &[1, 3, 128, 128]), &[1, -1]);
    // Two pixels for each row, which are within the frame however that is fitted.
    let [a, b] = [33, 49].map(|line| {
        let places = Vec::from_iter((0..CELLS as i64).map(|row| line * 128 + row * 5));
        let places = graph.integers(&[CELLS as i64, 1], &places);
        graph.op_with("Gather", &[images, places], &[Int("axis", 1)])
    });
    let gain = match trained {
        Trained::OnBytes => 0.2,
        Trained::OnFractions => 10.0,
    };
    let contrast = graph.op("Abs", &[graph.op("Sub", &[a, b])]);
    for (at, (name, values)) in outputs.iter().enumerate() {
        let columns = values.len() / CELLS;
        let mut shape = [1, CELLS as i64, columns as i64];
        let moved = |(place, value): (usize, &f32)| match (at, place % columns) {
            (0, 2) => gain * value.min(16.0),
            _ => 0.0,
        };
        let change = Vec::from_iter(values.iter().enumerate().map(moved));
        let change = graph.op("Mul", &[graph.floats(&shape, &change), contrast]);
        let mut table = graph.op("Add", &[graph.floats(&shape, values), change]);
        if turned {
            table = graph.op_with("Transpose", &[table], &[Ints("perm", &[0, 2, 1])]);
            shape.swap(1, 2);
        }
        graph.output(name, table, FLOAT, &shape);
    }
    graph.finish(&[])
}

fn one_table(row: impl Fn(Cell) -> Vec<f32>, turned: bool, trained: Trained) -> Scratch {
    scratch_with(&model("images", &[("out", rows(row))], turned, trained))
}

#[track_caller]
fn assert_finds(scratch: &Scratch, flags: &str, label: &str, bbox: [f64; 4]) {
    assert_eq!(found(&result(scratch, flags)), [(label, 0.75, bbox)]);
}

#[track_caller]
fn assert_inspected(scratch: &Scratch, words: &str) {
    let said = scratch.run("inspect model.onnx").success().stdout;
    assert!(said.contains(words), "{said}");
}

fn yolov6(cell: Cell) -> Vec<f32> {
    [&cell.centred[..], &[1.0], &cell.scores()].concat()
}

#[test]
fn yolov6_is_not_taken_for_yolox() {
    for turned in [false, true] {
        let scratch = one_table(yolov6, turned, Trained::OnFractions);
        assert_finds(&scratch, "", "2", LETTERBOXED);
        assert_inspected(&scratch, "RGB, NCHW, scale 1/255");
    }
}

#[test]
fn a_decoded_table_with_objectness_gets_the_pixels_that_it_responds_to() {
    let row = |cell: Cell| [cell.centred, cell.conditional()].concat();
    for turned in [false, true] {
        assert_finds(&one_table(row, turned, Trained::OnBytes), "", "2", TOP_LEFT);
        assert_finds(&one_table(row, turned, Trained::OnFractions), "", "2", LETTERBOXED);
    }
}

#[test]
fn yolox_s_first_release_gets_normalised_pixels_unless_the_user_scales_them() {
    let row =
        |cell: Cell| [[0.5, 0.5 + cell.centred[0] / 1e6, 1.1, 1.1], cell.conditional()].concat();
    assert_inspected(&one_table(row, false, Trained::OnBytes), "BGR, NCHW, scale 1,");
    let first = one_table(row, false, Trained::OnFractions);
    assert_inspected(&first, "scale 1/255, mean [0.485");
    first.write("c.toml", "model = 'model.onnx'\npreprocess = { scale = 0.5 }");
    assert!(first.run("inspect -c c.toml").success().stdout.contains("scale 0.5, mean [0.0"));
}

#[test]
fn boxes_are_read_as_corners_or_centres_in_pixels_or_fractions_either_way_round() {
    let forms: [fn(Cell) -> [f32; 4]; 4] = [
        |cell| cell.centred,
        Cell::corners,
        |cell| fractions(cell.centred),
        |cell| fractions(cell.corners()),
    ];
    for (form, turned) in forms.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let row = |cell| [&form(cell)[..], &cell.scores()].concat();
        assert_finds(&one_table(row, turned, Trained::OnBytes), "", "2", LETTERBOXED);
    }
}

#[test]
fn fractions_are_read_under_ultralytics_metadata_too() {
    let row = [0.4375, 0.4375, 0.25, 0.25, 0.75, 0.5, 0.5, 0.9];
    let table = transposed(table([CELLS, 8], 0.0, &[(9, &row)]), 8);
    let metadata = [("task", "pose"), ("names", "{0: 'cat'}"), ("kpt_shape", "[1, 3]")];
    let result =
        result(&scratch_with(&canned(128, &[("out", &[1, 8, 336], table)], &metadata)), "");
    assert_eq!(found(&result), [("cat", 0.75, LETTERBOXED)]);
    assert_eq!(result["detections"][0]["keypoints"], json!([[128.0, 64.0, 0.9]]));
}

#[test]
fn keypoints_are_not_taken_for_classes() {
    for unit in [1.0, 128.0] {
        let row = |cell: Cell| {
            let [x, y, width, height] = cell.centred.map(|value| value / unit);
            vec![x, y, width, height, cell.score, x, y, 0.9, x + width / 4.0, y, 0.5]
        };
        let result = result(&one_table(row, true, Trained::OnBytes), "");
        assert_eq!(found(&result), [("0", 0.75, LETTERBOXED)]);
        let points = json!([[112.0, 48.0, 0.9], [128.0, 48.0, 0.5]]);
        assert_eq!(result["detections"][0]["keypoints"], points);
    }
}

#[test]
fn masks_whose_prototypes_lie_pixel_by_pixel_are_the_same() {
    let row = [56.0, 56.0, 32.0, 32.0, 0.75, 1.0, 0.0];
    let table = ("out", &[1, 7, 336][..], transposed(table([CELLS, 7], 0.0, &[(9, &row)]), 7));
    let pixels = (0..32 * 32).flat_map(|at| [if at % 32 < 14 { 1.0 } else { -1.0 }, -9.0]);
    let pixels = Vec::from_iter(pixels);
    let forms = [([1, 2, 32, 32], transposed(pixels.clone(), 2)), ([1, 32, 32, 2], pixels)];
    let [planes, interleaved] = forms.map(|(shape, values)| {
        let model = canned(128, &[table.clone(), ("masks", &shape, values)], &[]);
        result(&scratch_with(&model), "")["detections"][0]["mask"].take()
    });
    assert_eq!((&planes["counts"][1], &interleaved), (&json!(64), &planes));
}

#[test]
fn deepstream_yolos_outputs_are_read_in_one_table_or_three() {
    for (class, label) in [(0.0, "person"), (1.0, "bicycle"), (2.0, "car")] {
        let row = |cell: Cell| [&cell.corners()[..], &[cell.score, class]].concat();
        assert_finds(&one_table(row, false, Trained::OnFractions), "", label, LETTERBOXED);
    }
    let outputs = [
        ("boxes", rows(|cell| cell.centred.into())),
        ("scores", rows(|cell| vec![cell.score])),
        ("classes", rows(|_| vec![2.0])),
    ];
    for (trained, bbox) in [(Trained::OnFractions, LETTERBOXED), (Trained::OnBytes, TOP_LEFT)] {
        assert_finds(&scratch_with(&model("input", &outputs, false, trained)), "", "car", bbox);
    }
}

#[test]
fn an_ssd_reports_no_background_whether_or_not_its_labels_name_that() {
    let ssd = |boxes: fn(Cell) -> [f32; 4]| {
        let scores = rows(|cell| vec![1.0 - cell.score, 0.0, cell.score]);
        let outputs = [("boxes", rows(|cell| boxes(cell).into())), ("scores", scores)];
        scratch_with(&model("input_0", &outputs, false, Trained::OnBytes))
    };
    let scratch = ssd(|cell| fractions(cell.corners()));
    assert_inspected(&scratch, "stretch to 128x128, RGB, NCHW, scale 1, mean [127.0");
    for labels in ["BACKGROUND\napple\npear", "apple\npear"] {
        scratch.write("labels.txt", labels);
        assert_finds(&scratch, "--labels labels.txt", "pear", STRETCHED);
    }
    // Exported without its priors.
    let raw = ssd(|cell| [cell.centred[0] / 64.0 - 1.0, 0.3, -0.8, -1.2]);
    run(&raw, "").ends(2, &["--family"]);
}

fn nanodet(input: &str) -> Scratch {
    // Every side is one cell from the middle.
    let side = [-30.0, 3.0, -30.0, -30.0, -30.0, -30.0, -30.0, -30.0];
    let row = |cell: Cell| [&cell.scores()[..], &side.repeat(4)].concat();
    scratch_with(&model(input, &[("output", rows(row))], false, Trained::OnBytes))
}

#[test]
fn nanodet_is_known_by_its_values_and_its_inputs_name() {
    assert_finds(&nanodet("data"), "", "2", STRETCHED);
    let other = nanodet("images");
    run(&other, "").ends(2, &["holds no scores", "--family, from: nanodet, raw"]);
    assert_finds(&other, "--family nanodet", "2", STRETCHED);
}

#[test]
fn a_table_of_logits_or_of_nan_is_refused_with_the_cause() {
    let with = |last: f32| move |cell: Cell| [&cell.centred[..], &[0.0, 0.0, last]].concat();
    let logits = one_table(with(-9.0), true, Trained::OnBytes);
    run(&logits, "").ends(2, &["column 6 holds no scores", "--family"]);
    let broken = one_table(with(f32::NAN), true, Trained::OnBytes);
    run(&broken, "").ends(1, &["non-finite", "--precision fp32", "--family"]);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_tells_layouts_apart_in_onnx_files_and_in_ready_engines() {
    let yolov6 = one_table(yolov6, false, Trained::OnFractions);
    for (scratch, bbox) in [(yolov6, LETTERBOXED), (nanodet("data"), STRETCHED)] {
        scratch.run("build model.onnx -o model.engine").success();
        for file in ["model.onnx", "model.engine"] {
            let run = scratch.run(&format!("run frame.bmp --backend tensorrt --jsonl - -m {file}"));
            assert_eq!(found(&run.success().results()[0]), [("2", 0.75, bbox)]);
        }
    }
}

/// As Ultralytics exports with `nms=True dynamic=True`: only a batch's first frame has its box.
fn finds_a_box_in_every_frame(backend: &str) {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, 32, 32]);
    let mean = graph.reshape(graph.op("GlobalAveragePool", &[images]), &[-1, 3, 1]);
    let ones = graph.op("Sign", &[graph.op("Exp", &[mean])]);
    let places = graph.op("CumSum", &[ones, graph.integers(&[], &[0])]);
    let is_first = graph.op("Relu", &[graph.op("Sub", &[graph.floats(&[], &[2.0]), places])]);
    let rows = graph.floats(&[1, 3, 6], &table([3, 6], 0.0, &[(0, &[8.0, 12.0, 24.0, 20.0, 0.9])]));
    graph.output("output0", graph.op("Mul", &[is_first, rows]), FLOAT, &[-1, 3, 6]);
    let metadata = [("task", "detect"), ("batch", "1"), ("args", "{'nms': True}")];
    let scratch = scratch_with(&graph.finish(&metadata));
    scratch.sh("mkdir pictures; for at in $(seq 60); do cp frame.bmp pictures/$at.bmp; done");
    let flags = format!("--backend {backend} --batch 16 --jsonl -");
    let run = scratch.run(&format!("run pictures -m model.onnx {flags}")).success();
    assert_eq!(Vec::from_iter(run.results().iter().map(|result| found(result).len())), [1; 60]);
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
}

#[test]
fn an_export_with_nms_keeps_to_the_batch_that_it_was_made_for() {
    finds_a_box_in_every_frame("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_an_export_with_nms_keeps_to_the_batch_that_it_was_made_for() {
    finds_a_box_in_every_frame("tensorrt");
}
