//! The choice of an encoder, with stand-ins for a Jetson's and for NVENC.

use std::process::Command;

use super::{RUN, probe, times, walk};
use crate::support::{Scratch, free_port, mediamtx, wait_for};

fn with_stand_ins() -> Scratch {
    let scratch = walk();
    scratch.write("stand_ins.c", include_str!("stand_ins.c"));
    scratch.sh("mkdir plugins; cc -shared -fPIC stand_ins.c -o plugins/libgststandins.so \
         $(pkg-config --cflags --libs gstreamer-base-1.0)");
    scratch
}

fn saving(scratch: &Scratch, args: &str) -> Command {
    let mut command = scratch.command(&format!("{RUN} walk.mp4 --save {args}"));
    command.env("GST_PLUGIN_PATH", "plugins").env("GST_REGISTRY", scratch.path("registry"));
    command
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn the_jetson_stand_in_is_asked_for_keyframes_by_its_signal_alone() {
    let (scratch, port) = (with_stand_ins(), free_port());
    let _server = wait_for("its port", || mediamtx::start_rtsp(&scratch, port, ""));
    let run = scratch.start(&mut saving(&scratch, &format!("rtsp://127.0.0.1:{port}/a --loop")));
    wait_for("two requests", || (run.stderr().matches("stand-in: ").count() >= 2).then_some(()));
    assert!(run.stderr().contains("force-IDR") && !run.stderr().contains("piles up"));
}

#[test]
fn the_jetson_stand_in_encodes_where_it_opens_and_software_where_it_is_only_listed() {
    let scratch = with_stand_ins();
    let save = |variables: &[(&str, &str)]| {
        let mut command = saving(&scratch, "o.mp4");
        let outcome = scratch.start(command.envs(variables.to_vec())).wait().success();
        assert_eq!(times(&scratch, "o.mp4").len(), 30);
        (probe(&scratch, "o.mp4", "stream=profile").remove(0), outcome)
    };
    let (profile, outcome) = save(&[]);
    assert_eq!(profile, "Constrained Baseline", "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("does not open"));
    let (_, outcome) = save(&[("STAND_IN_NO_DEVICE", "1")]);
    outcome.ends(0, &["nvv4l2h264enc does not open (Cannot identify device); using x264enc"]);
    scratch.sh("rm registry");
    assert_eq!(save(&[("STAND_IN_NVENC", "1")]).0, "Main");
}
