//! Models by name, and how a run tells what they found.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::outputs::{RUN, walk};
use crate::support::{Scratch, corpus, onnx, wait_for};

#[test]
fn each_small_model_is_asked_for_by_its_file_and_held_to_its_checksum() {
    let (scratch, mirror) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    mirror.set_nonblocking(true).unwrap();
    for name in ["yolox-nano", "yolox-tiny", "yolox-s"] {
        let mut command = scratch.command(&format!("inspect {name}"));
        command.env("FRAMEPIPE_YOLOX_MIRROR", format!("http://{}", mirror.local_addr().unwrap()));
        let run =
            scratch.start(command.env("FRAMEPIPE_CACHE", "cache").env("NO_PROXY", "127.0.0.1"));
        let (mut client, _) = wait_for("the request", || mirror.accept().ok());
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nno").unwrap();
        let file = format!("{}.onnx", name.replace('-', "_"));
        assert_eq!(request[0], format!("GET /{file} HTTP/1.1"));
        run.wait().ends(1, &[name, "checksum", &format!("0.1.1rc0/{file}")]);
        assert!(!scratch.path("cache/models").join(file).exists());
    }
}

#[test]
fn a_file_of_the_name_wins_and_a_near_miss_is_answered() {
    let scratch = Scratch::new();
    scratch.write("yolox-s", onnx::spotter());
    // Were the file passed over, the download would fail here, on an address that is none.
    let mut command = scratch.command("inspect yolox-s");
    scratch.start(command.env("FRAMEPIPE_YOLOX_MIRROR", "none")).wait().success();
    for (typed, meant) in [
        ("yolox_nano", "yolox-nano?"),
        ("yolox_tiny.onnx", "yolox-tiny?"),
        ("YOLO-nano", "yolox-nano?"),
        ("yolox", "yolox-nano or yolox-tiny or yolox-s?"),
        ("detr", "detr-resnet-50?"),
    ] {
        scratch.run(&format!("inspect {typed}")).ends(1, &[&format!("did you mean {meant}")]);
    }
    for other in ["yolox-m", "yolo11n.onnx"] {
        let said = scratch.run(&format!("inspect {other}")).ends(1, &["yolox-nano"]).stderr;
        assert!(!said.contains("did you mean"), "{said}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn the_counting_config_finds_people_with_the_model_that_it_names() {
    let scratch = Scratch::new();
    std::fs::copy(corpus("models/yolox_nano.onnx"), scratch.path("yolox-nano")).unwrap();
    scratch.write("c.toml", include_str!("../../../configs/counting.toml"));
    let mut command = scratch.command("run -c c.toml --backend cpu --jsonl -");
    command.arg(corpus("images/people-252219.jpg")).env("FRAMEPIPE_YOLOX_MIRROR", "none");
    let results = scratch.start(&mut command).wait().success().results();
    assert_eq!(results[0]["detections"].as_array().unwrap().len(), 3);
}

#[test]
fn numbered_classes_are_told_from_their_counts_and_tensors_are_not_nothing() {
    let scratch = walk();
    scratch.write("labels.txt", "0: 700\n1: 701\n");
    scratch.run(&format!("{RUN} walk.mp4 --labels labels.txt")).ends(0, &["30 of class 700"]);
    let said = scratch.run(&format!("{RUN} walk.mp4 --family raw")).success().stderr;
    assert!(!said.contains("found nothing"), "{said}");
}
