//! What a new user types.

use std::os::unix::fs::PermissionsExt;

use crate::outputs::{RUN, walk};
use crate::support::{Scratch, onnx, wait_for};

#[test]
fn a_wrong_command_line_gets_the_hint_that_it_needs() {
    let scratch = Scratch::new();
    for (typed, hint) in [
        ("video.mp4", "framepipe run video.mp4"),
        ("site.db", "framepipe report site.db"),
        ("rtsp://me:s3cret@cam.test/1", "framepipe run ADDRESS"),
        ("-m model.onnx video.mp4", "a command comes first"),
        ("rnu video.mp4", "did you mean `run`?"),
        ("run video.mp4 --zone 0,0,1,1", "[[zone]]\nname = "),
        ("run video.mp4 --trak", "--track"),
    ] {
        assert!(!scratch.run(typed).ends(2, &[hint]).stderr.contains("s3cret"));
    }
}

#[test]
fn a_run_with_no_output_says_so_first() {
    let scratch = walk();
    let said = scratch.run(&format!("{RUN} walk.mp4")).success().stderr;
    assert!(said.starts_with("nothing will be kept"), "{said}");
    let said = scratch.run(&format!("{RUN} walk.mp4 --jsonl r.jsonl")).success().stderr;
    assert!(!said.contains("nothing will be kept"), "{said}");
}

#[test]
fn the_default_model_is_the_small_one_and_results_bear_its_name() {
    let scratch = walk();
    scratch.write("yolox-nano", onnx::spotter());
    let run =
        scratch.run("run walk.mp4 --backend cpu --then spotter.onnx --max-frames 9 --jsonl -");
    let results = run.success().results();
    assert_eq!(results[8]["detections"][0]["model"], "yolox-nano");
}

#[test]
fn show_opens_the_page_that_it_serves() {
    let scratch = walk();
    scratch.write("browser", "#!/bin/sh\necho \"$1\" >opened\n");
    std::fs::set_permissions(scratch.path("browser"), PermissionsExt::from_mode(0o755)).unwrap();
    let show = |args: &str| {
        scratch.write("opened", "");
        let run = scratch.start(scratch.command(args).env("BROWSER", scratch.path("browser")));
        let opened = wait_for("the browser", || {
            Some(scratch.read("opened")).filter(|it| it.ends_with('\n'))
        });
        assert!(opened.starts_with("http://127.0.0.1:"), "{opened}");
        assert!(run.stderr().contains(&format!("live page: {opened}")));
        run
    };
    let run =
        show(&format!("{RUN} walk.mp4 --loop --realtime --store a.db --jsonl r.jsonl --show"));
    wait_for("a result", || scratch.read("r.jsonl").find('\n'));
    run.signal("INT");
    run.wait().ends(0, &["to look at it again: framepipe serve a.db --show"]);
    let served = show("serve a.db --show");
    served.signal("INT");
    served.wait().success();
}

#[test]
#[cfg_attr(not(tensorrt), ignore = "needs TensorRT's headers")]
fn tensorrt_is_found_where_pip_puts_it() {
    let scratch = Scratch::new();
    // No headers are of this version, so the refusal shows whose library it is.
    scratch.write("stub.c", "int getInferLibVersion(void) { return 990102; }");
    scratch.sh("mkdir -p site/tensorrt_libs; for major in 8 10 11; do name=libnvinfer.so.$major; \
         cc -shared -fPIC stub.c -Wl,-soname,$name -o site/tensorrt_libs/$name; done");
    // A driver that finds no GPU.
    let driver = "int cuInit(unsigned flags) { return 100; }
        int cuGetErrorName(int error, const char** text) { *text = \"none\"; return 0; }
        int cuGetErrorString(int error, const char** text) { *text = \"none\"; return 0; }";
    scratch.write("driver.c", driver);
    scratch.sh("cc -shared -fPIC driver.c -o libcuda.so; cp libcuda.so libcuda.so.1");
    let doctor = |site| {
        let mut command = scratch.command("doctor");
        command.env("LD_LIBRARY_PATH", scratch.path(""));
        scratch.start(command.env("PYTHONPATH", scratch.path(site))).wait().stdout
    };
    // The system's own library comes first.
    let has_own = doctor("none").contains(", headers ");
    assert_eq!(doctor("site").contains("library is 99.1.2"), !has_own);
}
