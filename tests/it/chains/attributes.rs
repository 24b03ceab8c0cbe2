//! Classifiers with several labels or heads, and alerts on attributes.

use super::*;
use crate::support::onnx::GraphWriter;
use crate::support::onnx::proto::FLOAT;

/// Each output has a name, a last operator, and for each class the weights of red and green.
fn classifier(outputs: &[(&str, &str, &[[f32; 2]])]) -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, 8, 8]);
    let colour = graph.reshape(graph.op("GlobalAveragePool", &[images]), &[-1, 3]);
    for (name, last, weights) in outputs {
        let count = weights.len() as i64;
        let rows = (0..3).flat_map(|at| weights.iter().map(move |it| *it.get(at).unwrap_or(&0.0)));
        let logits =
            graph.op("MatMul", &[colour, graph.floats(&[3, count], &Vec::from_iter(rows))]);
        graph.output(name, graph.op(last, &[logits]), FLOAT, &[-1, count]);
    }
    graph.finish(&[])
}

/// `worn` says hat and vest of what is red, and boots of what is green. `car` has two heads.
fn described() -> Scratch {
    let scratch = walk();
    let worn = [[2.0, -2.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];
    scratch.write("worn.onnx", classifier(&[("out", "Sigmoid", &worn)]));
    scratch.write("logits.onnx", classifier(&[("out", "Identity", &worn)]));
    scratch.write("worn.labels.txt", "hat\nvest\nboots\ngloves");
    let (kind, colour) = ([[1.0, 0.0], [0.0, 1.0]], [[0.0, 1.0], [0.0, 0.0], [1.0, 0.0]]);
    let heads = [("kind", "Identity", &kind[..]), ("colour", "Softmax", &colour)];
    scratch.write("car.onnx", classifier(&heads));
    scratch.write("car.labels.txt", "green;other;red;\nvan;other;\n");
    scratch
}

fn answers(attributes: &Value) -> Vec<String> {
    let all = attributes.as_object().unwrap().iter();
    all.map(|(name, it)| format!("{name}={}", it["label"].as_str().unwrap())).collect()
}

#[test]
fn every_label_that_holds_is_an_attribute() {
    let scratch = described();
    let red = ["worn=hat", "worn.hat=hat", "worn.vest=vest"];
    let config = |keys: &str| {
        let worn = format!("{{ name = 'worn', on = 'model', labels = 'worn.labels.txt', {keys} }}");
        scratch.write("c.toml", format!("model = [{{ path = 'model.onnx' }}, {worn}]"));
    };
    let at = |frame: usize, flags: &str| {
        answers(
            &run(&scratch, &format!("walk.mp4 -c c.toml {flags}"))[frame]["detections"][0]["attributes"],
        )
    };
    config("path = 'worn.onnx'");
    assert_eq!(at(0, ""), red);
    assert_eq!(at(20, ""), ["worn=boots", "worn.boots=boots"]);
    assert_eq!(at(20, "--track"), red);
    config("path = 'logits.onnx', family = 'multi-label'");
    assert_eq!(at(0, ""), red);
    config("path = 'worn.onnx', classes = ['boots', 'gloves']");
    assert_eq!(at(0, "--track"), ["worn=none"]);
}

#[test]
fn each_head_has_its_line_of_labels_and_its_own_vote() {
    let scratch = described();
    let red = ["car.colour=red", "car.kind=van"];
    let at_20 = |flags: &str| {
        let results = run(&scratch, &format!("walk.mp4 -m model.onnx --then car.onnx {flags}"));
        answers(&results[20]["detections"][0]["attributes"])
    };
    assert_eq!(at_20(""), ["car.colour=green", "car.kind=other"]);
    assert_eq!(at_20("--track"), red);
    scratch.write("car.labels.txt", "van;other\nred;green");
    scratch.run("inspect car.onnx").ends(2, &["5 classes", "has 4 names"]);
}

const MODELS: &str = "line = [{ name = 'gate', from = [0.5, 1], to = [0.5, 0] }]
    model = [
      { path = 'model.onnx' },
      { path = 'inner.onnx', on = 'model' },
      { path = 'worn.onnx', on = 'model', on_classes = 'person' },
      { path = 'car.onnx', on = 'model' },
      { name = 'vector', path = 'colour.onnx', on = 'model', family = 'embedding' },
      { path = 'plate.onnx', on = 'inner' },
    ]\n";

fn with_alerts(scratch: &Scratch, conditions: &[&str]) -> crate::support::Outcome {
    scratch.write("plate.onnx", classifier(&[("out", "Identity", &[[1.0, 0.0]; 9])]));
    scratch.write("plate.alphabet.txt", "A\n1\n_");
    let alert = |(name, keys)| format!("[[alert]]\nname = '{name}'\non = 'gate'\n{keys}\n");
    let alerts = String::from_iter(conditions.iter().enumerate().map(alert));
    scratch.write("c.toml", format!("{MODELS}{alerts}"));
    scratch.run("run walk.mp4 --backend cpu -c c.toml --jsonl -")
}

#[test]
fn an_alert_may_ask_for_any_label_or_head() {
    let conditions = [
        "attributes = { worn = 'vest' }",
        "attributes = { worn = ['boots', 'none'] }",
        "attributes = { 'worn.hat' = 'hat', 'car.kind' = 'van', plate = 'a-a a' }",
        "attributes = { 'car.colour' = 'other' }",
        "attributes = { car = 'red' }",
    ];
    let results = with_alerts(&described(), &conditions).success().results();
    let events = results.iter().flat_map(|result| result["events"].as_array().unwrap());
    let alerts = events.filter(|event| event["type"] == "alert").map(|event| &event["name"]);
    assert_eq!(Vec::from_iter(alerts), ["0", "2", "4"]);
}

#[test]
fn an_alert_whose_attributes_can_never_hold_is_refused() {
    let scratch = described();
    for (attributes, words) in [
        (
            "{ worn = ['hat', 'vst'] }",
            "never `vst`: its answers are hat, vest, boots, gloves, none; did you mean `vest`?",
        ),
        ("{ 'car.kind' = 'red' }", "its answers are van, other"),
        ("{ 'car.color' = 'red' }", "did you mean `car.colour`?"),
        ("{ wron = 'hat' }", "no model of that name runs on objects; did you mean `worn`?"),
        ("{ worn = [] }", "lists no answer"),
        ("{ inner = 'person' }", "finds boxes"),
        ("{ vector = 'red' }", "gives vectors"),
        ("{ plate = 'a-B' }", "its alphabet has no `B`"),
        ("{ plate = 'AA11' }", "at most 3 symbols"),
        ("{ worn = 'hat' }\nclasses = 'car'", "`on_classes` leave out"),
    ] {
        let refusal = with_alerts(&scratch, &[&format!("attributes = {attributes}")]);
        assert!(refusal.ends(2, &["alert `0`", words]).results().is_empty());
    }
}
