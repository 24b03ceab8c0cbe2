//! Only data reaches stdout, whatever the libraries in the process print.

use std::process::Command;

use crate::outputs::{RUN, walk};
use crate::support::{Scratch, json_lines};

/// Prints as NVIDIA's libraries do: through C's buffer, and straight to the descriptor.
const CHATTER: &str = r#"
#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) static void start(void) { printf("Opening in BLOCKING MODE\n"); }
__attribute__((destructor)) static void end(void) { if (write(1, "NvMMLiteClose\n", 14) < 0) return; }
"#;

fn noisy() -> Scratch {
    let scratch = walk();
    scratch.write("chatter.c", CHATTER);
    scratch.sh("cc -shared -fPIC chatter.c -o chatter.so; ln -s /dev/stdout link.jsonl");
    scratch
}

fn command(scratch: &Scratch, args: &str) -> Command {
    let mut command = scratch.command(args);
    command.env("LD_PRELOAD", scratch.path("chatter.so"));
    command
}

#[test]
fn results_reach_stdout_alone_by_any_of_its_names() {
    let scratch = noisy();
    for name in ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link.jsonl"] {
        let args = format!("{RUN} walk.mp4 --jsonl {name}");
        let piped = command(&scratch, &args).output().unwrap();
        assert_eq!(json_lines(&String::from_utf8_lossy(&piped.stdout)).len(), 30, "{name}");
        let to_file = scratch.start(&mut command(&scratch, &args)).wait();
        assert_eq!(to_file.ends(0, &["BLOCKING MODE", "NvMMLite"]).results().len(), 30, "{name}");
    }
    // Descriptor 1 is stderr by now, but stderr is not stdout.
    let args = format!("{RUN} walk.mp4 --jsonl /dev/stderr");
    let apart = command(&scratch, &args).output().unwrap();
    assert!(apart.status.success() && apart.stdout.is_empty());
}

#[test]
fn every_answer_reaches_stdout_alone() {
    let scratch = noisy();
    for (args, start) in [
        (&*format!("{RUN} walk.mp4 --summary -"), "{"),
        (&format!("{RUN} walk.mp4 --trace /dev/stdout"), "{"),
        (&format!("{RUN} walk.mp4 --mot -"), ",-1,-1,-1"),
        (&format!("{RUN} walk.mp4 --save /dev/stdout"), "ftyp"),
        ("inspect spotter.onnx", "spotter"),
        ("completions bash", "_framepipe"),
    ] {
        let said = scratch.start(&mut command(&scratch, args)).wait().ends(0, &["BLOCKING"]).stdout;
        assert!(said.contains(start), "{args}: {said}");
        assert!(!said.contains("BLOCKING") && !said.contains("NvMMLite"), "{args}: {said}");
    }
    assert!(scratch.run("--help").success().stdout.contains("Usage"));
}

#[test]
fn stdout_is_no_input_by_any_name_and_its_reader_may_go() {
    let scratch = walk();
    let before = scratch.read("walk.mp4");
    for name in ["-", "/dev/stdout", "/dev/fd/1"] {
        let input = std::fs::File::options().append(true).open(scratch.path("walk.mp4")).unwrap();
        let mut command = scratch.command(&format!("{RUN} walk.mp4 --jsonl {name}"));
        assert_eq!(command.stdout(input).output().unwrap().status.code(), Some(2), "{name}");
        assert!(scratch.read("walk.mp4") == before, "{name}");
    }
    for args in [&format!("{RUN} walk.mp4 --loop --jsonl -"), "man"] {
        let writer = std::io::pipe().unwrap().1;
        assert!(scratch.command(args).stdout(writer).output().unwrap().status.success(), "{args}");
    }
}

#[test]
fn the_library_leaves_descriptor_1_alone() {
    let (scratch, own) = (walk(), || std::fs::read_link("/proc/self/fd/1").unwrap());
    let before = own();
    let mut config = framepipe::Config::default();
    config.backend = framepipe::config::BackendChoice::Cpu;
    let builder = framepipe::Pipeline::builder().config(config).model(scratch.path("spotter.onnx"));
    let pipeline = builder.source(scratch.path("walk.mp4").to_str().unwrap()).build().unwrap();
    assert_eq!(pipeline.run().unwrap().frames, 30);
    assert_eq!(own(), before);
}
