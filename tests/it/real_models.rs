//! Published models on COCO photos, with no flag to say what they are. The closer comparison with
//! OpenCV and ONNX Runtime is `scripts/compare_reference.py`.

use serde_json::Value;

use crate::support::{Scratch, corpus};

fn result(model: &str, image: &str) -> Value {
    let scratch = Scratch::new();
    let mut command = scratch.command("run --backend cpu --jsonl - --conf 0.4 -m");
    command.arg(model).arg(corpus(&format!("images/{image}")));
    scratch.start(&mut command).wait().success().results().remove(0)
}

fn detections(model: &str, image: &str) -> Vec<Value> {
    serde_json::from_value(result(model, image)["detections"].take()).unwrap()
}

fn model(name: &str) -> String {
    corpus(&format!("models/{name}.onnx"))
}

fn numbers<const N: usize>(value: &Value) -> [f64; N] {
    std::array::from_fn(|index| value[index].as_f64().unwrap())
}

fn area([x1, y1, x2, y2]: [f64; 4]) -> f64 {
    (x2 - x1).max(0.0) * (y2 - y1).max(0.0)
}

fn overlap(a: &Value, b: &Value) -> f64 {
    let (a, b): ([f64; 4], [f64; 4]) = (numbers(&a["box"]), numbers(&b["box"]));
    let both = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    both / (area(a) + area(b) - both)
}

/// What the transformers library's DETR finds in three of the photos.
fn detr_reference() -> Vec<Value> {
    let text = std::fs::read(corpus("models/detr_reference.json")).unwrap();
    serde_json::from_value(serde_json::from_slice::<Value>(&text).unwrap()["images"].take())
        .unwrap()
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn the_default_model_finds_what_transformers_does() {
    for image in detr_reference() {
        let found = detections("detr-resnet-50", image["file"].as_str().unwrap());
        let (expected, score) = (image["detections"].as_array().unwrap(), |found: &Value| {
            found["score"].as_f64().unwrap()
        });
        for wanted in expected {
            let matches = |found: &Value| {
                (&found["class"], &found["label"]) == (&wanted["class_id"], &wanted["label"])
                    && overlap(found, wanted) > 0.9
                    && (score(found) - score(wanted)).abs() < 0.05
            };
            assert!(found.iter().any(matches), "{wanted} is not among {found:?}");
        }
        assert!(found.iter().filter(|found| score(found) > 0.55).count() <= expected.len());
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn each_detector_finds_the_person_that_detr_does() {
    let image = &detr_reference()[0];
    for name in [
        "yolox_nano",
        "yolox_nano_dynamic",
        "yolov5n_fp16",
        "yolov8n_int8",
        "yolov8n-seg_int8_320",
        "yolo11n-pose_w8_derived",
    ] {
        let found = detections(&model(name), image["file"].as_str().unwrap());
        let is_the_person = |found: &Value| {
            found["label"] == "person" && overlap(found, &image["detections"][0]) > 0.8
        };
        assert!(found.iter().any(is_the_person), "{name}: {found:?}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn a_stop_signs_mask_fills_as_much_of_its_box_as_an_octagon() {
    let sign = detections(&model("yolov8n-seg_int8_320"), "stop-sign-297343.jpg").remove(0);
    let counts: Vec<u32> = serde_json::from_value(sign["mask"]["counts"].clone()).unwrap();
    assert_eq!((sign["label"].as_str(), counts.iter().sum()), (Some("stop sign"), 640 * 432));
    let share =
        f64::from(counts.iter().skip(1).step_by(2).sum::<u32>()) / area(numbers(&sign["box"]));
    assert!((0.7..0.9).contains(&share), "{share}");
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn people_who_stand_have_their_joints_in_order_inside_their_boxes() {
    let people = detections(&model("yolo11n-pose_w8_derived"), "people-252219.jpg");
    assert_eq!(people.len(), 3);
    for person in people {
        let [left, top, right, bottom] = numbers(&person["box"]);
        let [shoulder, hip, knee, ankle] =
            [5, 11, 13, 15].map(|joint| numbers::<3>(&person["keypoints"][joint]));
        assert!([top, shoulder[1], hip[1], knee[1], ankle[1], bottom].is_sorted(), "{person}");
        assert!([left, hip[0], right].is_sorted(), "{person}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn squeezenet_knows_elephants() {
    let best = result(&model("squeezenet_fp16"), "elephants-286994.jpg")["top"][0].take();
    assert!(
        ["African elephant", "Indian elephant", "tusker"]
            .contains(&best["label"].as_str().unwrap()),
        "{best}"
    );
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn mnist_reads_a_drawn_seven() {
    let scratch = Scratch::new();
    let is_ink = |x: u32, y: u32| {
        ((12..44).contains(&x) && (12..17).contains(&y))
            || ((12..48).contains(&y) && (x + y / 2).abs_diff(47) < 3)
    };
    let seven =
        image::GrayImage::from_fn(56, 56, |x, y| image::Luma([if is_ink(x, y) { 255 } else { 0 }]));
    seven.save(scratch.path("seven.png")).unwrap();
    let mut command = scratch.command("run seven.png --backend cpu --jsonl - -m");
    let results = scratch.start(command.arg(model("mnist-8"))).wait().success().results();
    assert_eq!(results[0]["top"][0]["label"], "7");
}
