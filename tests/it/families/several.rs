//! Several models over the same frames, side by side or feeding one another.

use serde_json::json;

use super::*;
use crate::support::onnx;

fn run_config(scratch: &Scratch, config: &str) -> Outcome {
    scratch.write("models.toml", config);
    scratch.run("run frame.bmp --backend cpu --jsonl - -c models.toml")
}

fn two_encoders() -> Scratch {
    let scratch = scratch_with(&onnx::spotter());
    for (name, model) in
        [("left", onnx::encoder(1)), ("right", onnx::encoder(2)), ("head", onnx::head())]
    {
        scratch.write(&format!("{name}.onnx"), model);
    }
    draw(&scratch, [64, 64], |x, y| [x as u8 * 4, y as u8 * 4, (x * y) as u8]);
    scratch
}

#[test]
fn results_are_merged_and_marked_by_model() {
    let scratch = scratch_with(&onnx::spotter());
    scratch.write("colour.onnx", onnx::classifier());
    draw(&scratch, [96, 96], |_, _| [0, 0, 255]);
    let config = "model = [
        { path = 'model.onnx', name = 'first' },
        { path = 'model.onnx', name = 'strict', conf = 0.95 },
        { path = 'model.onnx', name = 'cars', classes = ['car'] },
        { path = 'model.onnx' },
        { path = 'colour.onnx' },
    ]";
    let result = run_config(&scratch, config).success().results().remove(0);
    let models: Vec<_> =
        result["detections"].as_array().unwrap().iter().map(|found| &found["model"]).collect();
    assert_eq!(models, ["first", "model"]);
    assert_eq!(
        [&result["top"][0]["class"], &result["top"][0]["model"]],
        [&json!(2), &json!("colour")]
    );
}

#[test]
fn a_head_reads_the_encoders_that_it_is_wired_to() {
    let scratch = two_encoders();
    let result = run_config(&scratch, onnx::TWO_ENCODERS).success().results().remove(0);
    assert_eq!((&result["top"][0]["model"], result.get("tensors")), (&json!("head"), None));

    // A head that only joins its inputs shows what it was given. It is listed before its producers.
    let graph = GraphWriter::default();
    let inputs = ["a", "b"].map(|name| graph.input(name, FLOAT, &[-1, -1]));
    graph.output("both", graph.op_with("Concat", &inputs, &[Int("axis", 1)]), FLOAT, &[-1, -1]);
    scratch.write("join.onnx", graph.finish(&[]));
    let config = "model = [
        { path = 'join.onnx', family = 'raw', inputs = { a = 'right', b = 'left.features' } },
        { path = 'left.onnx', family = 'raw' },
        { path = 'right.onnx', family = 'raw' },
    ]";
    let result = run_config(&scratch, config).success().results().remove(0);
    let [left, right, joined] =
        [0, 1, 2].map(|model| result["tensors"][model]["data"].as_array().unwrap().clone());
    assert_ne!(left, right);
    assert_eq!(joined, [right, left].concat());
}

#[test]
fn bad_wiring_is_refused_at_the_start() {
    let scratch = two_encoders();
    scratch.write("four.onnx", onnx::echo(8, 8, Some(4)));
    let head = |inputs: &str| format!("{{ path = 'head.onnx', inputs = {{ {inputs} }} }}");
    let cases = [
        (head("left = 'left', right = 'head'"), "cycle"),
        (
            head("left = 'left', right = 'other'")
                + ", { path = 'head.onnx', name = 'other', inputs = { left = 'head' } }",
            "head, other",
        ),
        (
            head("left = 'left', right = 'model'") + ", { path = 'model.onnx' }",
            "right float32 [1, 256] does not match",
        ),
        (head("left = 'left', right = 'absent'"), "`absent`"),
        (head("left = 'left', right = 'left.logits'"), "features"),
        (head("left = 'left', middle = 'left'"), "no input `middle`"),
        (head("left = 'left'"), "nothing feeds input right"),
        ("{ path = 'left.onnx' }".into(), "two models are called `left`"),
        ("{ path = 'four.onnx', family = 'raw' }".into(), "fixed batch of 1"),
    ];
    for (models, words) in cases {
        let outcome =
            run_config(&scratch, &format!("model = [{{ path = 'left.onnx' }}, {models}]"));
        assert!(outcome.ends(2, &[words]).stdout.is_empty());
    }
}
