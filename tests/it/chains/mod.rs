//! Models on objects, and tiles.

mod attributes;
mod real;
mod tiles;
mod who;

use framepipe::{Config, Image, Inferencer, Size};
use serde_json::{Value, json};

use crate::support::{Scratch, onnx, steady, with_model};

/// `model.onnx` and `inner.onnx` box what is bright, and `colour.onnx` names its colour. In
/// `walk.mp4`, 50 frames of 192x192, a red box crosses the middle, and is green in frames 18 to 22.
fn walk() -> Scratch {
    let scratch = with_model(onnx::spotter());
    scratch.write("inner.onnx", onnx::spotter());
    scratch.write("colour.onnx", onnx::classifier());
    scratch.write("colour.labels.txt", "red\ngreen\nblue\nd\ne\nf\ng\nh\n");
    scratch.sh("ffmpeg -v error -f lavfi -i color=black:s=192x192:r=25 \
         -f lavfi -i \"color=red:s=32x64:r=25,drawbox=c=lime:t=fill:enable='between(n,18,22)'\" \
         -filter_complex overlay=24+50*t:64 -frames:v 50 -qp 0 -pix_fmt yuv420p walk.mp4");
    scratch
}

fn run(scratch: &Scratch, args: &str) -> Vec<Value> {
    steady(scratch.run(&format!("run --backend cpu --jsonl - {args}")).success().results())
}

fn colours(results: &[Value], object: usize) -> Vec<&str> {
    let each = results.iter().map(|it| &it["detections"][object]["attributes"]["colour"]["label"]);
    each.map(|label| label.as_str().unwrap_or("none")).collect()
}

#[test]
fn a_chain_finds_objects_in_objects_and_describes_them_in_every_frame() {
    let results = run(&walk(), "walk.mp4 -m model.onnx --then inner.onnx --then colour.onnx");
    let [outer, inner] = &results[0]["detections"].as_array().unwrap()[..] else { panic!() };
    assert_eq!(
        (&outer["model"], &outer["box"]),
        (&json!("model"), &json!([24.0, 64.0, 56.0, 128.0]))
    );
    assert_eq!(
        (&inner["model"], &inner["parent"], &inner["box"]),
        (&json!("inner"), &json!(0), &outer["box"])
    );
    assert!(
        outer.get("parent").is_none()
            && outer.get("attributes").is_none()
            && results[0].get("top").is_none()
    );
    assert_eq!(colours(&results, 1), [&["red"; 18][..], &["green"; 5], &["red"; 27]].concat());
}

#[test]
fn with_tracking_answers_are_voted_and_reach_events_and_replay() {
    let scratch = walk();
    let line = "--line 0.5,1,0.5,0";
    for (chain, object) in [("--then colour.onnx", 0), ("--then inner.onnx --then colour.onnx", 1)]
    {
        scratch
            .run(&format!(
                "run walk.mp4 --backend cpu -m model.onnx {chain} {line} --jsonl a.jsonl"
            ))
            .success();
        let results = crate::support::json_lines(&scratch.read("a.jsonl"));
        assert_eq!(colours(&results, object), ["red"; 50]);
        let events = Vec::from_iter(results.iter().flat_map(|it| it["events"].as_array().unwrap()));
        assert!(
            events.len() == 1 && events[0]["attributes"]["colour"]["label"] == "red",
            "{events:?}"
        );
        assert_eq!(
            scratch.run(&format!("replay a.jsonl {line} --jsonl -")).success().results(),
            results
        );
    }
}

#[test]
fn branches_each_take_their_own_classes_sizes_and_margins() {
    let scratch = walk();
    scratch.write("c.toml", "classes = ['person', 'car']
        merge = { thing = ['person', 'car'] }
        model = [
          { name = 'cars', path = 'colour.onnx', on = 'all', on_classes = ['car'] },
          { name = 'large', path = 'colour.onnx', on = 'all', min_size = 33 },
          { name = 'sure', path = 'colour.onnx', on = 'all', conf = 0.99 },
          { name = 'colour', path = 'colour.onnx', on = 'all', on_classes = 'thing', min_size = 32 },
          { name = 'wide', path = 'colour.onnx', on = 'all', on_classes = 'person', margin = 1 },
          { name = 'all', path = 'model.onnx' },
        ]");
    let found =
        &run(&scratch, "walk.mp4 -c c.toml --max-frames 1")[0]["detections"][0]["attributes"];
    assert!(found.as_object().unwrap().keys().eq(["colour", "wide"]), "{found}");
    assert!(found["wide"]["score"].as_f64() < found["colour"]["score"].as_f64());
    let inspected = scratch.run("inspect -c c.toml").success().stdout;
    assert!(
        inspected.contains("sees     each person of all, with margin 1 and min_size 0"),
        "{inspected}"
    );
}

#[test]
fn a_chain_that_cannot_work_is_refused_at_the_start() {
    let scratch = walk();
    scratch.write("echo.onnx", onnx::echo(4, 4, None));
    for (models, words) in [
        (
            "{ path = 'inner.onnx', on = 'modle' }",
            "it is on `modle`, but the models are: model, inner",
        ),
        ("{ path = 'inner.onnx', on = 'inner' }", "form a cycle, so these can never run: inner"),
        (
            "{ path = 'inner.onnx', on = 'b' }, { name = 'b', path = 'inner.onnx', on = 'inner' }",
            "cycle",
        ),
        ("{ path = 'inner.onnx', on = 'model', on_classes = ['persn'] }", "no class `persn`"),
        (
            "{ path = 'inner.onnx', on = 'model', on_classes = ['car'] }",
            "which `classes` leaves out",
        ),
        (
            "{ path = 'colour.onnx', on = 'model' }, { path = 'inner.onnx', on = 'colour' }",
            "finds no boxes",
        ),
        (
            "{ path = 'echo.onnx', on = 'model', family = 'raw' }",
            "must find boxes, classify, read or embed",
        ),
        ("{ path = 'inner.onnx', margin = 0.1 }", "need `on`"),
        ("{ path = 'inner.onnx', on = 'model', margin = 20 }", "a share of the box"),
    ] {
        scratch.write(
            "c.toml",
            format!("classes = 'person'\nmodel = [{{ path = 'model.onnx' }}, {models}]"),
        );
        scratch.run("run walk.mp4 --backend cpu -c c.toml --jsonl a.jsonl").ends(2, &[words]);
        assert!(!scratch.path("a.jsonl").exists());
    }
}

#[test]
fn a_crowd_over_the_budget_is_put_off_and_counted() {
    let scratch = walk();
    scratch.write("c.toml", "track = true\nmax_crops = 1\nmodel = [{ path = 'model.onnx' },
        { path = 'colour.onnx', on = 'model' }, { name = 'again', path = 'colour.onnx', on = 'model' }]");
    let results = run(&scratch, "walk.mp4 -c c.toml --summary s.json");
    let tracked = results.iter().filter(|it| it["detections"][0]["track"].is_u64());
    let answers = tracked.filter_map(|it| it["detections"][0]["attributes"].as_object());
    assert_eq!(Vec::from_iter(answers.take(3).map(|it| it.len())), [1, 2, 2]);
    assert!(scratch.json("s.json")["sources"][0]["deferred_crops"].as_u64() >= Some(1));
}

#[test]
fn bench_names_the_model_that_limits() {
    let scratch = walk();
    scratch.write("slow.onnx", onnx::slow(40));
    let args = "bench walk.mp4 --backend cpu -m model.onnx --then slow.onnx --max-frames 5 --duration 2 --json -";
    let bench: Value = serde_json::from_str(&scratch.run(args).success().stdout).unwrap();
    assert_eq!(
        (&bench["limiting_model"], &bench["models"][1]["crops_per_frame"]),
        (&json!("slow"), &json!(1.0))
    );
}

#[test]
fn an_inferencer_runs_chains_and_tiles() {
    let scratch = walk();
    let mut config = Config::default();
    (config.models[0].path, config.tile) = (scratch.path("model.onnx"), Some(96));
    config.then(scratch.path("colour.onnx"));
    let mut inferencer = Inferencer::new(&config).unwrap();
    let tickets = [0, 1, 2].map(|channel| {
        let mut pixels = vec![0; 192 * 192 * 3];
        (60..120)
            .flat_map(|y| (60..140).map(move |x| (y * 192 + x) * 3))
            .for_each(|at| pixels[at + channel] = 255);
        inferencer.start(Image::rgb(Size::new(192, 192), 192 * 3, &pixels).unwrap()).unwrap()
    });
    for (ticket, colour) in tickets.iter().zip(["red", "green", "blue"]) {
        let report = inferencer.wait(ticket, std::time::Duration::from_secs(300)).unwrap().unwrap();
        let [found] = &report.detections[..] else { panic!("{report:?}") };
        assert_eq!(
            (found.bbox, &*found.attributes["colour"].label),
            ([60.0, 60.0, 140.0, 120.0], colour)
        );
    }
}
