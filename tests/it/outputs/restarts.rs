//! A live or resumed run keeps the files of the runs before it.

use super::{RUN, times, walk};
use crate::support::{json_lines, wait_for};

#[test]
fn each_restart_of_a_camera_numbers_the_files_of_the_run_before() {
    let scratch = walk();
    scratch.sh("mkdir disk; ln -s disk/r.jsonl r.jsonl");
    let args = format!("{RUN} walk.mp4 --realtime --loop --jsonl r.jsonl --mot t --save o.mp4");
    let killed = scratch.start(&mut scratch.command(&args));
    wait_for("a video", || scratch.read("o.mp4").contains("moof").then_some(()));
    killed.signal("KILL");
    killed.wait();
    scratch.sh(r#"printf '{"v":1,"sou' >> r.jsonl"#);
    let read = |number: &str| {
        ["disk/r#.jsonl", "t#", "o#.mp4"].map(|name| scratch.read(&name.replace('#', number)))
    };
    let mut earlier = Vec::new();
    for _ in 0..2 {
        earlier.push(read(""));
        scratch.run(&format!("{args} --max-frames 20")).success();
    }
    assert!(earlier == [read("-00001"), read("-00002")]);
    assert!(earlier.iter().flatten().all(|file| !file.is_empty()));
    assert_eq!(json_lines(&scratch.read("r.jsonl")).len(), times(&scratch, "o.mp4").len());
}

#[test]
fn resume_keeps_earlier_files_and_a_plain_run_replaces_them() {
    let scratch = walk();
    scratch.sh("mkdir day; cp walk.mp4 day/0800.mp4");
    let plain = format!("{RUN} day --jsonl r.jsonl --save o.mp4");
    let resumed = format!("{plain} --line 0.5,0,0.5,1 --store s.db --resume");
    for _ in 0..2 {
        scratch.run(&plain).success();
    }
    assert!(!scratch.path("r-00001.jsonl").exists() && !scratch.path("o-00001.mp4").exists());
    scratch.sh("rm r.jsonl o.mp4");
    scratch.run(&resumed).success();
    let first = ["r.jsonl", "o.mp4"].map(|file| scratch.read(file));
    scratch.sh("ffmpeg -v error -i walk.mp4 -vf hflip day/0801.mp4");
    scratch.run(&resumed).success();
    assert!(first == ["r-00001.jsonl", "o-00001.mp4"].map(|file| scratch.read(file)));
    assert!(scratch.read("r.jsonl").contains("0801.mp4"));
}

#[test]
fn results_that_cannot_be_renamed_are_added_to_after_their_half_line() {
    // No name can be longer.
    let (scratch, name) = (walk(), "r".repeat(255));
    scratch.write(&name, "earlier\nhal");
    scratch.run(&format!("{RUN} walk.mp4 --realtime --max-frames 3 --jsonl {name}")).success();
    let text = scratch.read(&name);
    assert!(!json_lines(text.strip_prefix("earlier\nhal\n").unwrap()).is_empty());
}
