//! `tile`, `min_size` and `[[ignore]]`.

use serde_json::{Value, json};

use super::{run, walk};
use crate::support::{onnx, with_model};

fn boxes(result: &Value) -> Value {
    result["detections"].as_array().unwrap().iter().map(|found| found["box"].clone()).collect()
}

#[test]
fn tiles_find_what_the_frame_is_too_coarse_for_and_join_it_across_seams() {
    let scratch = with_model(onnx::spotter());
    // Shrunk to the model's 96 pixels, a line of two pixels falls between the samples.
    scratch.sh("ffmpeg -v error -f lavfi -i color=black:s=768x768,format=rgb24,\
         drawbox=40:200:300:2:white:fill,drawbox=600:600:2:2:white:fill -frames:v 1 thin.png");
    assert_eq!(boxes(&run(&scratch, "thin.png -m model.onnx")[0]), json!([]));
    for overlap in [0.0, 0.2] {
        let result =
            &run(&scratch, &format!("thin.png -m model.onnx --tile 96 --tile-overlap {overlap}"))
                [0];
        assert_eq!(
            boxes(result),
            json!([[40.0, 200.0, 340.0, 202.0], [600.0, 600.0, 602.0, 602.0]])
        );
    }
    scratch.write("c.toml", "[[source]]\nuri = 'thin.png'\ntile = 96\nroi = [0.5, 0.5, 1, 1]");
    assert_eq!(
        boxes(&run(&scratch, "-c c.toml -m model.onnx")[0]),
        json!([[600.0, 600.0, 602.0, 602.0]])
    );

    let refused = |args: &str, words| {
        scratch.run(&format!("run thin.png --backend cpu {args}")).ends(2, &[words])
    };
    scratch.write("colour.onnx", onnx::classifier());
    refused("-m colour.onnx --tile 96", "tile needs a model that finds boxes");
    refused("-m model.onnx --tile 96 --tile-overlap 20", "a share of a tile");
}

#[test]
fn a_source_with_too_many_tiles_fails_alone() {
    let scratch = walk();
    let alone = run(&scratch, "walk.mp4 -m model.onnx --tile 96").len();
    scratch.sh("ffmpeg -v error -f lavfi -i color=s=3840x2160:d=0.2 -preset ultrafast 4k.mp4");
    scratch.write("c.toml", "source = ['4k.mp4', 'walk.mp4']\ntile = 96");
    let outcome =
        scratch.run("run -c c.toml -m model.onnx --backend cpu --jsonl - --summary s.json");
    let results = outcome.ends(1, &["4k: ", "the limit is 1024"]).results();
    assert!(results.len() == alone && results.iter().all(|it| it["source"] == "walk"));
    let summary = scratch.json("s.json");
    assert!(summary["sources"][0]["error"].is_string() && summary["sources"][1]["error"].is_null());
}

#[test]
fn small_and_ignored_boxes_are_left_out_with_what_is_in_them_in_a_run_and_in_replay() {
    let scratch = walk();
    let chain = "-m model.onnx --then inner.onnx";
    scratch.run(&format!("run walk.mp4 --backend cpu {chain} --jsonl all.jsonl")).success();
    let left = "points = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]";
    let low = "points = [[0, 0.6], [1, 0.6], [1, 1], [0, 1]]";
    for (config, first, last) in [
        ("min_size = 32".to_owned(), 2, 2),
        ("min_size = 33".to_owned(), 0, 0),
        (format!("[[ignore]]\n{left}"), 0, 2),
        (format!("[[ignore]]\n{left}\nclasses = ['car']"), 2, 2),
        (format!("[[ignore]]\n{low}\nsource = 'walk'"), 0, 0),
        (format!("[[ignore]]\n{low}\nanchor = 'center'"), 2, 2),
        (format!("[[source]]\nuri = 'walk.mp4'\nname = 'walk'\n[[source.ignore]]\n{left}"), 0, 2),
    ] {
        scratch.write("c.toml", &config);
        let source = if config.contains("uri") { "" } else { "walk.mp4" };
        let replayed = scratch.run("replay all.jsonl -c c.toml --jsonl -").success().results();
        for results in [run(&scratch, &format!("{source} {chain} -c c.toml")), replayed] {
            let counts =
                [0, 49].map(|frame| results[frame]["detections"].as_array().unwrap().len());
            assert_eq!(counts, [first, last], "{config}");
        }
    }
}
