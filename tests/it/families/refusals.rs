//! A model that cannot be run rightly is refused, with the reason and the remedy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::*;
use crate::support::onnx;

fn zeros(shape: &[i64]) -> Canned<'_> {
    ("output0", shape, vec![0.0; shape.iter().product::<i64>() as usize])
}

#[test]
fn shapes_that_fit_two_families_or_none_ask_for_the_family() {
    let refused = |outputs: &[Canned], metadata: &[(&str, &str)], flags: &str, words: &[&str]| {
        run(&scratch_with(&canned(128, outputs, metadata)), flags)
            .ends(2, &[words, &["model.onnx"]].concat());
    };
    refused(&[zeros(&[1, 300, 6])], &[], "", &["yolo-e2e, rtdetr", "--family"]);
    refused(&[zeros(&[1, 336, 84])], &[], "", &["yolox, yolov8", "--family"]);
    let boxes = ("pred_boxes", &[1, 300, 4][..], vec![0.0; 1200]);
    refused(&[zeros(&[1, 300, 80]), boxes], &[], "", &["detr, rtdetr, rfdetr", "--family"]);
    refused(&[zeros(&[1, 2, 3, 4, 5])], &[], "", &["[1, 2, 3, 4, 5]", "--family", "raw"]);
    refused(&[zeros(&[1, 84, 336])], &[], "--family yolox", &["yolox reads", "yolov8"]);
    refused(&[zeros(&[1, 84, 336])], &[], "--family yolov5", &["yolov5 reads", "yolov8"]);
    let heads = [("a", [1, 255, 16, 16]), ("b", [1, 255, 8, 8]), ("c", [1, 255, 4, 4])];
    let heads = heads.each_ref().map(|(name, shape)| (*name, &shape[..], zeros(shape).2));
    refused(&heads, &[], "", &["do not show the model's family", "--family"]);
    refused(&[zeros(&[1, 56, 336])], &[], "", &["keypoints", "--labels"]);
    refused(&[zeros(&[1, 20, 336])], &[("task", "obb")], "", &["oriented", "raw"]);
}

#[test]
fn an_unknown_family_or_class_is_refused_with_the_known_ones() {
    let scratch = scratch_with(&onnx::spotter());
    run(&scratch, "--family yolo99").ends(2, &["yolo99", "yolov8"]);
    run(&scratch, "--classes persn").ends(2, &["persn", "person, car"]);
    run(&scratch, "--classes 2").ends(2, &["no class `2`"]);
}

#[test]
fn values_that_the_family_cannot_have_made_are_an_error() {
    for (row, words) in [
        ([1.0, 1.0, 9.0, 9.0, 0.9, 0.5], "class number"),
        ([1.0, 1.0, 9.0, 9.0, 17.0, 1.0], "a score is 17"),
    ] {
        let model = canned(32, &[("output0", &[1, 1, 6], row.into())], &[]);
        run(&scratch_with(&model), "--family yolo-e2e").ends(1, &[words, "--family"]);
    }
}

#[test]
fn a_file_that_is_not_a_whole_model_is_named_for_what_it_is() {
    let model = onnx::spotter();
    let scratch = scratch_with(&model);
    let plan = |length: u64| {
        [&b"ptrt\0\0\0\0\xe8\0\0\0\0\0\0\0"[..], &length.to_le_bytes(), &[0; 40]].concat()
    };
    let cases: [(&str, &[u8], &str); 9] = [
        ("cut.onnx", &model[..model.len() / 2], "truncated"),
        ("empty.onnx", b"", "the file is empty"),
        ("lfs.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("best.pt", b"PK\x03\x04 weights", "export the model to ONNX"),
        ("plan.onnx", &plan(40), "rename it to end in .engine"),
        ("graph.engine", &model, "rename it to end in .onnx"),
        ("noise.engine", b"\xff\xff\xff\xff noise", "not a TensorRT engine"),
        ("cut.engine", &plan(4000), "truncated"),
        ("whole.engine", &plan(40), "GPU"),
    ];
    for (name, contents, reason) in cases {
        scratch.write(name, contents);
        scratch.run(&format!("run frame.bmp --backend cpu -m {name}")).ends(1, &[name, reason]);
    }
    scratch
        .run("run frame.bmp --backend cpu -m absent.onnx")
        .ends(1, &["absent.onnx", "no such file"]);
}

#[test]
fn an_operator_that_the_runtime_lacks_is_named() {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[1, 3, 8, 8]);
    graph.output("scores", graph.op("EfficientNMS_TRT", &[images]), FLOAT, &[1, 10]);
    run(&scratch_with(&graph.finish(&[])), "")
        .ends(1, &["model.onnx", "EfficientNMS_TRT", "ORT_DYLIB_PATH"]);
}

#[test]
fn non_finite_output_is_an_error_and_not_an_empty_list() {
    for (shape, family) in [
        (&[1, 84, 21][..], "yolov8"),
        (&[1, 10], "classify"),
        (&[1, 2, 8, 8], "semantic"),
        (&[1, 4], "raw"),
    ] {
        for poison in [f32::NAN, f32::INFINITY] {
            let mut output = zeros(shape);
            output.2[1] = poison;
            let outcome =
                run(&scratch_with(&canned(32, &[output], &[])), &format!("--family {family}"));
            assert!(outcome.ends(1, &["non-finite", "fp32"]).results().is_empty());
        }
    }
}

#[test]
fn scores_that_are_all_zero_get_one_warning() {
    let mut faint = zeros(&[1, 84, 21]);
    faint.2[100] = 1e-6;
    for (output, warnings) in [(zeros(&[1, 84, 21]), 1), (faint, 0)] {
        let scratch = scratch_with(&canned(32, &[output], &[]));
        scratch.clip("clip.mp4", 35);
        let stderr = scratch.run("run clip.mp4 --backend cpu -m model.onnx").success().stderr;
        assert_eq!(stderr.matches("scores are zero").count(), warnings, "{stderr}");
    }
}

#[test]
fn a_wrong_download_is_refused_and_leaves_no_model_in_the_cache() {
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let scratch = scratch_with(&[]);
    let mut command = scratch.command("run frame.bmp --backend cpu");
    command.env("HF_ENDPOINT", format!("http://{}/", mirror.local_addr().unwrap()));
    command.env("FRAMEPIPE_CACHE", scratch.path("cache")).env("NO_PROXY", "127.0.0.1");
    let server = std::thread::spawn(move || {
        let (mut client, _) = mirror.accept().unwrap();
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nwrong").unwrap();
        request
    });
    scratch
        .start(&mut command)
        .wait()
        .ends(1, &["using detr-resnet-50", "checksum", "HF_ENDPOINT"]);
    assert!(server.join().unwrap()[0].starts_with("GET /facebook/detr-resnet-50/resolve/1d5f47bd"));
    assert_eq!(scratch.sh("ls cache/models"), b"lock\nyolox_nano.lock\n");
}

#[test]
fn a_missing_runtime_is_explained() {
    let scratch = scratch_with(&onnx::spotter());
    let mut command = scratch.command("run frame.bmp --backend cpu -m model.onnx");
    scratch
        .start(command.env("ORT_DYLIB_PATH", "/no/such/library.so"))
        .wait()
        .ends(1, &["ORT_DYLIB_PATH", "/no/such/library.so"]);
}
