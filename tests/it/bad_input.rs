//! Input that cannot be read gets an error that names it; damaged input gives what it has.

use crate::support::{Outcome, Scratch, onnx, with_model};

const RUN: &str = "run -m model.onnx --backend cpu --jsonl - --summary summary.json";

fn scratch() -> Scratch {
    with_model(onnx::spotter())
}

fn run(scratch: &Scratch, args: &str) -> Outcome {
    scratch.run(&format!("{RUN} {args}"))
}

fn damaged(scratch: &Scratch) -> u64 {
    scratch.json("summary.json")["sources"][0]["damaged"].as_u64().unwrap_or(0)
}

#[test]
fn unreadable_files_are_named_with_their_cause_and_the_good_one_goes_on() {
    let scratch = scratch();
    scratch.clip("good.mp4", 30);
    scratch.sh("touch empty.mp4; echo just some words > text.mp4; mkdir bare
         head -c 20000 good.mp4 > unfinished.mp4
         ffmpeg -v error -i good.mp4 -c copy whole.ts; dd if=whole.ts of=headless.ts bs=188 skip=60
         for kind in m4a mp3 wav mkv flv mpg; do ffmpeg -v error -f lavfi -i sine=d=1 sound.$kind; done");
    let mut random = fastrand::Rng::with_seed(4);
    scratch.write("noise.mp4", (0..5000).map(|_| random.u8(..)).collect::<Vec<_>>());
    let causes = [
        "missing.mp4: No such file",
        "empty.mp4: the file is empty",
        "text.mp4: not a video",
        "noise.mp4: not a video",
        "unfinished.mp4: the MP4 has no index",
        "headless.ts: it has no frame that can be decoded",
        "sound.m4a: it has no video stream",
        "sound.mp3: it has no video stream",
        "sound.wav: it has no video stream",
        "sound.mkv: it has no video stream",
        "sound.flv: it has no video stream",
        "sound.mpg: it has no video stream",
        "bare: the folder has no",
    ];
    let files = causes.map(|cause| cause.split(':').next().unwrap()).join(" ");
    let results = run(&scratch, &format!("{files} good.mp4")).ends(1, &causes).results();
    assert_eq!(results.len(), 30);
}

#[test]
fn a_demuxer_that_fails_while_it_is_being_started_is_heard() {
    let scratch = scratch();
    scratch.sh("ffmpeg -v error -f lavfi -i sine=d=1 sound.m4a");
    // It is a race, which a few of these lose.
    let outcome = run(&scratch, &["sound.m4a"; 200].join(" ")).ends(1, &[]);
    assert_eq!(outcome.stderr.matches("it has no video stream").count(), 200);
}

#[test]
fn a_truncated_file_gives_the_frames_that_it_has_and_says_so() {
    let scratch = scratch();
    scratch.clip("whole.mp4", 60);
    let kinds = [
        ("cut.mp4", "-movflags faststart"),
        ("fragments.mp4", "-movflags empty_moov -frag_duration 200000"),
        ("cut.mkv", ""),
        ("cut.avi", "-bsf:v h264_mp4toannexb"),
        ("cut.ts", ""),
    ];
    for (file, options) in kinds {
        scratch.sh(&format!(
            "ffmpeg -v error -i whole.mp4 -c copy {options} {file}
             truncate -s $(( $(stat -c %s {file}) / 4 * 2 + 1 )) {file}"
        ));
        let frames = run(&scratch, file).ends(0, &[file, "truncated"]).results().len();
        assert!((22..38).contains(&frames) && damaged(&scratch) > 0, "{file}: {frames}");
    }
}

#[test]
fn lost_packets_are_survived_and_counted() {
    let scratch = scratch();
    scratch.clip("base.mp4", 120);
    scratch
        .sh("ffmpeg -v error -i base.mp4 -c copy -bsf:v \"noise=drop='eq(mod(n,20),7)'\" loss.ts");
    assert_eq!(run(&scratch, "loss.ts").ends(0, &["loss.ts", "damaged"]).results().len(), 114);
    // From each loss to the next keyframe, of which there is one every 30 frames.
    assert_eq!(damaged(&scratch), 21 + 12 + 21 + 12);
    run(&scratch, "base.mp4").success();
    assert_eq!(damaged(&scratch), 0);
}

/// On one decoder and on several.
fn assert_goes_on(scratch: &Scratch, file: &str, frames: usize, lost: u64) {
    for split in [1, 3] {
        let outcome = run(scratch, &format!("{file} --split {split}")).ends(0, &["damaged"]);
        assert_eq!((outcome.results().len(), damaged(scratch)), (frames, lost), "{split}");
    }
}

#[test]
fn motion_jpeg_goes_on_after_a_picture_that_cannot_be_decoded() {
    let scratch = scratch();
    scratch.sh("ffmpeg -v error -f lavfi -i testsrc2=s=96x64 -frames:v 20 %02d.jpg");
    // It starts and ends as a picture does, and what is between reads as a long segment.
    scratch.write("05.jpg", b"\xff\xd8\xff\x00\xff\x00\xf0\x00\xff\xd9");
    scratch.sh("cat *.jpg > a.mjpeg");
    assert_goes_on(&scratch, "a.mjpeg", 19, 1);
}

#[test]
fn av1_goes_on_at_the_keyframe_after_one_that_is_lost() {
    let scratch = scratch();
    scratch.sh("ffmpeg -v error -f lavfi -i testsrc2=s=96x64 -frames:v 80 -c:v libaom-av1 \
        -cpu-used 8 -g 20 -lag-in-frames 0 -bsf:v \"noise=drop='eq(n,20)'\" a.mkv");
    assert_goes_on(&scratch, "a.mkv", 60, 19);
}

#[test]
fn overwritten_bytes_never_crash_or_hang_a_run() {
    let scratch = scratch();
    let mut random = fastrand::Rng::with_seed(5);
    let mut files = Vec::new();
    for kind in ["mp4", "mkv", "ts", "h264"] {
        scratch.clip(&format!("whole.{kind}"), 10);
        let whole = std::fs::read(scratch.path(&format!("whole.{kind}"))).unwrap();
        for copy in 0..4 {
            let mut bytes = whole.clone();
            for _ in 0..40 {
                bytes[random.usize(..whole.len())] = random.u8(..);
            }
            files.push(format!("{copy}.{kind}"));
            scratch.write(&files[files.len() - 1], bytes);
        }
    }
    let outcome = run(&scratch, &files.join(" "));
    assert!(matches!(outcome.code, Some(0 | 1)) && !outcome.stderr.contains("panic"));
    for source in scratch.json("summary.json")["sources"].as_array().unwrap() {
        assert!(source["processed"] != 0 || source["error"].is_string(), "{source}");
    }
}

#[test]
fn one_bad_image_does_not_end_a_folder() {
    let scratch = scratch();
    scratch.sh(
        "mkdir photos; ffmpeg -v error -f lavfi -i testsrc2=s=160x120 -frames:v 4 photos/%d.jpg
         echo broken > photos/2.jpg; truncate -s -1500 photos/3.jpg; cp photos/2.jpg alone.jpg",
    );
    let words = ["photos/2.jpg: skipped", "photos/3.jpg: the file is truncated"];
    let results = run(&scratch, "photos").ends(0, &words).results();
    let files: Vec<_> = results.iter().map(|result| result["file"].as_str().unwrap()).collect();
    assert_eq!(
        (files, damaged(&scratch)),
        (vec!["photos/1.jpg", "photos/3.jpg", "photos/4.jpg"], 2)
    );
    run(&scratch, "alone.jpg").ends(1, &["alone.jpg"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let scratch = scratch();
    scratch.sh("for file in wide.mp4 wide.h264 wide.png; do
           ffmpeg -v error -f lavfi -i color=s=8200x16 -frames:v 1 $file; done
         ffmpeg -v error -f lavfi -i color=s=8192x16 -frames:v 1 fits.mp4");
    let limit = |file| format!("{file}: the frame is 8200x16; the limit is 8192x8192");
    let words = ["wide.mp4", "wide.h264", "wide.png"].map(limit);
    let outcome = run(&scratch, "wide.mp4 wide.h264 wide.png fits.mp4");
    assert_eq!(outcome.ends(1, &words.each_ref().map(String::as_str)).results().len(), 1);
    run(&scratch, &["fits.mp4"; 257].join(" ")).ends(2, &["256 sources"]);
}

#[test]
fn a_missing_plugin_is_named_with_its_package() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 2);
    scratch.sh("ffmpeg -v error -i clip.mp4 -f lavfi -i sine -shortest -c:v copy sound.mp4");
    gst::init().unwrap();
    let cases = [
        ("isomp4", "clip.mp4", "gstreamer1.0-plugins-good"),
        ("videoparsersbad", "clip.mp4", "gstreamer1.0-plugins-bad"),
        ("libav", "clip.mp4", "gstreamer1.0-libav"),
        ("videoparsersbad", "sound.mp4", "h264parse is missing; install gstreamer1.0-plugins-bad"),
        ("libav", "sound.mp4", "video/x-h264; install gstreamer1.0-libav"),
        ("none", "csi://0", "nvidia-l4t-gstreamer"),
    ];
    for (index, (lacking, source, package)) in cases.into_iter().enumerate() {
        let folder = scratch.path(&index.to_string());
        std::fs::create_dir(&folder).unwrap();
        let plugins = [
            "coreelements",
            "app",
            "playback",
            "typefindfunctions",
            "isomp4",
            "videoparsersbad",
            "libav",
        ];
        for plugin in plugins.into_iter().filter(|&plugin| plugin != lacking) {
            let file = gst::Registry::get().find_plugin(plugin).unwrap().filename().unwrap();
            std::os::unix::fs::symlink(&file, folder.join(file.file_name().unwrap())).unwrap();
        }
        let mut command = scratch.command(&format!("{RUN} {source}"));
        command.env("GST_PLUGIN_SYSTEM_PATH_1_0", &folder).env("GST_PLUGIN_PATH_1_0", "");
        command.env("GST_REGISTRY_1_0", folder.join("registry"));
        scratch.start(&mut command).wait().ends(1, &[source, "install", package]);
    }
}

#[test]
fn a_mistyped_source_is_a_usage_error_that_keeps_its_password() {
    let scratch = scratch();
    let cases = [
        ("csi://front", "csi://N"),
        ("rtsp://me:hunter2@cam.test:port/", "not a valid rtsp://"),
        ("me:hunter2@cam.test/stream", "starts with rtsp://"),
        ("127.0.0.1:81/flv?user=a&password=hunter2", "starts with rtsp://"),
        ("splitmux:///v*.mp4", "gst:splitmuxsrc location="),
        ("PushFile:///v.mp4", "the file's path"),
        ("fd://0", "`-` for standard input"),
        ("gst:uridecodebin uri=pushfile:///v.mp4", "the file's path"),
        ("rtsp://me:${FRAMEPIPE_UNSET}@cam.test/", "FRAMEPIPE_UNSET is not set"),
        ("gst:videotestsrc ! nonesuch", "nonesuch"),
        ("gst:fakesrc user-pw=x!hunter2", "not valid"),
    ];
    for (source, words) in cases {
        let outcome = scratch.start(scratch.command(RUN).arg(source)).wait().ends(2, &[words]);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}

#[test]
fn a_rule_on_the_wrong_source_or_outside_its_roi_is_told() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 2);
    let line = "[[line]]\nname = 'door'\nfrom = [0.8, 0.1]\nto = [0.8, 0.9]\n";
    scratch.write("a.toml", format!("{line}source = 'rtsp://me:hunter2@cam.test/'"));
    let outcome = run(&scratch, "-c a.toml clip.mp4").ends(2, &["not its address"]);
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    scratch.write("b.toml", format!("{line}[[source]]\nuri = 'clip.mp4'\nroi = [0, 0, 0.5, 1]"));
    run(&scratch, "-c b.toml").ends(2, &["line `door`", "outside the roi of source clip"]);
    let other = "\n[[source]]\nuri = 'clip.mp4'\nname = 'whole'";
    scratch.write("c.toml", scratch.read("b.toml") + other);
    let warnings = run(&scratch, "-c c.toml").success().stderr;
    assert_eq!(warnings.matches("outside the roi of source clip").count(), 1);
}

fn run_piped(scratch: &Scratch, file: &str) -> Outcome {
    scratch.sh("rm -f pipe; mkfifo pipe");
    let _writer = scratch.start(scratch.program("sh").args(["-c", &format!("cat {file} > pipe")]));
    run(scratch, "pipe")
}

#[test]
fn a_cut_is_noticed_in_a_file_and_in_a_pipe() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 30);
    let kinds = [
        ("a.flv", "-c copy"),
        ("a.wmv", ""),
        ("a.bin", "-f mjpeg"),
        ("a.mkv", "-c copy"),
        ("a.mp4", "-c copy -movflags faststart"),
        ("b.mp4", "-c:v mjpeg -q:v 1 -s 640x480 -movflags empty_moov -frag_duration 200000"),
    ];
    for (file, options) in kinds {
        scratch.sh(&format!(
            "ffmpeg -v error -i clip.mp4 {options} {file}
             head -c $(( $(stat -c %s {file}) * 3 / 4 )) {file} > cut-{file}"
        ));
        for run in [run, run_piped] {
            let frames = run(&scratch, file).success().results().len();
            assert_eq!((frames, damaged(&scratch)), (30, 0), "{file}");
            run(&scratch, &format!("cut-{file}")).ends(0, &["truncated"]);
            assert!(damaged(&scratch) > 0, "{file}");
        }
    }
}
