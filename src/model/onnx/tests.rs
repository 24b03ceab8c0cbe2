//! Damaged and hostile files must be refused or read, and never cause a panic.

use std::fs;

use fastrand::Rng;
use prost::Message;

use super::{GraphWriter, proto};
use crate::model::{ModelSet, family_names};

const SIDES: &[i64] =
    &[-1, 0, 1, 1, 1, 2, 3, 4, 6, 7, 21, 32, 56, 84, 85, 300, 1 << 26, 1 << 31, 1 << 32, i64::MAX];
const NAMES: &[&str] =
    &["images", "labels", "boxes", "scores", "dets", "pixel_mask", "orig_target_sizes"];
const KEYS: &[&str] =
    &["task", "head", "names", "imgsz", "stride", "channels", "kpt_shape", "args"];
const WORDS: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    "'",
    "\"",
    "\\",
    "\\u",
    "\\x",
    ":",
    ",",
    " ",
    "\n",
    "\r",
    "0",
    "1",
    "3",
    "-1",
    "4294967295",
    "18446744073709551615",
    "1e999",
    "é",
    "True",
    "pose",
    "#",
    "0 a\n",
    "1: b\n",
    "{0: 'a'}",
    "[32, 32]",
    "[4294967295, 3]",
];

fn text(rng: &mut Rng) -> String {
    let length = if rng.bool() { 1 } else { rng.usize(..12) };
    (0..length).map(|_| WORDS[rng.usize(..WORDS.len())]).collect()
}

/// A model that is well formed but for its shapes, its metadata and where its weights are.
fn odd_model(rng: &mut Rng) -> Vec<u8> {
    let graph = GraphWriter::default();
    let tensor = |rng: &mut Rng, mut shape: Vec<i64>| {
        shape.iter_mut().for_each(|side| {
            if *side == 0 || rng.u8(..8) == 0 {
                *side = SIDES[rng.usize(..SIDES.len())];
            }
        });
        let element = if rng.u8(..8) == 0 { rng.i32(..12) } else { proto::FLOAT };
        (NAMES[rng.usize(..NAMES.len())], element, shape)
    };
    let sides = |rng: &mut Rng| [1, 0, 0, 0][..rng.usize(..=4)].to_vec();
    for index in 0..[0, 1, 1, 1, 1, 2][rng.usize(..6)] {
        let shape = if index == 0 { vec![1, 3, 32, 32] } else { sides(rng) };
        let (name, element, shape) = tensor(rng, shape);
        graph.input(name, element, &shape);
    }
    for _ in 0..[0, 1, 1, 1, 2, 2, 3][rng.usize(..7)] {
        let shape = sides(rng);
        let (name, element, shape) = tensor(rng, shape);
        let operator = ["Softmax", "NonMaxSuppression", "Cast"][rng.usize(..3)];
        graph.output(name, graph.op(operator, &[graph.floats(&[1], &[0.0])]), element, &shape);
    }
    let mut model = proto::Model::decode(&graph.finish(&[])[..]).unwrap();
    let entry = |key: &str, value| proto::Entry { key: key.into(), value };
    for _ in 0..rng.usize(..3) {
        model.metadata_props.push(entry(KEYS[rng.usize(..KEYS.len())], text(rng)));
    }
    let weights = &mut model.graph.as_mut().unwrap().initializer;
    if let Some(weight) = weights.first_mut().filter(|_| rng.u8(..4) == 0) {
        let key = ["offset", "length"][rng.usize(..2)];
        weight.external_data = vec![entry("location", "labels.txt".into()), entry(key, text(rng))];
    }
    model.encode_to_vec()
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..bytes.len());
    match rng.u8(..8) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.u8(..)),
        2 | 3 => bytes[at] = rng.u8(..),
        _ => {}
    }
}

/// `FRAMEPIPE_FUZZ_ROUNDS` makes it longer.
#[test]
fn no_model_or_label_file_causes_a_panic() {
    let rounds = std::env::var("FRAMEPIPE_FUZZ_ROUNDS").map_or(3000, |text| text.parse().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let [model, labels] = ["model.onnx", "labels.txt"].map(|name| folder.path().join(name));
    let (mut read, mut panicked) = (0, Vec::new());
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = odd_model(rng);
        damage(&mut bytes, rng);
        fs::write(&model, bytes).unwrap();
        fs::write(&labels, text(rng)).unwrap();
        let labels = (rng.u8(..4) == 0).then_some(&*labels);
        let family = rng.choice(family_names()).filter(|_| rng.bool());
        let open = || ModelSet::of_file(&model, family, labels)?.files()[0].bytes();
        match std::panic::catch_unwind(open) {
            Ok(opened) => read += u64::from(opened.is_ok()),
            Err(_) => panicked.push(seed),
        }
    }
    assert!(panicked.is_empty(), "seeds {panicked:?}");
    assert!((rounds / 50..rounds / 2).contains(&read), "{read} of {rounds} were read");
}
