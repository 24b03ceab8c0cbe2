//! `roi`: only a part of the frame goes to the model, and results stay in the whole frame's pixels.

use serde_json::{Value, json};

use crate::support::{Scratch, onnx, with_model};

/// `two.png`, 192x192, has a white box at 24,48 to 48,80 and another at 120,112 to 160,176.
fn two_boxes(model: Vec<u8>) -> Scratch {
    let scratch = with_model(model);
    scratch.sh("ffmpeg -v error -f lavfi -i color=black:s=192x192,format=rgb24,\
         drawbox=24:48:24:32:white:fill,drawbox=120:112:40:64:white:fill -frames:v 1 two.png");
    scratch
}

fn run(scratch: &Scratch, args: &str) -> Vec<Value> {
    let mut results = scratch
        .run(&format!("run -m model.onnx --backend cpu --jsonl - {args}"))
        .success()
        .results();
    results.sort_by_key(|result| result["source"].to_string());
    results
}

#[test]
fn each_source_shows_the_model_its_own_region_or_else_the_configs() {
    let scratch = two_boxes(onnx::spotter());
    let boxes = |args| {
        Value::from_iter(run(&scratch, args).iter().map(|it| it["detections"][0]["box"].clone()))
    };
    assert_eq!(boxes("two.png"), json!([[24.0, 48.0, 160.0, 176.0]]));
    assert_eq!(boxes("two.png --roi 0.5,0.5,1,1"), json!([[120.0, 112.0, 160.0, 176.0]]));
    assert_eq!(boxes("two.png --roi 0.5,0,1,0.5"), json!([null]));
    scratch.write("c.toml", "roi = [0, 0, 0.5, 0.5]\nsource = [{ uri = 'two.png' }, { uri = 'two.png', roi = [0.75, 0.5, 1, 1] }]");
    assert_eq!(boxes("-c c.toml"), json!([[24.0, 48.0, 48.0, 80.0], [144.0, 112.0, 160.0, 176.0]]));
}

#[test]
fn a_region_is_of_the_upright_frame() {
    let scratch = two_boxes(onnx::spotter());
    // ffmpeg 6 moved the tag to an input option.
    scratch.sh("ffmpeg -v error -i two.png -vf transpose=1 -pix_fmt yuv420p -qp 0 side.mp4
         ffmpeg -v quiet -display_rotation 90 -i side.mp4 -c copy r.mp4 ||
         ffmpeg -v error -i side.mp4 -c copy -metadata:s:v rotate=90 r.mp4");
    let found = &run(&scratch, "r.mp4 --roi 0.5,0.5,1,1")[0]["detections"][0];
    assert_eq!(found["box"], json!([120.0, 112.0, 160.0, 176.0]));
}

#[test]
fn masks_cover_the_region_and_nothing_beside_it() {
    let scratch = two_boxes(onnx::semantic());
    scratch.write("c.toml", "preprocess = { resize = 'letterbox' }");
    let result = &run(&scratch, "two.png -c c.toml --family semantic --roi 0.5,0.25,0.75,1")[0];
    let mut covered = 0;
    for found in result["detections"].as_array().unwrap() {
        let [x1, y1, x2, _]: [f64; 4] = serde_json::from_value(found["box"].clone()).unwrap();
        assert!(
            x1 >= 96.0 && y1 >= 48.0 && x2 <= 144.0 && found["mask"]["size"] == json!([192, 192])
        );
        let inside = found["mask"]["counts"].as_array().unwrap().iter().skip(1).step_by(2);
        covered += inside.map(|run| run.as_u64().unwrap()).sum::<u64>();
    }
    assert_eq!(covered, 48 * 144);
}
