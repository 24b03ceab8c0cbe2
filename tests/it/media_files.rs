//! Videos and images as people have them.

use gst::prelude::*;
use serde_json::Value;

use crate::formats::{
    ECHO, ON_CPU, X264, assert_as_ffmpeg, assert_pixels, echo, echo_with, mean_difference, pattern,
    scratch, seen, steps,
};
use crate::support::Scratch;

const X265: &str = "-c:v libx265 -preset ultrafast -x265-params log-level=0:bframes=0:keyint=10";

fn assert_steady(results: &[Value], frames: usize, step_ms: f64) {
    assert_eq!(results.len(), frames);
    let steps = steps(results);
    assert!(steps.iter().all(|step| (step - step_ms).abs() < 1.1), "{steps:?}");
}

fn echo_piped(scratch: &Scratch, flags: &str, file: &str) -> Vec<Value> {
    scratch.sh("rm -f pipe; mkfifo pipe");
    let _writer = scratch.start(scratch.program("sh").args(["-c", &format!("cat {file} > pipe")]));
    echo_with(scratch, &format!("{ON_CPU} {flags}"), "pipe")
}

#[test]
fn numbered_images_come_in_order_at_the_given_rate() {
    let scratch = scratch();
    scratch.sh("mkdir frames");
    pattern(&scratch, "32x32", 12, "frames/%d.jpg");
    scratch.write("rate.toml", "[[source]]\nuri = \"frames\"\nfps = 4\n");
    let results = scratch.run(&format!("{ECHO} {ON_CPU} -c rate.toml")).success().results();
    assert_steady(&results, 12, 250.0);
    for (result, number) in results.iter().zip(1..) {
        assert_eq!(result["file"], format!("frames/{number}.jpg"));
    }
}

/// The frames of a video in Annex B form, each with whether it is a keyframe.
fn coded_frames(scratch: &Scratch, file: &str) -> Vec<(Vec<u8>, bool)> {
    let listed = format!("ffprobe -v error -show_entries packet=size,flags -of csv=p=0 {file}");
    let listed = String::from_utf8(scratch.sh(&listed)).unwrap();
    let mut bytes = std::fs::read(scratch.path(file)).unwrap();
    let frame = |(size, flags): (&str, &str)| {
        (bytes.drain(..size.parse::<usize>().unwrap()).collect(), flags.contains('K'))
    };
    listed.lines().filter_map(|line| line.split_once(',')).map(frame).collect()
}

/// A Dahua recording at 10 frames/s with sound, whose clock wraps in its second second.
fn dahua(frames: &[(Vec<u8>, bool)], codec: u8) -> Vec<u8> {
    let mut recording = Vec::new();
    for ((frame, is_keyframe), number) in frames.iter().zip(0u32..) {
        let (kind, fields): (u32, &[u8]) = match is_keyframe {
            true => (0xfd, &[0x80, 0, 12, 8, 0x81, 0, codec, 10]),
            false => (0xfc, &[]),
        };
        let sound = (0xf0, &[0x83, 1, 0x0e, 2][..], &[0xd5; 800][..]);
        for (kind, fields, body) in [sound, (kind, fields, frame)] {
            let size = (32 + fields.len() + body.len()) as u32;
            let date = 24 << 26 | 5 << 22 | 1 << 17 | (number / 10);
            let clock = (64_000 + 100 * number) % 65_536 + ((fields.len() as u32) << 16);
            let header = [kind, number, size, date, clock].map(u32::to_le_bytes);
            let parts = [b"DHAV", header.as_flattened(), fields, body, b"dhav", &header[2]];
            recording.extend(parts.concat());
        }
    }
    recording
}

#[test]
fn a_dahua_recording_gives_ffmpegs_frames_however_it_starts_and_ends() {
    let scratch = scratch();
    for (file, encoder, codec) in
        [("v.h264", &format!("{X264} -g 10")[..], 8), ("v.hevc", X265, 12)]
    {
        pattern(&scratch, "96x64", 30, &format!("{encoder} -pix_fmt yuv420p {file}"));
        let frames = coded_frames(&scratch, file);
        let recording = dahua(&frames, codec);
        scratch.write("plain.dav", &recording);
        let plain = Vec::from_iter(assert_as_ffmpeg(&scratch, "plain.dav").iter().map(seen));

        let header = [b"DAHUA".as_slice(), &[0; 1019]].concat();
        for (name, start) in [("header.mp4", header), ("junk", b"DHAV junk".repeat(700))] {
            scratch.write(name, [start, recording.clone()].concat());
            let results = echo(&scratch, name);
            assert_steady(&results, 30, 100.0);
            assert!(results.iter().map(seen).eq(plain.clone()), "{name}");
        }
        scratch.write("late.dav", dahua(&frames[4..], codec));
        assert!(echo(&scratch, "late.dav").iter().map(seen).eq(plain[10..].to_vec()));

        scratch.write("cut.dav", &recording[..dahua(&frames[..25], codec).len() + 400]);
        let cut = scratch.run(&format!("{ECHO} {ON_CPU} cut.dav"));
        assert_steady(&cut.ends(0, &["cut.dav", "damaged"]).results(), 25, 100.0);
    }
    assert_steady(&echo_piped(&scratch, "", "plain.dav"), 30, 100.0);
}

#[test]
fn a_dahua_recording_that_cannot_be_played_says_why() {
    let scratch = scratch();
    scratch.write("odd.dav", dahua(&[(vec![1; 99], true)], 77));
    scratch.write("keyless.dav", dahua(&[(vec![1; 99], false)], 8));
    let words = [
        "odd.dav: the Dahua recording has an unknown codec, number 77",
        "keyless.dav: the Dahua recording has no video keyframe",
    ];
    scratch.run(&format!("{ECHO} {ON_CPU} odd.dav keyless.dav")).ends(1, &words);
}

#[test]
fn a_hikvision_export_is_read_whatever_its_codec() {
    let scratch = scratch();
    for encoder in [X264, X265, "-c:v mpeg2video -q:v 2"] {
        pattern(&scratch, "96x64", 20, &format!("{encoder} -pix_fmt yuv420p video.ts"));
        scratch.sh("(printf IMKH; head -c 36 /dev/zero
             ffmpeg -v error -i video.ts -f lavfi -i sine=d=1 -c:v copy -f vob -) > export.mp4");
        let results = echo(&scratch, "export.mp4");
        assert_steady(&results, 20, 1000.0 / 30.0);
        assert_pixels(&scratch, "video.ts", &results);
    }
}

#[test]
fn video_is_found_however_long_or_early_the_sound_is() {
    let scratch = scratch();
    pattern(&scratch, "96x64", 10, &format!("{X264} -pix_fmt yuv420p video.mp4"));
    let sound = "-f lavfi -i sine=d=12:r=8000 -c:v copy -c:a aac";
    for kind in ["mp4", "mov", "flv", "mkv"] {
        for start in [0, 10] {
            let file = format!("from-{start}.{kind}");
            scratch.sh(&format!("ffmpeg -v error -itsoffset {start} -i video.mp4 {sound} {file}"));
            assert_eq!(assert_as_ffmpeg(&scratch, &file).len(), 10);
        }
    }
    // The encoder holds the last frames back, so they are stored after all of the sound.
    scratch.sh("ffmpeg -v error -i from-0.mp4 -c copy -movflags faststart index-first.mp4
         ffmpeg -v error -i from-0.mp4 -c:a copy -c:v libx264 frames-last.mp4");
    for file in ["index-first.mp4", "frames-last.mp4", "from-10.mp4"] {
        assert_eq!(echo_piped(&scratch, "", file).len(), 10);
    }
}

#[test]
fn the_exports_of_older_recorders_and_phones_are_read() {
    let scratch = scratch();
    let files = [
        ("animation.gif", String::new()),
        ("phone.3gp", "-q:v 2".into()),
        ("windows.wmv", "-q:v 2".into()),
        ("camcorder.mts", format!("{X264} -pix_fmt yuv420p -mpegts_m2ts_mode 1")),
        ("named.avi", format!("{X265} -pix_fmt yuv420p -vtag HEVC")),
        (
            "header.avi",
            format!("{X265} -pix_fmt yuv420p -vtag H265 -flags global_header -bsf:v dump_extra"),
        ),
        ("uneven.avi", format!("-vf 'select=mod(n+1\\,3)' -vsync vfr {X264} -pix_fmt yuv420p")),
    ];
    for (file, options) in files {
        pattern(&scratch, "128x96", 6, &format!("{options} {file}"));
        assert_eq!(assert_as_ffmpeg(&scratch, file).len(), 6);
    }
}

#[test]
fn frames_before_a_streams_first_whole_picture_are_not_damage() {
    let scratch = scratch();
    for (name, options) in [("keyframes", "scenecut=0"), ("refresh", "intra-refresh=1")] {
        let x264 = format!("{X264} -pix_fmt yuv420p -g 15 -x264-params {options} whole.h264");
        pattern(&scratch, "96x64", 60, &x264);
        // A camera gives its parameter sets at once, and then whichever frame is next.
        let frames = coded_frames(&scratch, "whole.h264");
        let first_slice = frames[0].0.windows(4).position(|start| start == [0, 0, 1, 0x65]);
        let mut joined = frames[0].0[..first_slice.unwrap()].to_vec();
        joined.extend(frames[5..].iter().flat_map(|frame| &frame.0));
        scratch.write("joined.h264", joined);

        let results = echo_piped(&scratch, "--summary summary.json", "joined.h264");
        let source = &scratch.json("summary.json")["sources"][0];
        assert_eq!(source["damaged"].as_u64().unwrap_or(0), 0, "{source}");
        assert!((30..=45).contains(&results.len()), "{name}: {}", results.len());
        let whole = echo(&scratch, "whole.h264");
        assert!(
            results.iter().map(seen).eq(whole[60 - results.len()..].iter().map(seen)),
            "{name}"
        );
    }
}

/// Writes 60 frames at 25 frames/s, some hidden until a later packet shows them. Needs no ffmpeg.
fn vp9_with_hidden_frames(scratch: &Scratch, name: &str) {
    gst::init().unwrap();
    for pass in ["first-pass", "last-pass"] {
        let pipeline = gst::parse::launch(&format!(
            "videotestsrc num-buffers=60 horizontal-speed=2 ! \
             video/x-raw,format=I420,width=192,height=128,framerate=25/1 ! \
             vp9enc auto-alt-ref=true lag-in-frames=25 deadline=1000000 cpu-used=4 \
             multipass-mode={pass} multipass-cache-file=\"{0}.log\" ! webmmux ! \
             filesink location=\"{0}\"",
            scratch.path(name).display()
        ));
        let pipeline = pipeline.unwrap();
        pipeline.set_state(gst::State::Playing).unwrap();
        let ends = [gst::MessageType::Eos, gst::MessageType::Error];
        let end = pipeline.bus().unwrap().timed_pop_filtered(None, &ends).unwrap();
        assert_eq!(end.type_(), gst::MessageType::Eos, "{end:?}");
        pipeline.set_state(gst::State::Null).unwrap();
    }
}

#[test]
fn hidden_vp9_frames_leave_the_times_steady() {
    let scratch = scratch();
    vp9_with_hidden_frames(&scratch, "hidden.webm");
    let split = "ffmpeg -v error -i hidden.webm -c copy -bsf:v vp9_superframe_split -f framecrc -";
    let coded = String::from_utf8(scratch.sh(split)).unwrap();
    assert!(coded.lines().filter(|line| line.starts_with("0,")).count() > 60, "none is hidden");
    assert_steady(&echo(&scratch, "hidden.webm"), 60, 40.0);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_decoding_of_vp9_with_hidden_frames_gives_the_cpus_times_and_pixels() {
    let scratch = scratch();
    vp9_with_hidden_frames(&scratch, "hidden.webm");
    let on_gpu = "--backend tensorrt --precision fp32 --decoder hardware";
    let ours = echo_with(&scratch, on_gpu, "hidden.webm");
    assert_steady(&ours, 60, 40.0);
    for (ours, theirs) in ours.iter().zip(echo(&scratch, "hidden.webm")) {
        assert_eq!(ours["pts_ms"], theirs["pts_ms"]);
        assert!(mean_difference(&seen(ours), &seen(&theirs)) < 0.5, "frame {}", ours["frame"]);
    }
    let looped = format!("{on_gpu} --loop --max-frames 150");
    assert_steady(&echo_with(&scratch, &looped, "hidden.webm"), 150, 40.0);
}

#[test]
fn raw_video_is_read_looped_and_piped_in_each_container() {
    let scratch = scratch();
    let files = [
        ("planar.mkv", "-c:v rawvideo -pix_fmt yuv420p"),
        ("planar.avi", "-c:v rawvideo -pix_fmt yuv420p"),
        ("packed.mov", "-c:v rawvideo -pix_fmt uyvy422 -movflags faststart"),
    ];
    for (file, options) in files {
        pattern(&scratch, "96x64", 6, &format!("{options} {file}"));
        assert_as_ffmpeg(&scratch, file);
        assert_steady(&echo_piped(&scratch, "", file), 6, 1000.0 / 30.0);
        let looped = echo_with(&scratch, &format!("{ON_CPU} --loop --max-frames 15"), file);
        assert_steady(&looped, 15, 1000.0 / 30.0);
    }
}

#[test]
fn png_video_is_decoded_when_it_is_turned_trimmed_or_beside_sound() {
    let scratch = scratch();
    pattern(&scratch, "96x64", 20, "-c:v png -pix_fmt rgb24 plain.mov");
    scratch.sh("ffmpeg -v error -i plain.mov -c copy -metadata:s:v rotate=90 turned.mov
        ffmpeg -v error -ss 0.2 -i plain.mov -c copy trimmed.mov
        ffmpeg -v error -i plain.mov -f lavfi -i sine=d=1 -map 1 -map 0 -c:v copy sound.mov");
    for file in ["plain.mov", "turned.mov", "trimmed.mov", "sound.mov"] {
        assert_as_ffmpeg(&scratch, file);
    }
}

#[test]
fn sound_alone_in_flv_is_no_video_and_prints_no_alarm() {
    let scratch = scratch();
    scratch.sh("ffmpeg -v error -f lavfi -i sine=d=1 sound.flv");
    let outcome = scratch.run(&format!("{ECHO} {ON_CPU} sound.flv"));
    assert!(!outcome.ends(1, &["it has no video stream"]).stderr.contains("CRITICAL"));
}

#[test]
fn an_animated_image_gives_its_first_picture_and_a_warning() {
    let scratch = scratch();
    for (file, options) in [("a.png", "-f apng"), ("a.webp", "-c:v libwebp_anim -lossless 1")] {
        pattern(&scratch, "32x32", 3, &format!("{options} {file}"));
        let outcome = scratch.run(&format!("{ECHO} {ON_CPU} {file}"));
        assert_eq!(outcome.ends(0, &[&format!("{file}: it is animated")]).results().len(), 1);
    }
}

#[test]
fn a_piped_photo_is_turned_as_its_file_is() {
    let scratch = scratch();
    pattern(&scratch, "96x64", 1, "plain.jpg");
    let plain = std::fs::read(scratch.path("plain.jpg")).unwrap();
    for turn in 2..=8 {
        let exif = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
        scratch.write("a.jpg", [&plain[..2], exif, &[turn], &[0; 6], &plain[2..]].concat());
        let (piped, stored) = (echo_piped(&scratch, "", "a.jpg"), echo(&scratch, "a.jpg"));
        let difference = mean_difference(&seen(&piped[0]), &seen(&stored[0]));
        assert!(difference < 12.0, "{turn}: {difference}");
    }
}
