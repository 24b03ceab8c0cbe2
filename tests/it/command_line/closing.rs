//! A run ends with what it found.

use super::*;

#[test]
fn images_end_with_their_objects_in_few_lines() {
    let scratch = with_pictures();
    scratch.run(&format!("{RUN} dark.png")).ends(0, &["found nothing"]);
    scratch
        .sh("mkdir a && for n in $(seq 12); do cp lit.png $n.png; done && cp [1-4].png dark.png a");
    scratch.run(&format!("{RUN} a")).ends(0, &["found 4 person\n"]);
    scratch.run(&format!("{RUN} a lit.png")).ends(0, &["found 1 person", "in all, found 5 person"]);
    let many = String::from_iter((1..=12).map(|number| format!(" {number}.png")));
    let said = scratch.run(&format!("{RUN}{many}")).ends(0, &["in all, found 12 person"]).stderr;
    assert!(said.lines().count() < 6 && !said.contains("not complete"), "{said}");
}

#[test]
fn a_video_ends_with_its_frames_or_its_tracks() {
    let scratch = with_pictures();
    scratch.sh("ffmpeg -v error -loop 1 -i lit.png -frames:v 20 -pix_fmt yuv420p lit.mp4");
    scratch.run(&format!("{RUN} lit.mp4")).ends(0, &["frames with each class: 20 person"]);
    scratch.run(&format!("{RUN} lit.mp4 --track")).ends(0, &["tracks: 1 person"]);
}

#[test]
fn alerts_are_counted_and_a_rule_that_can_never_fire_is_refused() {
    let scratch = crate::outputs::walk();
    let line = "[[line]]\nname = 'gate'\nfrom = [0.5, 0]\nto = [0.5, 1]\n";
    scratch.write("a.toml", format!("{line}[[alert]]\nname = 'passing'\non = 'gate'"));
    let run = |flags| scratch.run(&format!("run walk.mp4 -c a.toml {flags}"));
    run("-m spotter.onnx").ends(0, &["passing: 2 alerts\n"]);
    scratch.write("classifier.onnx", crate::support::onnx::classifier());
    run("-m classifier.onnx").ends(2, &["`gate`", "a detector"]);
    run("-m spotter.onnx --roi 0,0,0.4,1").ends(2, &["`gate` can count nothing", "roi"]);
}
