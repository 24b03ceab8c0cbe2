//! Standard input, finite `gst:` sources, and keys that mean nothing to their source.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use super::{RUN, await_frames, interrupt, scratch, start};

#[test]
fn standard_input_is_read_once_whether_it_is_a_file_a_pipe_or_a_socket() {
    let scratch = scratch();
    scratch.clip("clip.mkv", 20);
    let clip = std::fs::read(scratch.path("clip.mkv")).unwrap();
    for source in ["-", "gst:fdsrc"] {
        let (pipe, socket) = (std::io::pipe().unwrap(), UnixStream::pair().unwrap());
        let inputs: [(Stdio, Box<dyn Write>); 3] = [
            (File::open(scratch.path("clip.mkv")).unwrap().into(), Box::new(std::io::sink())),
            (pipe.0.into(), Box::new(pipe.1)),
            (OwnedFd::from(socket.0).into(), Box::new(socket.1)),
        ];
        for (stdin, mut writer) in inputs {
            let run = scratch.start(scratch.command(RUN).arg(source).stdin(stdin));
            writer.write_all(&clip).unwrap();
            drop(writer);
            assert_eq!(run.wait().success().results().len(), 20, "{source}");
        }
    }
    let mut command = scratch.command("run - -m model.onnx --jsonl clip.mkv");
    let command = command.stdin(File::open(scratch.path("clip.mkv")).unwrap());
    scratch.start(command).wait().ends(2, &["overwrite"]);
}

#[test]
fn gst_sources_that_read_files_end_after_one_pass() {
    let scratch = scratch();
    scratch.clip("clip.ts", 60);
    scratch.sh("ffmpeg -v error -i clip.ts -c copy -f segment -segment_time 0.5 part%d.mp4
        ffmpeg -v error -i clip.ts -s 32x32 %02d.jpg; split -b 9000 clip.ts piece");
    for pipeline in [
        "splitmuxsrc location=part*.mp4",
        "splitfilesrc location=piece*",
        "multifilesrc location=%02d.jpg index=1 caps=image/jpeg,framerate=30/1",
        "giosrc location=file://ROOT/clip.ts",
        "urisourcebin uri=file://ROOT/clip.ts",
    ] {
        let pipeline = pipeline.replace("ROOT", scratch.path("").to_str().unwrap());
        let outcome = scratch.start(scratch.command(RUN).arg(format!("gst:{pipeline}"))).wait();
        assert_eq!(outcome.success().results().len(), 60, "{pipeline}");
    }
}

#[test]
fn a_key_without_effect_is_warned_about_and_one_with_effect_is_not() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 2);
    scratch.sh("mkdir photos; ffmpeg -v error -i clip.mp4 photos/%d.png");
    let keys = "fps = 5\nwidth = 64\ntransport = 'udp'\nusername = 'me'\nca_file = 'a.pem'";
    scratch.write("video.toml", format!("[[source]]\nuri = 'clip.mp4'\n{keys}"));
    let warnings = ["clip.mp4: `fps` has no", "`width`", "`transport`", "`username`", "`ca_file`"];
    start(&scratch, "-c video.toml").wait().ends(0, &warnings);
    scratch.write("photos.toml", "[[source]]\nuri = 'photos'\nfps = 5");
    assert!(!start(&scratch, "-c photos.toml").wait().success().stderr.contains("no effect"));
}

#[test]
fn a_format_that_needs_a_file_is_refused_in_a_pipe() {
    let scratch = scratch();
    let pipe = |output: &str| {
        let make = "ffmpeg -v error -f lavfi -i testsrc2=s=128x96 -frames:v 5";
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&scratch.sh(&format!("{make} {output}"))).unwrap();
        drop(writer);
        scratch.start(scratch.command(RUN).arg("-").stdin(reader)).wait()
    };
    pipe("a.gif; cat a.gif").ends(1, &["GIF cannot be read from a pipe"]);
    assert_eq!(start(&scratch, "a.gif").wait().success().results().len(), 5);
    // Some builds of GStreamer do not know NUT at all.
    let error = pipe("-c:v libx264 -f nut -").ends(1, &[]).stderr;
    assert!(error.contains("NUT cannot be read") || error.contains("any known format"), "{error}");
}

#[test]
fn a_signal_ends_a_run_whose_source_blocks_as_it_opens() {
    let scratch = scratch();
    scratch.sh("mkfifo silent");
    let sources = ["gst:videotestsrc is-live=true", "gst:filesrc location=silent"];
    let run = scratch.start(scratch.command(RUN).args(sources));
    await_frames(&run, "cam0");
    assert_eq!(interrupt(&scratch, run).1[1]["decoded"], 0);
}
