//! INT8 engines. Those that need a GPU need neither ffmpeg nor the corpus.

use std::collections::BTreeMap;

use super::*;
use crate::support::onnx::Ints;
use crate::support::onnx::proto::INT8;

const WIDE: i64 = 32;

/// Each channel's mean after ten convolutions with SiLUs, of which the eighth may run in INT8. The first
/// gives one channel so large, and unused, that INT8 there would round all the others to zero.
fn smoother() -> Vec<u8> {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, 32, 32]);
    // From three colours at 32x32 to 32 channels, so that all convolutions have one shape to time.
    let mut planes = graph.reshape(images, &[-1, WIDE, 8, 12]);
    let mut rng = fastrand::Rng::with_seed(1);
    for layer in 0..10 {
        let weights = Vec::from_iter((0..WIDE * WIDE).map(|at| match layer {
            0 if at < WIDE => 30.0,
            1 if at % WIDE == 0 => 0.0,
            _ => rng.f32() / 16.0,
        }));
        let inputs = [planes, graph.floats(&[WIDE, WIDE, 1, 1], &weights)];
        planes = graph.op_with("Conv", &inputs, &[Ints("kernel_shape", &[1, 1])]);
        planes = graph.op("Mul", &[planes, graph.op("Sigmoid", &[planes])]);
    }
    graph.output("means", graph.op("GlobalAveragePool", &[planes]), FLOAT, &[-1, WIDE, 1, 1]);
    graph.finish(&[])
}

#[test]
fn calibrate_alone_gets_a_warning() {
    let outcome = run(&scratch_with(&smoother()), "--calibrate frame.bmp").success();
    assert!(outcome.stderr.contains("calibrate has no effect unless"), "{}", outcome.stderr);
}

#[test]
fn int8_on_the_cpu_gets_a_warning() {
    run(&scratch_with(&smoother()), "--precision int8").ends(0, &["no effect on the CPU"]);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_int8_is_calibrated_once_on_our_own_preprocessing_and_agrees_with_the_cpu() {
    let scratch = scratch_with(&smoother());
    draw(&scratch, [64, 64], |x, y| [x as u8 * 2, y as u8, 60]);
    scratch.write("run.toml", "family = 'raw'\npreprocess = { scale = 0.1 }");
    let run = |command: &str| {
        let mut command =
            scratch.command(&format!("{command} -c run.toml -m model.onnx --precision int8"));
        scratch.start(command.env("FRAMEPIPE_CACHE", "cache")).wait()
    };
    run("run frame.bmp --backend tensorrt").ends(2, &["--calibrate"]);

    let said =
        run("run frame.bmp --backend tensorrt --calibrate frame.bmp --batch 2").success().stderr;
    for words in ["1 convolutions may run in INT8", "calibrating on 1 frames", "built in"] {
        assert!(said.contains(words) && !said.contains("trying again"), "{said}");
    }
    // The seventh and eighth convolutions' outputs, with the config's scale of 0.1.
    let ranges = scratch.sh("cat cache/engines/*.calibration");
    let ranges: BTreeMap<String, f32> = serde_json::from_slice(&ranges).unwrap();
    let convolutions = ranges.iter().filter(|(name, _)| name.starts_with("Conv"));
    let tenths: Vec<_> = convolutions.map(|(_, range)| (range * 10.0).round()).collect();
    assert_eq!(tenths, [79.0, 81.0], "{ranges:?}");

    let again = run("verify frame.bmp --calibrate frame.bmp --batch 1").success();
    assert!(again.stderr.contains("using its cached calibration"), "{}", again.stderr);
    assert!(!again.stderr.contains("trying again"), "{}", again.stderr);
    println!("{said}{}", again.stdout);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_model_with_its_own_scales_builds_without_calibration() {
    let graph = GraphWriter::default();
    let quantised = |value| {
        let scale = [graph.floats(&[], &[1.0 / 127.0]), graph.constant(INT8, &[], &[0])];
        let steps = graph.op("QuantizeLinear", &[value, scale[0], scale[1]]);
        graph.op("DequantizeLinear", &[steps, scale[0], scale[1]])
    };
    let images = graph.input("images", FLOAT, &[1, 3, 8, 8]);
    let inputs = [images, graph.floats(&[4, 3, 1, 1], &[0.3; 12])].map(quantised);
    let planes = graph.op_with("Conv", &inputs, &[Ints("kernel_shape", &[1, 1])]);
    graph.output("planes", planes, FLOAT, &[1, 4, 8, 8]);
    let scratch = scratch_with(&graph.finish(&[]));
    draw(&scratch, [8, 8], |x, y| [x as u8 * 30, y as u8 * 30, 60]);
    for precision in ["", "--precision int8"] {
        scratch.run(&format!("verify frame.bmp -m model.onnx --family raw {precision}")).success();
    }
}
