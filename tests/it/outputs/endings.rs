//! What a run says of itself: whether it was complete, and which frames it lost.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::json;

use super::{RULES, RUN, walk};
use crate::support::{Scratch, json_lines, onnx, wait_for, with_model};

#[test]
fn a_summary_says_whether_the_run_reached_its_end() {
    let scratch = walk();
    scratch.write("broken.mp4", "not a video");
    scratch.write("slow.onnx", onnx::slow(40));
    for (args, complete) in [
        ("spotter.onnx walk.mp4", true),
        ("spotter.onnx walk.mp4 --max-frames 3", true),
        ("spotter.onnx walk.mp4 --loop --duration 0.2", true),
        ("slow.onnx walk.mp4 --serial --duration 0.001", false),
        ("spotter.onnx walk.mp4 --trace /dev/full", false),
        ("spotter.onnx walk.mp4 broken.mp4", false),
    ] {
        scratch.run(&format!("run --backend cpu --summary s.json -m {args}"));
        assert_eq!(scratch.json("s.json")["complete"], complete, "{args}");
    }
    let run = scratch
        .start(&mut scratch.command(&format!("{RUN} walk.mp4 --loop --jsonl - --summary s.json")));
    wait_for("a result", || run.stdout().contains('\n').then_some(()));
    run.signal("INT");
    run.wait().success();
    assert_eq!(scratch.json("s.json")["complete"], false);
}

#[test]
fn a_run_that_breaks_off_before_its_first_result_leaves_the_last_summary_and_trace() {
    let scratch = walk();
    scratch.write("broken.mp4", "not a video");
    scratch.sh("mkfifo silent");
    let files = ["s.json", "t.json"];
    files.iter().for_each(|file| scratch.write(file, "precious"));
    let outputs = "--summary s.json --trace t.json";
    scratch.run(&format!("{RUN} broken.mp4 {outputs}")).ends(1, &["s.json was left as it was"]);
    let run =
        scratch.start(&mut scratch.command(&format!("{RUN} silent {outputs} --serve 127.0.0.1:0")));
    wait_for("the run to start", || run.stderr().contains("live page").then_some(()));
    run.signal("TERM");
    run.wait().ends(0, &["t.json was left as it was"]);
    assert_eq!(files.map(|file| scratch.read(file)), ["precious"; 2]);
}

/// A model that gives NaN or infinity for black, and `NAME.mkv`, whose frames are black where `dark` holds.
fn with_dark_frames(clips: &[(&str, &str)]) -> Scratch {
    let (graph, shape) = (onnx::GraphWriter::default(), [1, 3, 2, 2]);
    let images = graph.input("images", onnx::proto::FLOAT, &shape);
    graph.output(
        "out",
        graph.op("Div", &[images, graph.op("Floor", &[graph.op("Add", &[images, images])])]),
        onnx::proto::FLOAT,
        &shape,
    );
    let scratch = with_model(graph.finish(&[]));
    for (name, dark) in clips {
        scratch.sh(&format!(
            "ffmpeg -v error -f lavfi -i \"color=s=32x32:r=30:d=2,geq=lum='if({dark},16,200)':cb=128:cr=128\" -c:v ffv1 {name}.mkv"
        ));
    }
    scratch
}

#[test]
fn nan_costs_its_frames_and_fails_only_a_model_that_gives_nothing_else() {
    let scratch =
        with_dark_frames(&[("once", "eq(N,30)"), ("opening", "lt(N,45)"), ("always", "1")]);
    let run = |args| {
        scratch
            .run(&format!("run -m model.onnx --family raw --backend cpu --summary s.json {args}"))
    };
    let outcome =
        run("once.mkv opening.mkv always.mkv").ends(0, &["once, frame at 1000 ms", "non-finite"]);
    assert_eq!(outcome.stderr.matches("non-finite").count(), 3, "one warning a source");
    for (index, invalid) in [1, 45, 60].into_iter().enumerate() {
        let source = &scratch.json("s.json")["sources"][index];
        assert_eq!(
            [&source["processed"], &source["drop_reasons"]],
            [&json!(60 - invalid), &json!({"invalid": invalid})]
        );
    }
    run("always.mkv").ends(1, &["error: always", "non-finite"]);
    run("always.mkv --loop").ends(1, &["error: always", "non-finite"]);
}

#[test]
fn dropping_over_a_tenth_of_a_cameras_frames_is_warned_about_once() {
    let scratch = walk();
    scratch.write("slow.onnx", onnx::slow(40));
    scratch.sh("ffmpeg -v error -f lavfi -i color=s=32x32:r=200:d=1 fast.mp4");
    let outcome = scratch
        .run("run fast.mp4 -m slow.onnx --backend cpu --realtime")
        .ends(0, &["smaller model"]);
    assert_eq!(outcome.stderr.matches("% of its frames are dropped").count(), 1);
    assert!(!scratch.run(&format!("{RUN} fast.mp4")).success().stderr.contains("dropped"));
}

#[test]
fn a_lost_cameras_zones_empty_at_once_as_of_its_last_frame_and_replay_agrees() {
    let scratch = walk();
    scratch.write("c.toml", RULES);
    let jpeg = scratch.sh("ffmpeg -v error -i walk.mp4 -frames:v 1 -f mjpeg -");
    let camera = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", camera.local_addr().unwrap());
    let run = scratch.start(
        &mut scratch.command(&format!("{RUN} {url} -c c.toml --jsonl r.jsonl --summary s.json")),
    );
    let mut viewer = camera.accept().unwrap().0;
    assert!(viewer.read(&mut [0; 4096]).unwrap() > 0);
    viewer
        .write_all(
            b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=b\r\n\r\n",
        )
        .unwrap();
    wait_for("someone in the zone", || {
        viewer
            .write_all(&[b"--b\r\nContent-Type: image/jpeg\r\n\r\n", &jpeg[..], b"\r\n"].concat())
            .unwrap();
        std::thread::sleep(Duration::from_millis(30));
        scratch.read("r.jsonl").contains("enter").then_some(())
    });
    drop((viewer, camera));
    wait_for("the zone to empty", || scratch.read("r.jsonl").contains("exit").then_some(()));
    run.signal("TERM");
    run.wait().success();

    let results = json_lines(&scratch.read("r.jsonl"));
    let [.., last, lost] = &results[..] else { panic!("{results:?}") };
    assert!(lost["lost"] == true && last["lost"].is_null() && lost["detections"] == json!([]));
    assert!(
        ["frame", "pts_ms", "time"]
            .iter()
            .all(|key| lost[key] == last[key] && !lost[key].is_null())
    );
    let source = &scratch.json("s.json")["sources"][0];
    assert!(
        source["counts"]["lobby"]["occupancy"] == 0 && source["processed"] == results.len() - 1
    );
    assert_eq!(scratch.run("replay r.jsonl -c c.toml --jsonl -").success().results(), results);
}

#[test]
fn a_signal_ends_a_run_whose_output_is_blocked_and_the_other_files_are_finished() {
    let scratch = walk();
    scratch.sh("mkfifo unread");
    let args = "walk.mp4 --loop --jsonl unread --mot t.txt --summary s.json";
    let run = scratch.start(&mut scratch.command(&format!("{RUN} {args}")));
    wait_for("a result", || (!scratch.read("t.txt").is_empty()).then_some(()));
    run.signal("TERM");
    run.wait().ends(1, &["jsonl is blocked"]);
    assert!(scratch.json("s.json")["complete"] == false && scratch.read("t.txt").ends_with("-1\n"));
}
