//! What a release wrote still loads and replays whole, and what it read still works.

use std::collections::BTreeSet;
use std::path::Path;

use framepipe::Config;
use framepipe::report::{FrameReport, Summary};
use serde_json::{Value, json};

use crate::outputs::walk;
use crate::support::onnx::{self, GraphWriter, proto::FLOAT};
use crate::support::{Scratch, json_lines, wait_for};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
/// Each run's name and exit code.
const RUNS: [(&str, i32); 3] = [("counting", 0), ("models", 1), ("alerts", 0)];

/// A folder with the released files, and the fixtures that their configs name.
fn fixtures() -> Scratch {
    let scratch = walk();
    for file in std::fs::read_dir(RELEASED).unwrap().map(Result::unwrap) {
        scratch.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    let (pose, row) = (GraphWriter::default(), [16.0, 16.0, 8.0, 8.0, 0.9, 15.0, 14.0, 0.75]);
    pose.input("images", FLOAT, &[1, 3, 32, 32]);
    pose.output("output0", pose.floats(&[1, 8, 1], &row), FLOAT, &[1, 8, 1]);
    let metadata = [("task", "pose"), ("names", "{0: 'hand'}"), ("kpt_shape", "[1, 3]")];
    scratch.write("pose.onnx", pose.finish(&metadata));
    scratch.write("semantic.onnx", onnx::semantic());
    scratch.write("classifier.onnx", onnx::classifier());
    scratch.write("echo.onnx", onnx::echo(1, 1, None));
    scratch.write("broken.mp4", "not a video");
    let red = image::RgbImage::from_pixel(32, 32, image::Rgb([255, 0, 0]));
    red.save(scratch.path("red.png")).unwrap();
    scratch
}

/// Asserts that `now` has every value of `released`. Objects may have gained fields.
fn assert_keeps(now: &Value, released: &Value, path: &str) {
    match (now, released) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().for_each(|(key, value)| {
            assert_keeps(&now[key], value, &format!("{path}.{key}"));
        }),
        (Value::Array(now), Value::Array(released)) if now.len() == released.len() => {
            now.iter().zip(released).for_each(|(now, old)| assert_keeps(now, old, path));
        }
        _ => assert_eq!(now, released, "{path}"),
    }
}

/// The path and the type of each field in `value`.
fn fields(value: &Value, path: &str) -> BTreeSet<String> {
    match value {
        Value::Object(map) => {
            map.iter().flat_map(|(key, value)| fields(value, &format!("{path}.{key}"))).collect()
        }
        Value::Array(list) => {
            list.iter().flat_map(|item| fields(item, &format!("{path}[]"))).collect()
        }
        Value::Number(_) => [format!("{path}: number")].into(),
        Value::String(_) => [format!("{path}: string")].into(),
        Value::Bool(_) => [format!("{path}: boolean")].into(),
        Value::Null => BTreeSet::new(),
    }
}

fn lost_fields(now: &Value, released: &Value) -> Vec<String> {
    fields(released, "").difference(&fields(now, "")).cloned().collect()
}

/// Without what a better tracker may change: ids, speeds, predicted boxes and the very frames of
/// the events.
fn untracked(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            if fields.contains_key("inferred") {
                fields.remove("detections");
            }
            let tracked = ["track", "speed_kmh", "events", "mean_dwell_ms"];
            fields.retain(|key, _| !tracked.contains(&key.as_str()));
            fields.values_mut().for_each(|it| *it = untracked(it.take()));
        }
        Value::Array(list) => list.iter_mut().for_each(|it| *it = untracked(it.take())),
        _ => {}
    }
    value
}

/// `value` as it is written, in which an `f32` has its short form.
fn written(value: impl serde::Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
}

#[test]
fn every_released_key_still_loads() {
    let config = Config::load(&Path::new(RELEASED).join("every-key.toml")).unwrap();
    assert_eq!((config.conf, config.device, config.repeat), (0.5, 1, true));
    assert_eq!((config.models.len(), config.sources.len()), (2, 3));
    assert_eq!(config.sources[0].password.as_deref(), Some("example"));
    assert_eq!((config.lines[0].to, config.zones[0].points.len()), ([0.5, 1.0], 3));
    assert_eq!(config.mqtt.unwrap().max_queued_events, Some(50));

    let config = Config::load(&Path::new(RELEASED).join("every-key-7b25d96.toml")).unwrap();
    assert_eq!((config.tile, config.keep_gib, config.resume), (Some(640), Some(1.5), true));
    assert_eq!((config.models[1].margin, config.sources[0].detect_fps), (Some(0.1), Some(2.0)));
    assert_eq!((config.alerts[0].hours[0], config.alerts[1].more_than), ([1320, 360], Some(4)));
    assert!(config.serve.unwrap().control && config.mqtt.unwrap().home_assistant);
}

#[test]
fn every_released_command_and_flag_is_still_accepted() {
    let scratch = Scratch::new();
    // Help is given only once all that comes before it has been understood.
    scratch.run("run --no-such-flag --help").ends(2, &[]);
    let first = include_str!("../released/commands.txt").lines();
    for command in first.chain(include_str!("../released/commands-7b25d96.txt").lines()) {
        scratch.run(&format!("{command} --help")).success();
    }
}

#[test]
fn released_results_and_summaries_load_and_replay_whole() {
    let scratch = fixtures();
    for name in ["counting.json", "models.json", "dropped.json", "alerts.json"] {
        let summary: Summary = serde_json::from_str(&scratch.read(name)).unwrap();
        assert_keeps(&written(summary), &scratch.json(name), name);
    }
    for (name, _) in RUNS {
        let released = json!(json_lines(&scratch.read(&format!("{name}.jsonl"))));
        let reports: Vec<FrameReport> = serde_json::from_value(released.clone()).unwrap();
        assert_keeps(&written(reports), &released, name);
        let replay = scratch.run(&format!("replay {name}.jsonl -c {name}.toml --jsonl -"));
        let replayed = json!(replay.success().results());
        assert_keeps(&untracked(replayed), &untracked(released), name);
    }
    scratch.run("replay counting.jsonl -c counting.toml --summary s.json --mot s.txt").success();
    let [now, released] = ["s.json", "counting.json"].map(|name| scratch.json(name));
    let [now, released] = [now, released].map(|it| untracked(it["sources"][0]["counts"].clone()));
    assert_keeps(&now, &released, "counts");
    let boxes = |name| {
        let without_id = |row: &str| Vec::from_iter(row.splitn(3, ',').step_by(2)).join(",");
        Vec::from_iter(scratch.read(name).lines().map(without_id))
    };
    assert_eq!(boxes("s.txt"), boxes("counting.txt"));
}

#[test]
fn the_released_configs_still_give_every_released_field() {
    let scratch = fixtures();
    for (name, code) in RUNS {
        let run = scratch.run(&format!("run -c {name}.toml --jsonl - --summary now.json"));
        let now = json!([run.ends(code, &[]).results(), scratch.json("now.json")]);
        let results = json_lines(&scratch.read(&format!("{name}.jsonl")));
        let released = json!([results, scratch.json(&format!("{name}.json"))]);
        assert_eq!(lost_fields(&now, &released), [""; 0], "{name}");
    }
}

/// Each metric's name and the names of its labels.
fn metrics(text: &str) -> Value {
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    Value::from_iter(samples.map(|sample| {
        let (name, labels) = sample.split_once(['{', ' ']).unwrap();
        let labels = labels.split(',').filter_map(|label| Some((label.split_once('=')?.0, "")));
        json!({name: [0, Value::from_iter(labels)]})
    }))
}

#[test]
fn every_released_route_still_answers_with_its_fields() {
    let scratch = fixtures();
    let mut command = scratch.command("run -c counting.toml --loop --serve 0");
    let run = scratch.start(command.env_remove("FRAMEPIPE_TOKEN"));
    let address = wait_for("the page's address", || {
        Some(run.stderr().split_once("live page: http://")?.1.split_once('/')?.0.to_owned())
    });
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let get = |route: &str| {
        let reply = agent.get(format!("http://{address}{route}")).call();
        reply.and_then(|mut reply| reply.body_mut().read_to_vec())
    };
    let text = |route: &str| String::from_utf8(get(route).expect(route)).unwrap();
    let parsed = |route: &str| serde_json::from_str::<Value>(&text(route)).expect(route);
    // By its third time through the clip, everything has been counted.
    let frames = || {
        let text = text("/metrics");
        let line =
            text.lines().find(|line| line.starts_with("framepipe_frames_processed_total"))?;
        line.rsplit_once(' ')?.1.parse::<u64>().ok()
    };
    wait_for("results", || frames().filter(|&frames| frames > 90));
    // The latency is a mean since an earlier sample, and null until a frame has followed that.
    let state = wait_for("a latency", || {
        Some(parsed("/state")).filter(|state| !state["sources"][0]["latency_ms"].is_null())
    });
    let now = json!([parsed("/healthz"), state, metrics(&text("/metrics"))]);
    let [health, state] = ["healthz.json", "state.json"].map(|name| scratch.json(name));
    let released = json!([health, state, metrics(&scratch.read("metrics.txt"))]);
    assert_eq!(lost_fields(&now, &released), [""; 0]);
    for route in ["/", "/page.css", "/page.js", "/editor.js"] {
        assert!(!text(route).is_empty(), "{route}");
    }
    let picture = || get("/picture?source=walk&size=160").unwrap();
    wait_for("a picture", || picture().starts_with(b"\xff\xd8").then_some(()));
}
