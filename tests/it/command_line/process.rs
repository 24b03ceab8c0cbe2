//! Signals, and the limit on open files.

use std::net::TcpListener;
use std::process::Command;

use super::*;
use crate::support::{Running, wait_for};

/// The binary with `args`, started by a shell after `setup`.
fn after(scratch: &Scratch, setup: &str, args: &str) -> Command {
    scratch.command_under(&["sh", "-ec", &format!("{setup}; exec \"$@\""), "sh"], args)
}

fn await_results(run: &Running, more_than: usize) -> usize {
    wait_for("results", || Some(run.stdout().lines().count()).filter(|&count| count > more_than))
}

#[test]
fn a_command_that_is_interrupted_unfinished_does_not_exit_0() {
    let scratch = with_pictures();
    let commands = [
        ("build detr-resnet-50 -o a.engine", "TERM", 143),
        ("bench lit.png", "INT", 130),
        ("verify lit.png", "TERM", 143),
        ("inspect detr-resnet-50", "INT", 130),
        ("run lit.png", "TERM", 0),
    ];
    for (args, signal, code) in commands {
        // Each waits for the default model, from a mirror that never answers.
        let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
        mirror.set_nonblocking(true).unwrap();
        let mut command = scratch.command(args);
        command.env("HF_ENDPOINT", format!("http://{}", mirror.local_addr().unwrap()));
        command.env("FRAMEPIPE_CACHE", scratch.path("cache")).env("NO_PROXY", "127.0.0.1");
        let running = scratch.start(&mut command);
        let _client = wait_for(args, || mirror.accept().ok());
        running.signal(signal);
        running.wait().ends(code, &[]);
    }
}

#[test]
fn a_hangup_finishes_the_files_although_the_terminal_has_gone() {
    let scratch = with_pictures();
    scratch.clip("clip.mp4", 30);
    // `script` lends it a terminal, and the shell outlives that to note the exit code.
    let flags = "clip.mp4 --loop --realtime --jsonl out.jsonl --save out.mp4 --summary s.json";
    let run = format!("sh -c 'echo $$ >pid; exec \"$BINARY\" {RUN} {flags}'");
    let mut script = scratch.program("env");
    // The tests may run under `nohup`.
    script.args(["--default-signal=HUP", "script"]);
    script.args(["-qc", &format!("trap : HUP; {run}; echo $? >code"), "/dev/null"]);
    script.env("BINARY", scratch.command("").get_program()).env("SHELL", "/bin/sh");
    let terminal = scratch.start(script.env("TERM", "xterm").env_remove("NO_COLOR"));
    wait_for("the progress bar", || terminal.stdout().contains("frames/s").then_some(()));
    wait_for("results", || scratch.read("out.jsonl").find('\n'));
    drop(terminal);
    scratch.sh("kill -HUP $(cat pid); sleep 0.2; kill -HUP $(cat pid) || true");
    assert_eq!(wait_for("the end", || scratch.read("code").trim().parse::<i32>().ok()), 0);
    let frames = scratch.read("out.jsonl").lines().count();
    assert_eq!(scratch.json("s.json")["frames"], frames);
    let saved = scratch.sh(
        "ffprobe -v error -count_packets -show_entries stream=nb_read_packets -of csv=p=0 out.mp4",
    );
    assert_eq!(String::from_utf8_lossy(&saved).trim(), frames.to_string());
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let scratch = with_pictures();
    scratch.clip("clip.mp4", 30);
    let args = format!("{RUN} clip.mp4 --loop --realtime --jsonl -");
    let run = scratch.start(&mut after(&scratch, "trap '' HUP", &args));
    let seen = await_results(&run, 0);
    run.signal("HUP");
    await_results(&run, seen + 30);
    assert!(!run.stderr().contains("finishing"));
    run.signal("TERM");
    // It is a camera, which is ended so.
    assert!(!run.wait().ends(0, &["finishing"]).stderr.contains("not complete"));
}

#[test]
fn a_replay_interrupted_before_its_first_result_leaves_the_summary_alone() {
    let scratch = Scratch::new();
    scratch.write("s.json", "earlier");
    // Ten million frames are read through once before the first result, and after this warning.
    scratch.write("det.txt", "10000000,-1,5,5,9,9,7\n");
    let run =
        scratch.start(&mut scratch.command("replay det.txt --fps 30 --size 64 --summary s.json"));
    wait_for("the warning", || run.stderr().contains("scores outside").then_some(()));
    run.signal("INT");
    run.wait().ends(0, &["0 frames", "not complete"]);
    assert_eq!(scratch.read("s.json"), "earlier");
}

#[test]
fn many_sources_run_under_a_low_soft_limit_and_are_refused_under_a_low_hard_one() {
    let scratch = with_pictures();
    scratch.clip("clip.mp4", 15);
    let source = |number| format!("[[source]]\nname = {number}\nuri = 'clip.mp4'\n");
    scratch.write("run.toml", String::from_iter((0..24).map(source)));
    let args = format!("{RUN} -c run.toml --summary s.json");
    let run = |limit| scratch.start(&mut after(&scratch, limit, &args)).wait();
    run("ulimit -n 64").ends(1, &["24 sources", "hard limit is 64", "LimitNOFILE"]);
    // The number that the refusal names is enough.
    run("ulimit -n 224; ulimit -Sn 64").success();
    assert_eq!(scratch.json("s.json")["frames"], 24 * 15);
}
