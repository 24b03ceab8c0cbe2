//! Who counts: lists, `with` and `without`.

use super::*;
use crate::support::{json_lines, wait_for};

const GATE: &str = "[[line]]\nname = 'gate'\nfrom = [0.5, 1]\nto = [0.5, 0]\n";
const STRANGERS: &str = "attributes = { plate = { not_in = 'staff.txt' } }\n";

/// Three cars cross one after another, and each one's plate is read only after that.
fn with_cars() -> Scratch {
    let result = |frame: usize| {
        let x = 100 + 8 * (frame % 100);
        let car =
            json!({"class": 2, "label": "car", "score": 0.9, "box": [x - 50, 400, x + 50, 480]});
        let text = ["AB123CD", "KI77O", "ZZ9"][frame / 100];
        let plate = json!({"class": 0, "label": "plate", "score": 0.9, "box": [x - 9, 460, x + 9, 470],
            "parent": 0, "attributes": {"plate": {"label": text, "score": 0.9}}});
        let detections = if x > 560 { json!([car, plate]) } else { json!([car]) };
        let line = json!({"v": 1, "source": "cam", "frame": frame, "pts_ms": frame * 100,
            "width": 1000, "height": 1000, "latency_ms": 0, "detections": detections});
        format!("{line}\n")
    };
    let scratch = Scratch::new();
    scratch.write("r.jsonl", String::from_iter((0..300).map(result)));
    scratch.write("c.toml", format!("{GATE}{STRANGERS}"));
    scratch
}

fn events(results: &[Value]) -> impl Iterator<Item = &Value> {
    results.iter().flat_map(|result| result["events"].as_array().unwrap())
}

#[test]
fn a_list_is_read_as_people_save_it() {
    let scratch = with_cars();
    let utf16 = "\u{feff}Plate\tName\r\nAB123CD\tJo\r\nKI77O\tAl\r\n".encode_utf16();
    for list in [
        b"AB123CD\nKI77O".to_vec(),
        "\u{feff}# staff\r\n\r\nab-123 cd  # Jo\r\nK1\u{a0}770\r\n# ZZ9\r\n".into(),
        b"\"plate\";\"name\"\r\"AB123CD\";\"Jo\"\r\"KI77O\";\r".to_vec(),
        utf16.flat_map(u16::to_le_bytes).collect(),
    ] {
        scratch.write("staff.txt", list);
        let results = scratch.run("replay r.jsonl -c c.toml --jsonl -").success().results();
        let plates = events(&results).map(|event| &event["attributes"]["plate"]["label"]);
        assert_eq!(Vec::from_iter(plates), ["ZZ9"]);
    }
}

#[test]
fn a_list_that_is_missing_or_wrong_is_refused_and_never_overwritten() {
    let scratch = with_cars();
    scratch.run("replay r.jsonl -c c.toml").ends(2, &["c.toml: line 5", "no list file staff.txt"]);
    scratch.write("staff.txt", "AB123CD\n");
    let refused = scratch.run("replay r.jsonl -c c.toml --jsonl staff.txt");
    assert!(refused.code != Some(0) && scratch.read("staff.txt") == "AB123CD\n");
    for (keys, words) in [
        ("attributes.plate.not-in = 'staff.txt'", "did you mean `not_in`?"),
        ("attributes.plate = { in = ['A'], not_in = ['B'] }", "not both"),
        ("attributes.plate = true", "expected models' answers"),
        ("min_score = 60", "from 0 to 1"),
    ] {
        scratch.write("c.toml", format!("{GATE}{keys}"));
        scratch.run("replay r.jsonl -c c.toml").ends(2, &[words]);
    }
}

#[test]
fn with_and_without_ask_a_detector_on_objects() {
    let scratch = walk();
    scratch.write("inner.labels.txt", "helmet\nvest\n");
    let counted = |model: &str, keys: &str| {
        let models = format!(
            "model = [{{ path = 'model.onnx' }}, {{ path = 'inner.onnx', on = 'model'{model} }}]"
        );
        scratch.write("c.toml", format!("{models}\n{GATE}{keys}"));
        scratch.run("run walk.mp4 --backend cpu -c c.toml --jsonl -")
    };
    for (model, keys, expected) in [
        ("", "with = ['helmet']", 1),
        ("", "without = ['helmet']", 0),
        ("", "without = ['vest']", 1),
        (", min_size = 100", "without = ['vest']", 0),
    ] {
        let results = counted(model, keys).success().results();
        assert_eq!(events(&results).count(), expected, "{model} {keys}");
    }
    counted("", "with = ['vest']\nwithout = ['vest']").ends(2, &["line `gate`", "in both"]);
    counted("", "without = ['helmt']").ends(2, &["line `gate`", "did you mean `helmet`?"]);
}

#[test]
fn a_reload_reads_the_list_again() {
    let scratch = walk();
    scratch.write("list.txt", "red\n");
    scratch.write("c.toml", format!("{GATE}attributes.colour.not_in = 'list.txt'"));
    let args =
        "run walk.mp4 --loop --backend cpu -m model.onnx --then colour.onnx -c c.toml --jsonl -";
    let run = scratch.start(&mut scratch.command(args));
    let results = || json_lines(&run.stdout());
    wait_for("two passes", || (results().len() > 100).then_some(()));
    assert_eq!(events(&results()).count(), 0);
    scratch.write("list.txt", "blue\n");
    run.signal("HUP");
    wait_for("a crossing", || events(&results()).next().map(drop));
}
