//! Chains and tiles of trained models, on labelled pictures.

use serde_json::Value;

use super::run;
use crate::support::{Scratch, corpus};

fn model(name: &str) -> String {
    corpus(&format!("models/{name}.onnx"))
}

fn detections(result: &Value) -> &[Value] {
    result["detections"].as_array().unwrap()
}

fn iou(a: [f64; 4], b: [f64; 4]) -> f64 {
    let area = |[x1, y1, x2, y2]: [f64; 4]| (x2 - x1).max(0.0) * (y2 - y1).max(0.0);
    let both = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    both / (area(a) + area(b) - both)
}

/// How many of the corpus's plates are among the texts of their pictures' results.
fn plates_read(results: &[Value]) -> usize {
    let labels = std::fs::read_to_string(corpus("plates/labels.tsv")).unwrap().replace('O', "0");
    let is_read = |line: &&str| {
        let (file, text) = (line.split('\t').next().unwrap(), line.rsplit('\t').next().unwrap());
        let result =
            results.iter().find(|it| it["file"].as_str().unwrap().ends_with(&format!("/{file}")));
        let texts =
            detections(result.unwrap()).iter().filter_map(|found| found["attributes"].as_object());
        texts
            .flat_map(|all| all.values())
            .any(|read| read["label"].as_str().unwrap().replace('O', "0") == text)
    };
    labels.lines().filter(is_read).count()
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn a_detector_and_a_reader_read_the_plates() {
    let (plates, reader) = (model("plate_yolov8n_w8_dynamic"), model("cct_xs_v1_global"));
    let results = run(
        &Scratch::new(),
        &format!("{} -m {plates} --imgsz 320 --then {reader}", corpus("plates")),
    );
    let read = plates_read(&results);
    assert!(read >= 35, "{read} of 36");
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn the_dashcams_cars_are_white_and_black() {
    let scratch = Scratch::new();
    scratch.write(
        "c.toml",
        format!(
            "track = true\nconf = 0.5\n[[model]]\nname = 'cars'\npath = '{}'\nclasses = 'car'
        [[model]]\nname = 'colour'\npath = '{}'\non = 'cars'
        preprocess = {{ channels = 'bgr', scale = 1, mean = 127.5, std = 1 }}",
            model("yolo11n_w8_dynamic"),
            model("car_colour")
        ),
    );
    let results = run(
        &scratch,
        &format!("{} -c c.toml --max-frames 5", corpus("video/dashcam-cars-720p.mp4")),
    );
    let near = detections(&results[4]).iter().filter(|car| car["box"][0].as_f64() > Some(700.0));
    let mut colours =
        Vec::from_iter(near.map(|car| car["attributes"]["colour"]["label"].as_str().unwrap()));
    colours.sort_unstable();
    assert_eq!(colours, ["black", "white"]);
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn tiles_find_the_aerial_photos_vehicles_once_each() {
    let photo = corpus("aerial/0000001_02999_d_0000005.jpg");
    let result =
        &run(&Scratch::new(), &format!("{photo} -m {} --tile 640", model("yolo11n_w8_dynamic")))[0];
    let is_vehicle =
        |found: &&Value| ["car", "truck", "bus"].contains(&found["label"].as_str().unwrap());
    let bbox = |found: &Value| serde_json::from_value(found["box"].clone()).unwrap();
    let found: Vec<[f64; 4]> = detections(result).iter().filter(is_vehicle).map(bbox).collect();
    let [width, height] = ["width", "height"].map(|side| result[side].as_f64().unwrap());
    let labels = std::fs::read_to_string(photo.replace(".jpg", ".txt")).unwrap();
    let rows = labels
        .lines()
        .map(|line| Vec::from_iter(line.split(' ').map(|it| it.parse::<f64>().unwrap())));
    let matches = Vec::from_iter(rows.filter(|row| row[0] <= 3.0).map(|row| {
        let [x, y, w, h] =
            [row[1] * width, row[2] * height, row[3] * width / 2.0, row[4] * height / 2.0];
        found.iter().filter(|&&bbox| iou(bbox, [x - w, y - h, x + w, y + h]) > 0.4).count()
    }));
    assert!(
        matches.iter().sum::<usize>() >= 9 && matches.iter().all(|&count| count <= 1),
        "{matches:?}"
    );
}
