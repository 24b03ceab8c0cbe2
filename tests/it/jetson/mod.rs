//! The Jetson paths, on stand-ins that are as awkward as the real thing.

mod gpu;
mod stand_ins;

use framepipe::config::{BackendChoice, ModelConfig, SourceConfig};
use framepipe::{Config, Pipeline};
use serde_json::Value;

use crate::support::{Outcome, Scratch, onnx, wait_for, with_model};
use stand_ins::{SIZES, assert_shows, balanced_counts, write_clip};

const RUN: &str = "run -m model.onnx --family raw --jsonl - --split 1";
const ON_CPU: &str = "--backend cpu --decoder hardware";

/// A folder with a model that echoes its input, `file.h264` and `camera.h264`. Each clip has the
/// given number of frames, and changes size half way.
fn board(file: u64, camera: u64) -> Scratch {
    let scratch = with_model(onnx::relu(6, 4));
    write_clip(&scratch.path("file.h264"), &SIZES, file / 2);
    write_clip(&scratch.path("camera.h264"), &SIZES, camera / 2);
    scratch
}

fn command(scratch: &Scratch, ways: &str, args: &str) -> std::process::Command {
    let mut command = scratch.command(args);
    stand_ins::install(&mut command, ways, &scratch.path("counts"));
    command.env("STAND_IN_CAMERA", "camera.h264");
    command
}

fn run(scratch: &Scratch, ways: &str, args: &str) -> Outcome {
    scratch.start(&mut command(scratch, ways, &format!("{RUN} {args}"))).wait()
}

fn counts(scratch: &Scratch) -> Value {
    balanced_counts(Some(&scratch.path("counts")))
}

/// Asserts that each of a source's results is of its own frame, in a clip of `length` frames that
/// may start again, and gives the frames' numbers.
#[track_caller]
fn right_frames(results: &[Value], source: &str, length: u64, ways: &str) -> Vec<u64> {
    let check = |result: &Value| {
        let (frame, data) = (result["frame"].as_u64().unwrap(), &result["tensors"][0]["data"]);
        let value = |block: usize, colour: usize| data[colour * 24 + block].as_f64().unwrap();
        let what = format!("with `{ways}`, frame {frame} of {source}");
        assert_shows(frame % length, &what, |block, colour| 255.0 * value(block, colour) as f32);
        frame
    };
    let is_its = |result: &&Value| result["source"] == source && result["tensors"].is_array();
    results.iter().filter(is_its).map(check).collect()
}

/// Plays `frames` of the file, and as many of a camera that is lost several times. Gives the counts.
fn file_and_camera(
    scratch: &Scratch,
    ways: &str,
    flags: &str,
    [frames, camera]: [u64; 2],
) -> Value {
    let args = format!("file.h264 gst:nvarguscamerasrc --max-frames {frames} {flags}");
    let outcome = run(scratch, ways, &args).ends(0, &["the stream ended; trying again"]);
    let results = outcome.results();
    assert_eq!(right_frames(&results, "file", frames, ways), Vec::from_iter(0..frames));
    let seen = right_frames(&results, "cam1", camera, ways);
    assert_eq!(seen.len() as u64, frames);
    assert!(seen.iter().any(|frame| frame % camera >= camera / 2), "none had the second size");
    let counts = counts(scratch);
    assert!(counts["pools"].as_u64() >= Some(5), "{counts}");
    assert_eq!(counts["poisoned"], counts["frames"]);
    counts
}

#[test]
fn copies_keep_their_colours_through_a_change_of_size_and_a_reconnect() {
    let scratch = board(60, 20);
    for ways in ["jetpack4", "jetpack5"] {
        let counts = file_and_camera(&scratch, ways, ON_CPU, [60, 20]);
        assert_eq!(counts["registered"], 0);
    }
}

#[test]
fn the_commands_stdout_is_pure_json_though_the_plugins_print() {
    let outcome = run(&board(10, 10), "", &format!("file.h264 {ON_CPU}"));
    let outcome = outcome.ends(0, &["Opening in BLOCKING MODE"]);
    assert!(outcome.stdout.ends_with('\n') && outcome.results().len() == 10);
}

/// The file of [`board`], for the library.
fn config(scratch: &Scratch) -> Config {
    let mut config = Config::default();
    config.sources = vec![SourceConfig::new(scratch.path("file.h264").to_str().unwrap())];
    config.models = vec![ModelConfig::new(scratch.path("model.onnx"))];
    (config.family, config.split) = (Some("raw".into()), Some(1));
    config
}

#[test]
fn a_library_users_stdout_is_left_alone() {
    use std::io::Write;
    let stdouts = stand_ins::each(&[""], false, |_| {
        let scratch = board(10, 10);
        let mut config = config(&scratch);
        config.backend = BackendChoice::Cpu;
        config.decoder = framepipe::config::DecoderChoice::Hardware;
        assert_eq!(Pipeline::new(config).unwrap().results().flatten().count(), 10);
        writeln!(std::io::stdout(), "the program's own line").unwrap();
    });
    for stdout in stdouts {
        assert!(stdout.contains("BLOCKING MODE") && stdout.contains("the program's own line"));
    }
}

#[test]
fn a_decoder_that_hangs_is_an_error_and_one_interrupt_ends_the_wait() {
    let scratch = board(10, 10);
    run(&scratch, "hanging", &format!("file.h264 {ON_CPU}"))
        .ends(1, &["file.h264: the hardware decoder gave no frame in 5 s"]);
    let running =
        scratch.start(&mut command(&scratch, "hanging", &format!("{RUN} file.h264 {ON_CPU}")));
    wait_for("the hang", || running.stderr().contains("the decoder hangs").then_some(()));
    running.signal("INT");
    assert!(running.wait().code.is_some());
}

#[test]
fn insisting_on_nvmm_fails_where_frames_cannot_stay_there() {
    let scratch = board(10, 10);
    let insist =
        |flags| run(&scratch, "", &format!("file.h264 --backend cpu --memory nvmm {flags}"));
    insist("").ends(1, &["file.h264: memory is `nvmm`", "the models run on the CPU"]);
    insist("--decoder software").ends(1, &["do not come from a Jetson's decoder"]);
}

#[test]
fn the_self_test_checks_the_copying_path_and_ends_with_a_report() {
    let scratch = Scratch::new();
    let self_test = |ways| scratch.start(&mut command(&scratch, ways, "doctor --self-test")).wait();
    let stdout = self_test("jetpack4").stdout;
    let report = stdout.split_once("```text\n").unwrap_or_else(|| panic!("{stdout}")).1;
    for fact in ["libnvbuf_utils", "frames right, with copies", "of 255, with copies"] {
        assert!(report.contains(fact) && report.ends_with("```\n"), "{stdout}");
    }
}
