//! A folder's files get their true times, or are refused.

use super::{NAMED, REPLAY, RULES, RUN, cut_video, events, query, scratch};

#[test]
fn the_hour_that_the_clock_shows_twice_is_told_by_when_its_files_were_written() {
    let scratch = scratch();
    cut_video(&scratch, 2, 4);
    scratch.sh("cd day; mv *00.mp4 20261025_013002.mp4; ffmpeg -v error -i *04.mp4 -c copy 20261025_013000.ts
         rm *04.mp4");
    let run = format!("{RUN} day {NAMED} --timezone Europe/London --store a.db");
    scratch.run(&run).ends(1, &["the clocks went back", "cp -p"]);
    scratch
        .sh("touch -d 2026-10-25T01:30:06+01:00 day/*.mp4; touch -d 2026-10-25T01:30:04Z day/*.ts");
    scratch.run(&run).success();
    let typed = format!("{RUN} day --timezone Europe/London --start-time 2026-10-25T01:30");
    scratch.run(&typed).ends(2, &["shows 2026-10-25T01:30 twice", "+01 or +00"]);
    let starts = "SELECT time(start_ms / 1000, 'unixepoch'), length_ms FROM recordings ORDER BY 1";
    assert_eq!(query(&scratch, "a.db", starts), ["00:30:02|4000", "01:30:00|4000"]);
}

#[test]
fn no_file_follows_on_from_one_whose_length_is_lost() {
    let scratch = scratch();
    cut_video(&scratch, 3, 4);
    let run = format!("{RUN} day --start-time 2026-03-02T08:00 --resume --store");
    scratch.run(&format!("{run} whole.db")).success();
    let second = "day/20260302_080004.mp4";
    scratch.sh(&format!("ffmpeg -v error -i {second} -c copy -movflags faststart kept.mp4"));
    let bytes = scratch.path("kept.mp4").metadata().unwrap().len();
    for (store, bytes, split) in [("a.db", 500, 1), ("b.db", bytes * 3 / 4, 3)] {
        let run = format!("{run} {store} --split {split}");
        scratch.sh(&format!("head -c {bytes} kept.mp4 >{second}"));
        scratch.run(&run).ends(1, &["080004.mp4 is damaged, so its length and the time of"]);
        scratch.sh(&format!("cp kept.mp4 {second}"));
        scratch.run(&run).success();
        assert_eq!(events(&scratch, store), events(&scratch, "whole.db"));
    }
}

#[test]
fn raw_video_has_the_rate_that_it_states_or_that_fps_gives() {
    let scratch = scratch();
    scratch.sh(
        "ffmpeg -v error -f lavfi -i testsrc2=s=96x64:r=10:d=0.3 -pix_fmt yuv420p -c:v mjpeg \
         -pix_fmt yuvj420p bare.mjpeg -pix_fmt yuv420p rated.h264 -pix_fmt yuv420p rated.h265 \
         -pix_fmt yuv420p -x265-params vui-timing-info=0 bare.h265 \
         -pix_fmt yuv420p -profile:v baseline -refs 1 plain.h264",
    );
    // The same parameter set for 96x64, without its usability information.
    let plain = std::fs::read(scratch.path("plain.h264")).unwrap();
    let rest = memchr::memmem::find(&plain, b"\0\0\0\x01\x68").unwrap();
    scratch
        .write("bare.h264", [b"\0\0\0\x01\x67\x42\xc0\x0a\xda\x18\x99", &plain[rest..]].concat());
    let times = |args: String| {
        let results = scratch.run(&format!("{RUN} {args} --jsonl -")).success().results();
        Vec::from_iter(results.iter().map(|it| it["time"].as_str().unwrap()[17..].to_owned()))
    };
    let clock = "--start-time 2026-03-02T08:00";
    for file in ["rated.h264", "rated.h265"] {
        assert_eq!(times(format!("{file} {clock}")), ["00.000Z", "00.100Z", "00.200Z"]);
    }
    for file in ["bare.h264", "bare.h265", "bare.mjpeg"] {
        assert_eq!(times(format!("{file} {clock} --fps 20")), ["00.000Z", "00.050Z", "00.100Z"]);
        scratch.run(&format!("{RUN} {file} {clock}")).ends(1, &["does not state its frame rate"]);
    }
    scratch.run(&format!("{RUN} bare.h264")).ends(0, &["without --fps it is taken as 30"]);
    scratch.sh("mkfifo pipe");
    let _writer = scratch.start(scratch.program("sh").args(["-c", "cat bare.h265 >pipe"]));
    assert_eq!(times(format!("pipe {clock} --fps 20"))[2], "00.100Z");
    scratch.sh("mkdir day; mv bare.h26? day");
    assert_eq!(times(format!("day {clock} --fps 20"))[5], "00.250Z");
    scratch.run(&format!("{RUN} day {clock}")).ends(1, &["day/bare.h264: this raw video"]);
}

#[test]
fn an_alert_with_hours_needs_a_clock() {
    let scratch = scratch();
    scratch.clip("a.mp4", 1);
    let alert = "[[alert]]\nname = 'night'\non = 'door'\nhours = '22:00-06:00'";
    scratch.write("rules.toml", format!("{RULES}{alert}"));
    for command in [REPLAY, &format!("{RUN} a.mp4")] {
        scratch.run(command).ends(2, &["alert `night` has `hours`", "no clock time"]);
        scratch.run(&format!("{command} --start-time 2026-03-02")).success();
    }
}
