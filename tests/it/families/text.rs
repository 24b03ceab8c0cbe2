//! Readers and embeddings, and the files beside a model.

use serde_json::json;

use super::*;
use crate::support::onnx::Ints;
use crate::support::onnx::proto::UINT8;

/// Steps that each give one of `count` symbols a score of 0.9.
fn steps(count: usize, best: &[usize]) -> Vec<f32> {
    let rest = 0.1 / (count - 1) as f32;
    best.iter()
        .flat_map(|&best| (0..count).map(move |at| if at == best { 0.9 } else { rest }))
        .collect()
}

fn reader(count: usize, best: &[usize], alphabet: &str) -> Scratch {
    let shape = [1, best.len() as i64, count as i64];
    let scratch = scratch_with(&canned(32, &[("out", &shape, steps(count, best))], &[]));
    scratch.write("model.alphabet.txt", alphabet);
    scratch
}

#[test]
fn the_alphabets_length_tells_slots_from_ctc_and_its_symbols_stay_as_written() {
    let best = [1, 1, 0, 1, 2, 3, 4, 0];
    for (alphabet, text) in [
        ("0\n1\n#\nA\n_\n", "1101#A0"),
        ("01#A_", "1101#A0"),
        ("0\n#\n \n_\n", "00# _"),
        ("\u{feff}0\r\n#\r\n \r\n_\r\n\r\n", "00# _"),
        ("0\n1\n京\n \n", "001京"),
        ("7\n8\n9", "7789"),
        ("a\nb\nc\n<blank>\ne", "babcea"),
    ] {
        let top = &result(&reader(5, &best, alphabet), "")["top"];
        assert_eq!(*top, json!([{"class": 0, "label": text, "score": 0.9}]), "{alphabet:?}");
    }
}

#[test]
fn logits_become_scores_and_an_empty_text_is_no_answer() {
    let logits = steps(3, &[1, 0]).iter().map(|score| score.ln() + 5.0).collect();
    let scratch = scratch_with(&canned(32, &[("out", &[1, 6], logits)], &[]));
    scratch.write("symbols.txt", "A\nB\n_");
    let top = &result(&scratch, "--labels symbols.txt")["top"];
    assert_eq!(*top, json!([{"class": 0, "label": "BA", "score": 0.9}]));
    assert_eq!(result(&reader(3, &[2, 2], "A\nB\n_"), "").get("top"), None);
}

/// Reads the strongest channel of each half of the picture, from two pixels of bytes.
fn colour_reader() -> Vec<u8> {
    let graph = GraphWriter::default();
    let bytes = graph.input("images", UINT8, &[-1, 2, 2, 3]);
    let pixels = graph.op_with("Cast", &[bytes], &[Int("to", FLOAT.into())]);
    let scores = graph.op_with("Softmax", &[graph.reshape(pixels, &[-1, 4, 3])], &[Int("axis", 2)]);
    graph.output("out", scores, FLOAT, &[-1, 4, 3]);
    graph.finish(&[])
}

fn reads_colours(backend: &str) {
    let scratch = scratch_with(&colour_reader());
    let quarters = [[9, 0, 0], [0, 9, 0], [200, 200, 209], [9, 0, 0]];
    draw(&scratch, [64, 64], |x, y| quarters[(x / 32 + y / 32 * 2) as usize]);
    scratch.write("model.alphabet.txt", "R\nG\nB");
    let read = scratch.run(&format!("run frame.bmp -m model.onnx --jsonl - --backend {backend}"));
    let best = &read.success().results()[0]["top"][0];
    assert!(best["label"] == "RGBR" && best["score"].as_f64().unwrap() > 0.99, "{best}");
}

#[test]
fn a_reader_of_bytes_gets_plain_pixels_with_their_channels_last() {
    reads_colours("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_reader_of_bytes_gets_plain_pixels_with_their_channels_last() {
    reads_colours("tensorrt");
}

#[test]
fn a_missing_or_wrong_alphabet_is_refused_with_the_length_that_would_fit() {
    let scratch = scratch_with(&colour_reader());
    run(&scratch, "").ends(2, &["alphabet of 3 symbols", "NAME.alphabet.txt"]);
    scratch.write("model.alphabet.txt", "a\nb\nc\nd");
    run(&scratch, "").ends(2, &["alphabet of 3 symbols", "model.alphabet.txt has 4"]);
}

#[test]
fn an_open_width_is_that_of_a_line_of_text() {
    let graph = GraphWriter::default();
    let images = graph.input("x", FLOAT, &[-1, 3, 32, -1]);
    graph.output("out", graph.reshape(images, &[0, -1, 4]), FLOAT, &[-1, -1, 4]);
    let scratch = scratch_with(&graph.finish(&[("character", "a\nb")]));
    let said = scratch.run("inspect model.onnx").success().stdout;
    assert!(said.contains("family   text") && said.contains("fill-height to 320x32"), "{said}");
}

#[test]
fn a_plate_readers_region_is_passed_over() {
    let outputs: [Canned; 2] =
        [("region", &[1, 66], steps(66, &[7])), ("plate", &[1, 3, 3], steps(3, &[1, 0, 2]))];
    let scratch = scratch_with(&canned(32, &outputs, &[]));
    scratch.write("model.alphabet.txt", "A\nB\n_");
    assert_eq!(result(&scratch, "")["top"], json!([{"class": 0, "label": "BA", "score": 0.9}]));
}

#[test]
fn a_long_line_is_squeezed_and_keeps_its_height() {
    // Each pixel of the lowest row is a step, whose symbols are the blank (blue), green and red.
    let graph = GraphWriter::default();
    let images = graph.input("x", FLOAT, &[1, 3, 2, 4]);
    let lowest = graph.op_with("Gather", &[images, graph.integers(&[], &[1])], &[Int("axis", 2)]);
    let steps = graph.op_with("Transpose", &[lowest], &[Ints("perm", &[0, 2, 1])]);
    graph.output("out", steps, FLOAT, &[1, 4, 3]);
    let scratch = scratch_with(&graph.finish(&[("character", "G\nR")]));
    draw(&scratch, [80, 4], |x, _| if x / 20 % 2 == 0 { [255, 0, 0] } else { [0, 255, 0] });
    assert_eq!(result(&scratch, "")["top"][0]["label"], "RGRG");
}

#[test]
fn a_vector_without_names_is_an_embedding_of_length_1() {
    let vector = table([1, 128], 0.0, &[(0, &[3.0, -4.0])]);
    let scratch = scratch_with(&canned(32, &[("out", &[1, 128], vector)], &[]));
    let found = result(&scratch, "");
    assert_eq!(found["embedding"].as_array().unwrap()[..3], [0.6, -0.8, 0.0]);
    assert_eq!(found.get("top"), None);
    assert_eq!(result(&scratch, "--family classify")["top"][0]["class"], 0);

    scratch.write("model.labels.txt", String::from_iter((0..128).map(|at| format!("bird{at}\n"))));
    assert_eq!(result(&scratch, "")["top"][0]["label"], "bird0");
}
