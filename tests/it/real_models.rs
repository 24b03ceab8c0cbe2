//! Published models on COCO photos, with no flag to say what they are. The closer comparison with
//! OpenCV and ONNX Runtime is `scripts/compare_reference.py`.

use image::{Rgb, RgbImage};
use serde_json::Value;

use crate::support::{Scratch, corpus};

fn result(model: &str, image: &str) -> Value {
    // That is the default, but for DETR, which then gives all of its boxes.
    let scratch = Scratch::new();
    let mut command = scratch.command("run --backend cpu --jsonl - --conf 0.25 -m");
    command.arg(model).arg(photo(image));
    scratch.start(&mut command).wait().success().results().remove(0)
}

fn detections(model: &str, image: &str) -> Vec<Value> {
    serde_json::from_value(result(model, image)["detections"].take()).unwrap()
}

fn model(name: &str) -> String {
    corpus(&format!("models/{name}.onnx"))
}

fn photo(name: &str) -> String {
    corpus(&format!("images/{name}"))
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

fn is_same_class(found: &Value, reference: &Value) -> bool {
    (&found["class"], &found["label"]) == (&reference["class_id"], &reference["label"])
}

/// Scales bilinearly in the fixed-point steps of OpenCV, which made the reference's inputs. DETR's
/// doubtful scores move by 0.05 with the last bit of a pixel, and framepipe's own scaling keeps
/// the fractions.
fn scaled_as_for_the_reference(photo: &RgbImage, width: u32, height: u32) -> RgbImage {
    let taps = |at: u32, from: u32, to: u32| {
        let centre = (f64::from(at) + 0.5) * f64::from(from) / f64::from(to) - 0.5;
        let (first, weight) = (centre as u32, (centre.max(0.0).fract() * 2048.0).round() as u32);
        [(first, 2048 - weight), ((first + 1).min(from - 1), weight)]
    };
    RgbImage::from_fn(width, height, |x, y| {
        let (columns, rows) = (taps(x, photo.width(), width), taps(y, photo.height(), height));
        Rgb([0, 1, 2].map(|channel| {
            let [upper, lower] = rows.map(|(y, down)| {
                let [left, right] =
                    columns.map(|(x, across)| u32::from(photo[(x, y)][channel]) * across);
                (((left + right) >> 4) * down) >> 16
            });
            ((upper + lower + 2) >> 2) as u8
        }))
    })
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn oriented_boxes_cover_every_labelled_vehicle() {
    let found = detections(&model("yolo26n-obb_raw_w8"), "../aerial/P1888.png");
    let labels = std::fs::read_to_string(corpus("aerial/P1888.txt")).unwrap();
    let holds = |turned: [f64; 5], [x, y]: [f64; 2]| {
        let ((sin, cos), x, y) = (turned[4].sin_cos(), x - turned[0], y - turned[1]);
        (x * cos + y * sin).abs() <= turned[2] / 2.0 && (y * cos - x * sin).abs() <= turned[3] / 2.0
    };
    let mut count = 0;
    for label in labels.lines().skip(2) {
        let values: Vec<f64> = label.split(' ').take(8).map(|word| word.parse().unwrap()).collect();
        let corners = values.as_chunks::<2>().0;
        let centre = |axis: usize| corners.iter().map(|corner| corner[axis]).sum::<f64>() / 4.0;
        // Each corner, pulled a little towards the centre, lies in a box that is not much larger.
        let inner = |corner: &[f64; 2]| [0, 1].map(|axis| 0.6 * corner[axis] + 0.4 * centre(axis));
        let side =
            |a: usize| (corners[a][0] - corners[a + 1][0]).hypot(corners[a][1] - corners[a + 1][1]);
        let fits = |turned: [f64; 5]| {
            turned[2] * turned[3] < 2.0 * side(0) * side(1)
                && corners.iter().all(|corner| holds(turned, inner(corner)))
        };
        assert!(found.iter().any(|found| fits(numbers(&found["rotated"]))), "{label}");
        count += 1;
    }
    assert!(count == 64 && found.len() <= 72, "{} boxes", found.len());
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn yunet_finds_the_faces_that_opencv_does() {
    let faces = |image: &str| {
        let flags = format!("-m {} --conf 0.6 --iou 0.3 --jsonl -", model("yunet_n_640_640"));
        let run = Scratch::new().run(&format!("run {} --backend cpu {flags}", photo(image)));
        run.success().results()[0]["detections"].as_array().unwrap().clone()
    };
    assert_eq!(faces("crowd-329323.jpg").len(), 11);
    // The box, the nose and the score from OpenCV 5.1's FaceDetectorYN.
    let expected = [
        [84.41, 174.24, 102.18, 199.46, 101.03, 188.77, 0.83],
        [345.04, 186.14, 363.07, 206.8, 354.04, 197.31, 0.82],
        [536.35, 182.61, 553.4, 202.21, 538.43, 192.81, 0.75],
    ];
    let found = faces("people-252219.jpg");
    assert_eq!(found.len(), expected.len());
    for (face, expected) in found.iter().zip(expected) {
        let places =
            numbers::<4>(&face["box"]).into_iter().chain(numbers::<2>(&face["keypoints"][2]));
        assert!(places.zip(expected).all(|(a, b)| (a - b).abs() < 0.2), "{face}");
        assert!((face["score"].as_f64().unwrap() - expected[6]).abs() < 0.01, "{face}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn an_ssd_finds_the_faces_that_onnx_runtime_does() {
    let found = detections(&model("version-RFB-320"), "people-252219.jpg");
    assert!(found.len() == 4 && found.iter().all(|face| face["class"] == 1), "{found:?}");
    for expected in [[346, 184, 364, 204], [81, 173, 103, 199]] {
        let expected = serde_json::json!({"box": expected});
        assert!(found[..2].iter().any(|face| overlap(face, &expected) > 0.8), "{found:?}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn both_kinds_of_reader_read_a_plate_with_the_alphabet_beside_them() {
    let scratch = Scratch::new();
    let car = image::open(corpus("plates/eu2.jpg")).unwrap();
    car.crop_imm(141, 259, 139, 32).save(scratch.path("plate.bmp")).unwrap();
    for name in ["cct_xs_v1_global", "en_number_mobile_v2.0_rec"] {
        let read =
            scratch.run(&format!("run plate.bmp --backend cpu --jsonl - -m {}", model(name)));
        assert_eq!(read.success().results()[0]["top"][0]["label"], "GWAGEN", "{name}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn osnet_is_an_embedding() {
    let found = result(&model("osnet_x0_25_msmt17"), "people-252219.jpg");
    let square: f64 = numbers::<512>(&found["embedding"]).iter().map(|value| value * value).sum();
    assert!((square - 1.0).abs() < 0.001, "{square}");
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn the_default_model_gives_the_numbers_of_transformers_for_the_same_pixels() {
    let scratch = Scratch::new();
    for image in detr_reference() {
        let photo = image::open(photo(image["file"].as_str().unwrap())).unwrap().into_rgb8();
        scaled_as_for_the_reference(&photo, 640, 384).save(scratch.path("input.png")).unwrap();
        let results =
            scratch.run("run input.png --backend cpu --conf 0.5 --jsonl -").success().results();
        let [found, expected] =
            [&results[0], &image].map(|all| all["detections"].as_array().unwrap());
        assert_eq!(found.len(), expected.len());
        for wanted in expected {
            let matches = |found: &Value| {
                let is_near = |edge: usize| {
                    let (side, input) = [(photo.width(), 640.0), (photo.height(), 384.0)][edge % 2];
                    let wanted =
                        (numbers::<4>(&wanted["box"])[edge] / f64::from(side)).clamp(0.0, 1.0);
                    (numbers::<4>(&found["box"])[edge] - wanted * input).abs() < 0.1
                };
                let [ours, theirs] = [found, wanted].map(|one| one["score"].as_f64().unwrap());
                is_same_class(found, wanted) && (ours - theirs).abs() < 0.001 && (0..4).all(is_near)
            };
            assert!(found.iter().any(matches), "{wanted} is not among {found:?}");
        }
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn detr_finds_in_the_photos_what_transformers_does() {
    for image in detr_reference() {
        let found = detections("detr-resnet-50", image["file"].as_str().unwrap());
        let expected = image["detections"].as_array().unwrap();
        for wanted in expected {
            let matches =
                |found: &Value| is_same_class(found, wanted) && overlap(found, wanted) > 0.9;
            assert!(found.iter().any(matches), "{wanted} is not among {found:?}");
        }
        let confident = found.iter().filter(|found| found["score"].as_f64().unwrap() > 0.55);
        assert!(confident.count() <= expected.len());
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
fn squeezenet_knows_a_cat_a_dock_and_a_train() {
    for (image, label) in [
        ("cats-555705.jpg", "tabby"),
        ("boats-511321.jpg", "dock"),
        ("train-565778.jpg", "passenger car"),
    ] {
        assert_eq!(result(&model("squeezenet_fp16"), image)["top"][0]["label"], label);
    }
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
    let mut command = scratch.command("run seven.png --backend cpu --jsonl - --conf 0.25 -m");
    let results = scratch.start(command.arg(model("mnist-8"))).wait().success().results();
    assert_eq!(results[0]["top"][0]["label"], "7");
}
