//! Label files with numbers before the names, against the model's number of classes.

use super::*;

/// A classifier of four classes, the first its best.
fn names_from(file: &str, flags: &str) -> Outcome {
    let scratch = scratch_with(&canned(8, &[("logits", &[1, 4], vec![4.0, 3.0, 2.0, 1.0])], &[]));
    scratch.write("names.txt", file);
    run(&scratch, &format!("--labels names.txt {flags}"))
}

#[test]
fn each_name_goes_to_the_class_that_its_number_means() {
    let cases: [(&str, &str, &[&str]); 8] = [
        ("a;b;c;d;\n", "", &["a", "b", "c", "d"]),
        ("a;1\nb;2\nc;3\nd;4", "", &["a;1", "b;2", "c;3", "d;4"]),
        ("0  a\n1  b\n2  c\n3  d", "", &["a", "b", "c", "d"]),
        ("1 a\n2 b\n3 c\n4 d", "", &["a", "b", "c", "d"]),
        ("1: a\n2: b\n3: c", "", &["0", "a", "b", "c"]),
        ("0,a\n2,c", "", &["a", "1", "c", "3"]),
        ("0 a\n1 car\n2 c\n3 car", "--classes car", &["car", "car"]),
        ("1 euro\n2 euro\n5 euro\n10 euro", "", &["1 euro", "2 euro", "5 euro", "10 euro"]),
    ];
    for (file, flags, names) in cases {
        let result = names_from(file, flags).success().results().remove(0);
        let top = result["top"].as_array().unwrap();
        assert_eq!(Vec::from_iter(top.iter().map(|class| &class["label"])), names, "{file}");
    }
}

#[test]
fn rf_detr_names_its_classes_in_its_metadata() {
    let logits = table([300, 5], -30.0, &[(7, &[-30.0, -30.0, 0.0])]);
    let outputs: [Canned; 2] =
        [("dets", &[1, 300, 4], vec![0.5; 1200]), ("labels", &[1, 300, 5], logits)];
    let contract = r#"{"num_classes": 4, "class_id_to_name": {"1": "nut", "2": "bolt"}}"#;
    let model = canned(128, &outputs, &[("rfdetr_inference", contract)]);
    assert_eq!(found(&result(&scratch_with(&model), ""))[0].0, "bolt");
}

#[test]
fn more_classes_than_memory_could_name_are_refused() {
    let graph = GraphWriter::default();
    graph.output("logits", graph.input("images", FLOAT, &[1, 3, 8, 8]), FLOAT, &[1, 1 << 26]);
    run(&scratch_with(&graph.finish(&[])), "").ends(2, &["model.onnx", "the limit is 4000000"]);
}

#[test]
fn the_numbers_of_another_model_are_refused() {
    names_from("0 a\n1 b", "").ends(2, &["4 classes", "names.txt has 2 names"]);
    names_from("1 a\n2 b\n4 c\n7 d", "").ends(2, &["4 classes", "numbers up to 7"]);
}
