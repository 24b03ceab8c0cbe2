//! Frames that are left out on purpose.

mod motion;
mod rates;

use serde_json::Value;

use crate::support::{Scratch, corpus, onnx, steady, with_model};

/// With `onnx::echo`, each result holds a tiny picture of its frame.
const ECHO: &str = "-m model.onnx --family raw";

/// The results, and the only source's summary, whose counts must add up.
#[track_caller]
fn run(scratch: &Scratch, args: &str) -> (Vec<Value>, Value) {
    let outcome = scratch.run(&format!("run {args} --jsonl - --summary run.json")).success();
    assert!(!outcome.stderr.contains("CRITICAL"), "{args}: {}", outcome.stderr);
    let source = scratch.json("run.json")["sources"][0].clone();
    let parts = ["processed", "dropped", "skipped"].map(|key| number(&source, key));
    assert_eq!(number(&source, "decoded"), parts.iter().sum::<u64>(), "{args}");
    (steady(outcome.results()), source)
}

fn number(value: &Value, key: &str) -> u64 {
    value[key].as_u64().unwrap()
}

fn frames(results: &[Value]) -> Vec<u64> {
    results.iter().map(|result| number(result, "frame")).collect()
}

fn is_inferred(result: &Value) -> bool {
    result["inferred"] != false
}

/// Asserts that each result is the full run's, or for a skipped frame has its time.
#[track_caller]
fn assert_among(results: &[Value], full: &[Value], case: &str) {
    assert!(frames(results).is_sorted_by(|a, b| a < b), "{case}");
    for result in results {
        let expected = &full[number(result, "frame") as usize];
        assert_eq!(result["pts_ms"], expected["pts_ms"], "{case}");
        if is_inferred(result) {
            assert_eq!(result["tensors"], expected["tensors"], "{case}: {}", result["frame"]);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_decoders_give_the_full_runs_frames_whatever_is_skipped() {
    let scratch = with_model(onnx::relu(4, 4));
    let flags = format!("{ECHO} --precision fp32 --decoder hardware");
    for name in ["video/car-detection.mp4", "formats/h265_with_metadata_track.mp4"] {
        let clip = corpus(name);
        let (full, _) = run(&scratch, &format!("{clip} {flags} --split 1"));
        for skipping in [
            "--keyframes --split 1",
            "--keyframes --fill --split 3",
            "--detect-fps 4 --split 1",
            "--detect-fps 4 --motion --fill --split 3",
        ] {
            let (results, source) = run(&scratch, &format!("{clip} {flags} {skipping}"));
            assert_among(&results, &full, skipping);
            assert_eq!(number(&source, "decoded"), full.len() as u64, "{name} {skipping}");
            assert!(number(&source, "processed") > 0 && number(&source, "skipped") > 0);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_motion_agrees_with_the_cpus_and_a_streams_keyframes_with_a_files() {
    let (scratch, clip) = (with_model(onnx::relu(4, 4)), corpus("video/car-detection.mp4"));
    let flags = format!("{ECHO} --precision fp32 --split 1");
    let [cpu, gpu] = ["cpu", "tensorrt"].map(|backend| {
        number(&run(&scratch, &format!("{clip} {flags} --motion --backend {backend}")).1, "skipped")
    });
    assert!(cpu > 50 && cpu.abs_diff(gpu) < 10, "{cpu} {gpu}");

    // The decoder is drained after each keyframe of a stream.
    let flags = format!("{flags} --keyframes --decoder hardware");
    let mut command = scratch.command(&format!("run {flags} --jsonl -"));
    let stream = scratch.start(command.arg(format!("gst:filesrc location={clip}"))).wait();
    let (stream, (file, _)) =
        (stream.success().results(), run(&scratch, &format!("{clip} {flags}")));
    assert!(file.len() > 1 && frames(&stream) == frames(&file));
}
