//! `run`, `bench`, `doctor` and the library, on the CPU.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use framepipe::config::{BackendChoice, ModelConfig, SourceConfig};
use framepipe::{Config, Image, Inferencer, Message, Pipeline, Size};
use serde_json::{Value, json};

use crate::outputs::{RULES, walk};
use crate::support::{Scratch, json_lines, onnx, steady, wait_for};

const ECHO: &str = "-m echo.onnx --family raw --backend cpu";

/// A folder with `clip.mp4`, and `echo.onnx`, whose results are each frame's own.
fn scratch(frames: u32) -> Scratch {
    let scratch = Scratch::new();
    scratch.clip("clip.mp4", frames);
    scratch.write("echo.onnx", onnx::echo(8, 6, None));
    scratch
}

fn config(scratch: &Scratch) -> Config {
    let mut config = Config::default();
    config.sources = vec![SourceConfig::new(scratch.path("clip.mp4").to_str().unwrap())];
    config.models = vec![ModelConfig::new(scratch.path("echo.onnx"))];
    (config.family, config.backend) = (Some("raw".into()), BackendChoice::Cpu);
    config
}

#[test]
fn serial_pipelined_and_batched_runs_give_the_same_results() {
    let scratch = scratch(40);
    let [serial, pipelined, batched] = ["--serial", "", "--batch 4"].map(|flags| {
        steady(scratch.run(&format!("run clip.mp4 {ECHO} --jsonl - {flags}")).success().results())
    });
    assert_eq!(serial.len(), 40);
    assert_ne!(serial[0]["tensors"], serial[20]["tensors"]);
    assert!(serial == pipelined && serial == batched);
}

#[test]
fn the_summary_and_the_trace_account_for_every_frame() {
    let scratch = scratch(30);
    let flags = "--max-frames 12 --summary summary.json --trace trace.json";
    let outcome = scratch.run(&format!("run clip.mp4 clip.mp4 {ECHO} {flags}"));
    assert!(outcome.ends(0, &["24 frames in"]).stdout.is_empty());
    let summary = scratch.json("summary.json");
    assert_eq!([&summary["frames"], &summary["backend"]], [&json!(24), &json!("cpu")]);
    let sources = summary["sources"].as_array().unwrap();
    assert_ne!(sources[0]["name"], sources[1]["name"]);
    assert!(sources.iter().all(|source| source["decoded"] == 12 && source["processed"] == 12));
    let trace = scratch.json("trace.json");
    for step in ["prepare", "compute", "postprocess"] {
        let spans = trace["traceEvents"].as_array().unwrap().iter();
        assert_eq!(spans.filter(|span| span["name"] == step).count(), 24, "{step}");
    }
}

#[test]
fn a_signal_drains_the_run_and_finishes_its_files() {
    let scratch = scratch(30);
    for signal in ["INT", "TERM"] {
        let flags = format!("run clip.mp4 {ECHO} --loop --jsonl - --summary summary.json");
        let running = scratch.start(&mut scratch.command(&flags));
        wait_for("a second lap", || (json_lines(&running.stdout()).len() > 30).then_some(()));
        running.signal(signal);
        let results = running.wait().success().results();
        let summary = scratch.json("summary.json");
        assert!(summary["frames"] == results.len() && summary["sources"][0]["dropped"] == 0);
        assert!(results.iter().enumerate().all(|(frame, result)| result["frame"] == frame));
        assert!(results.is_sorted_by(|a, b| a["pts_ms"].as_f64() < b["pts_ms"].as_f64()));
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let scratch = scratch(30);
    let mut command = scratch.command(&format!("run clip.mp4 {ECHO} --loop --jsonl - --quiet"));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(wait_for("the run to end", || child.try_wait().unwrap()).success());
}

#[test]
fn a_split_file_gives_the_results_of_the_whole() {
    let scratch = scratch(1);
    let files = [
        ("b-frames.mp4", "libx264 -preset veryfast -g 50"),
        ("open-gop.mp4", "libx264 -preset veryfast -g 50 -x264-params open-gop=1:b-adapt=0"),
        ("open-gop.mkv", "libx265 -preset ultrafast -g 50 -x265-params log-level=none"),
        ("vp9.webm", "libvpx-vp9 -deadline realtime -cpu-used 8 -g 50"),
        ("jpeg.avi", "mjpeg"),
    ];
    for (name, codec) in files {
        scratch.sh(&format!(
            "ffmpeg -v error -f lavfi -i testsrc2=s=160x96:r=30 -frames:v 200 -c:v {codec} {name}"
        ));
    }
    let copies = ["stream.ts", "raw.h264", "b-frames.avi"];
    scratch.sh(&format!(
        "ffmpeg -v error -ss 1 -i b-frames.mp4 -c copy trimmed.mp4
         for to in {}; do ffmpeg -v error -i b-frames.mp4 -c copy -bsf:v h264_mp4toannexb $to; done",
        copies.join(" ")
    ));
    let names = files.map(|(name, _)| name).into_iter().chain(copies);
    for (name, frames) in names.map(|name| (name, 200)).chain([("trimmed.mp4", 170)]) {
        let [whole, split] = [1, 3].map(|decoders| {
            let outcome = scratch.run(&format!("run {name} {ECHO} --jsonl - --split {decoders}"));
            let has = |words| outcome.stderr.contains(words);
            assert!(!has("one decoder") && !has("damaged"), "{name}: {}", outcome.stderr);
            steady(outcome.success().results())
        });
        assert_eq!((whole.len(), split.len()), (frames, frames), "{name}");
        assert_eq!(whole.iter().zip(&split).find(|(a, b)| a != b), None, "{name}");
    }
}

#[test]
fn a_split_file_that_is_stopped_or_damaged_has_no_gap_in_its_results() {
    let scratch = scratch(900);
    scratch.write("slow.onnx", onnx::slow(2));
    let flags = "--backend cpu --split 4 --jsonl - --summary summary.json";
    let assert_gapless = |results: &[Value]| {
        let source = &scratch.json("summary.json")["sources"][0];
        assert!(source["decoded"] == results.len() && source["dropped"] == 0, "{source}");
        assert!(results.iter().enumerate().all(|(frame, result)| result["frame"] == frame));
        assert!(results.is_sorted_by(|a, b| a["pts_ms"].as_f64() < b["pts_ms"].as_f64()));
    };
    let running =
        scratch.start(&mut scratch.command(&format!("run clip.mp4 -m slow.onnx {flags}")));
    wait_for("a result", || running.stdout().contains('\n').then_some(()));
    running.signal("INT");
    assert_gapless(&running.wait().success().results());

    scratch
        .sh(r"ffmpeg -v error -i clip.mp4 -c copy -bsf:v 'noise=3*between(n\,230\,610)' bad.mp4");
    let whole =
        scratch.run(&format!("run bad.mp4 {ECHO} --jsonl -")).ends(0, &["damaged"]).results();
    let split = scratch.run(&format!("run bad.mp4 -m echo.onnx --family raw {flags}"));
    let split = split.ends(0, &["damaged"]).results();
    assert_gapless(&split);
    // Past the first damaged frame, what a decoder makes of the rest depends on where it started.
    assert!(steady(split)[..230] == steady(whole)[..230]);
}

#[test]
fn every_example_config_loads() {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/configs")).unwrap();
    let loaded: Vec<_> = folder.map(|file| Config::load(&file.unwrap().path()).unwrap()).collect();
    assert!(!loaded.is_empty());
}

#[test]
fn a_bad_config_is_refused_with_its_file_and_line() {
    let scratch = Scratch::new();
    let cases = [
        ("conf = 0.5\n\n[[source]]\nurl = 'a.mp4'\n".into(), "line 4: unknown field `url`"),
        ("conf = 0.5\niuo = 0.5\n".into(), "line 2: unknown field `iuo`"),
        ("conf = 25\n".into(), "conf must be from 0 to 1"),
        ("[[source]]\nuri = 'a.mp4'\n".repeat(257), "256 sources"),
        ("#".repeat((1 << 20) + 1), "1 MiB"),
    ];
    for (text, words) in cases {
        scratch.write("bad.toml", text);
        scratch.run("run -c bad.toml").ends(2, &["bad.toml", words]);
    }
}

#[test]
fn a_config_and_labels_as_editors_save_them_give_the_same_results() {
    let scratch = Scratch::new();
    scratch.clip("Tür.mp4", 3);
    scratch.write("spotter.onnx", onnx::spotter());
    let config = "model = 'spotter.onnx'\nlabels = '名前.txt'\nclasses = ['Fußgänger']\n\
                  [[source]]\nname = '入口'\nuri = 'Tür.mp4'\n";
    let saved: [fn(&str) -> String; 3] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}\n\n").replace('\n', "\r\n"),
        |text| text.trim_end().into(),
    ];
    let [clean, others @ ..] = saved.map(|save| {
        scratch.write("run.toml", save(config));
        scratch.write("名前.txt", save("Fußgänger\n車\n"));
        steady(scratch.run("run -c run.toml --backend cpu --jsonl -").success().results())
    });
    assert_eq!([&clean[0]["source"], &clean[0]["detections"][0]["label"]], ["入口", "Fußgänger"]);
    assert!(others.iter().all(|results| *results == clean));
}

#[test]
fn bench_names_its_slowest_stage_and_every_rate_is_frames_over_time() {
    let scratch = scratch(60);
    let outcome = scratch.run(&format!("bench clip.mp4 {ECHO} --duration 1 --json bench.json"));
    let (table, bench) = (outcome.success().stdout, scratch.json("bench.json"));
    let number = |rate: &Value, key: &str| rate[key].as_f64().unwrap();
    let stages = bench["stages"].as_array().unwrap();
    for rate in stages.iter().chain([&bench["serial"], &bench["pipelined"]]) {
        let error = number(rate, "frames") / number(rate, "seconds") / number(rate, "fps") - 1.0;
        assert!(error.abs() < 0.01, "{rate}");
    }
    let slowest = stages.iter().min_by(|a, b| number(a, "fps").total_cmp(&number(b, "fps")));
    assert_eq!(bench["bottleneck"], slowest.unwrap()["name"]);
    assert!(table.contains(bench["remedy"].as_str().unwrap()), "{table}");
}

#[test]
fn doctor_reports_decoders_and_a_cache_that_cannot_be_made() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    let outcome = scratch.start(scratch.command("doctor").env("FRAMEPIPE_CACHE", "file/x")).wait();
    let report = outcome.ends(1, &[]).stdout;
    assert!(report.contains("avdec_h264") && report.contains("PROBLEM cache"), "{report}");
}

#[test]
fn the_iterator_yields_each_report_and_dropping_it_ends_the_run() {
    let scratch = scratch(20);
    let mut results = Pipeline::new(config(&scratch)).unwrap().results();
    let frames: Vec<_> = results.by_ref().map(|report| report.unwrap().frame).collect();
    assert_eq!(frames, (0..20).collect::<Vec<_>>());
    assert_eq!(results.summary().unwrap().frames, 20);

    let mut endless = config(&scratch);
    endless.repeat = true;
    assert_eq!(Pipeline::new(endless).unwrap().results().take(50).flatten().count(), 50);
}

#[test]
fn own_frames_can_be_started_together_and_collected_in_any_order() {
    let mut inferencer = Inferencer::new(&config(&scratch(1))).unwrap();
    let size = Size::new(8, 6);
    let tickets: Vec<_> = (0..6)
        .map(|red| {
            let pixels = [0, 0, red * 51].repeat(size.area());
            inferencer.start(Image::bgr(size, 8 * 3, &pixels).unwrap()).unwrap()
        })
        .collect();
    for (red, ticket) in tickets.iter().enumerate().rev() {
        wait_for("the inference", || inferencer.is_done(ticket).unwrap().then_some(()));
        let report = inferencer.wait(ticket, Duration::ZERO).unwrap().unwrap();
        assert!((report.tensors[0].data[0] - red as f32 / 5.0).abs() < 1e-5);
        assert!(inferencer.wait(ticket, Duration::ZERO).is_err(), "taken twice");
    }
    assert!(Image::rgb(size, 8 * 3, &[0; 100]).is_err());
}

#[test]
fn a_split_file_and_a_camera_go_on_when_they_get_their_first_snapshot() {
    let scratch = walk();
    scratch.sh("ffmpeg -v error -stream_loop 39 -i walk.mp4 -g 30 -preset ultrafast long.mp4");
    let load = |alert: &str| {
        let folder = scratch.path("").display().to_string();
        let text = format!(
            "model = '{folder}spotter.onnx'\nbackend = 'cpu'\nsplit = 2\nevidence = '{folder}e'
             source = ['{folder}long.mp4', {{ uri = '{folder}long.mp4', name = 'door', live = true }}]
             {RULES}{alert}"
        );
        scratch.write("c.toml", text);
        Config::load(&scratch.path("c.toml")).unwrap()
    };
    let pipeline = Pipeline::new(load("")).unwrap();
    let (control, mut messages) = (pipeline.control(), pipeline.messages(false));
    let mut next = || messages.wait(Duration::from_secs(120)).unwrap().unwrap();
    // The file waits for this reader, so it is far from its end.
    while !matches!(next(), Message::Result(it) if &*it.report.source == "long") {}
    control.apply(load("[[alert]]\nname = 'a'\non = 'gate'\nsnapshot = true")).unwrap();

    let mut with_snapshot = std::collections::BTreeSet::new();
    while with_snapshot.len() < 2 {
        match next() {
            Message::Opened(source) => panic!("{} started again", source.name()),
            Message::Result(it) if it.report.events.iter().any(|it| it.snapshot.is_some()) => {
                with_snapshot.insert(it.report.source.clone());
            }
            _ => {}
        }
    }
}
