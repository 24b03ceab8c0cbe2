//! What reaches a model, seen through models that return their input.

use serde_json::json;

use super::*;
use crate::support::onnx::proto::{FLOAT16, UINT8};

/// An echo model, and a frame of one colour.
fn echo(element: i32, shape: &[i64], metadata: &[(&str, &str)]) -> Scratch {
    let graph = GraphWriter::default();
    graph.output("echo", graph.input("images", element, shape), element, shape);
    let scratch = scratch_with(&graph.finish(metadata));
    draw(&scratch, [8, 4], |_, _| [255, 102, 0]);
    scratch
}

#[track_caller]
fn assert_sees(scratch: &Scratch, flags: &str, expected: &[f32]) {
    let result = result(scratch, &format!("--family raw {flags}"));
    let seen: Vec<f32> = serde_json::from_value(result["tensors"][0]["data"].clone()).unwrap();
    assert_eq!(seen.len(), expected.len());
    assert!(seen.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3), "{seen:?}");
}

#[test]
fn each_type_and_order_of_input_gets_the_same_picture() {
    let planes = [[1.0; 4], [0.4; 4], [0.0; 4]];
    assert_sees(&echo(FLOAT, &[1, 3, 2, 2], &[]), "", planes.as_flattened());
    assert_sees(&echo(FLOAT16, &[1, 3, 2, 2], &[]), "", planes.as_flattened());
    assert_sees(&echo(FLOAT, &[4, 3, 2, 2], &[]), "", planes.as_flattened());
    assert_sees(&echo(FLOAT, &[1, 2, 2, 3], &[]), "", &[1.0, 0.4, 0.0].repeat(4));
    assert_sees(&echo(UINT8, &[1, 2, 2, 3], &[]), "", &[255.0, 102.0, 0.0].repeat(4));
    assert_sees(&echo(FLOAT, &[1, 1, 2, 2], &[]), "", &[0.299 + 0.587 * 0.4; 4]);
}

#[test]
fn the_config_overrides_the_preprocessing_and_bad_values_are_refused() {
    let scratch = echo(FLOAT, &[1, 2, 2, 3], &[]);
    let keys = "resize = 'letterbox-top-left'\npad = 10\nchannels = 'bgr'\nscale = 1\nmean = [0, 2, 5]\nstd = [2]";
    scratch.write("c.toml", format!("[preprocess]\n{keys}"));
    let (picture, padding) = ([0.0, 50.0, 125.0], [5.0, 4.0, 2.5]);
    assert_sees(&scratch, "-c c.toml", [picture, picture, padding, padding].as_flattened());
    for bad in
        ["std = [0]", "mean = [1, 2]", "crop_fraction = 0", "scale = nan", "channels = 'grey'"]
    {
        scratch.write("c.toml", format!("[preprocess]\n{bad}"));
        run(&scratch, "--family raw -c c.toml").ends(2, &[bad.split(' ').next().unwrap()]);
    }
}

#[test]
fn an_open_size_comes_from_imgsz_or_the_metadata() {
    let shape = |scratch: &Scratch, flags: &str| {
        result(scratch, &format!("--family raw {flags}"))["tensors"][0]["shape"].clone()
    };
    let open = echo(FLOAT, &[-1; 4], &[]);
    run(&open, "--family raw").ends(2, &["model.onnx", "--imgsz"]);
    assert_eq!(shape(&open, "--imgsz 6x4"), json!([1, 3, 4, 6]));

    let recorded = echo(FLOAT, &[-1, 3, -1, -1], &[("imgsz", "[8, 16]"), ("stride", "8")]);
    assert_eq!(shape(&recorded, ""), json!([1, 3, 8, 16]));
    assert_eq!(shape(&recorded, "--imgsz 24"), json!([1, 3, 24, 24]));
    run(&recorded, "--family raw --imgsz 20").ends(2, &["stride, 8"]);
    run(&echo(FLOAT, &[1, 3, 2, 2], &[]), "--family raw --imgsz 4").ends(2, &["fixed at 2x2"]);
}

#[test]
fn inspect_shows_what_was_understood() {
    let scratch = scratch_with(&crate::support::onnx::spotter());
    let shown = scratch.run("inspect model.onnx").success().stdout;
    for words in ["yolov8", "metadata", "images float32", "letterbox to 96x96", "RGB", "1 car"] {
        assert!(shown.contains(words), "no `{words}` in {shown}");
    }
}

#[test]
fn a_label_file_reads_the_same_however_it_was_saved() {
    let scratch = scratch_with(&canned(8, &[("scores", &[1, 2], vec![0.75, 0.25])], &[]));
    let utf16: Vec<u8> =
        "\u{feff}thé\r\nb c\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in ["thé\nb c".into(), "thé\rb c".into(), "\u{feff}thé \r\nb c\r\n\r\n".into(), utf16]
    {
        scratch.write("names.txt", saved);
        let top = &result(&scratch, "--labels names.txt")["top"];
        assert_eq!([&top[0]["label"], &top[1]["label"]], ["thé", "b c"]);
    }
    for (bad, reason) in [("a\nb\nc", "2 classes"), ("a\n\nb", "line 2"), ("", "empty")] {
        scratch.write("names.txt", bad);
        run(&scratch, "--labels names.txt").ends(2, &["names.txt", reason]);
    }
}
