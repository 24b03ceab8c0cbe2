//! What annotated videos and images show, read back with ffmpeg.

use super::{RULES, RUN, probe, times, walk};
use crate::support::Scratch;

/// No pixel of these colours is bright enough for the spotter.
const GREEN: [u8; 3] = [16, 120, 48];
const RED: [u8; 3] = [130, 24, 24];
/// The colours of class 0 and of lines.
const BOX: [u8; 3] = [52, 211, 120];
const LINE: [u8; 3] = [255, 214, 64];

/// Frame `index` of `file`, upright and in RGB.
struct Shot {
    width: usize,
    rgb: Vec<u8>,
}

impl Shot {
    fn of(scratch: &Scratch, file: &str, index: usize) -> Self {
        let rgb = scratch.sh(&format!(
            "ffmpeg -v error -i '{file}' -vf trim=start_frame={index} -frames:v 1 \
             -sws_flags accurate_rnd+full_chroma_int -f rawvideo -pix_fmt rgb24 -"
        ));
        Self { width: probe(scratch, file, "stream=width")[0].parse().unwrap(), rgb }
    }

    fn is(&self, x: usize, y: usize, colour: [u8; 3], within: u8) -> bool {
        let found = &self.rgb[(y * self.width + x) * 3..][..3];
        found.iter().zip(colour).all(|(a, b)| a.abs_diff(b) <= within)
    }
}

/// Makes `file`: a few green frames with a red top left quarter.
fn quarters(scratch: &Scratch, size: &str, options: &str, file: &str) {
    scratch.sh(&format!(
        "ffmpeg -v error -f lavfi -i color=0x107830:s={size}:r=10:d=0.3,format=rgb24,\
         drawbox=0:0:iw/2:ih/2:0x821818:fill {options} {file}"
    ));
}

fn save(scratch: &Scratch, source: &str) -> Shot {
    scratch.run(&format!("{RUN} {source} --save o.mp4")).success();
    Shot::of(scratch, "o.mp4", 0)
}

#[test]
fn the_box_and_the_line_are_where_the_results_say() {
    let scratch = walk();
    let results =
        scratch.run(&format!("{RUN} walk.mp4 --save o.mp4 --jsonl -")).success().results();
    let edge = |index: usize| results[15]["detections"][0]["box"][index].as_f64().unwrap() as usize;
    let shot = Shot::of(&scratch, "o.mp4", 15);
    let (middle, bottom) = ((edge(0) + edge(2)) / 2, edge(3));
    assert!((bottom - 3..bottom + 2).any(|y| shot.is(middle, y, BOX, 60)));
    assert!(shot.is(middle, bottom - 12, [255; 3], 12) && shot.is(20, 80, [48; 3], 8));

    scratch.write("c.toml", RULES);
    let shot = save(&scratch, "-c c.toml walk.mp4");
    assert!(shot.is(80, 80, LINE, 60) && shot.is(130, 80, [48; 3], 8));
    assert!(!shot.is(30, 88, [48; 3], 8), "the zone is tinted");
}

#[test]
fn a_variable_frame_rate_keeps_its_times() {
    let scratch = walk();
    scratch
        .sh("ffmpeg -v error -i walk.mp4 -vf \"select='lt(t,1)+not(mod(n,6))'\" -vsync vfr v.mp4");
    save(&scratch, "v.mp4");
    let (source, saved) = (times(&scratch, "v.mp4"), times(&scratch, "o.mp4"));
    assert_eq!(saved.len(), source.len());
    assert!(source.iter().zip(&saved).all(|(a, b)| (a - b).abs() < 0.001), "{source:?} {saved:?}");
}

#[test]
fn an_odd_size_is_padded_with_its_own_last_row_and_column() {
    let scratch = walk();
    quarters(&scratch, "66x50", "-vf scale=65:49,setsar=1 -pix_fmt yuv420p -c:v ffv1", "odd.mkv");
    let shot = save(&scratch, "odd.mkv");
    assert_eq!(probe(&scratch, "o.mp4", "stream=width,height"), ["66", "50"]);
    assert!(shot.is(65, 10, GREEN, 10) && shot.is(65, 49, GREEN, 10));
    assert!(shot.is(10, 49, GREEN, 10) && shot.is(10, 10, RED, 10));
}

#[test]
fn every_matrix_range_and_depth_keeps_its_colours() {
    let scratch = walk();
    let cases = [
        ("bt601", "smpte170m", "tv", "yuv420p", "64x48"),
        ("bt601", "smpte170m", "pc", "yuv422p", "64x600"),
        ("bt709", "bt709", "tv", "yuv420p10le", "64x48"),
        ("bt709", "bt709", "pc", "yuv444p", "64x48"),
        ("bt709", "bt709", "tv", "yuv420p", "64x600"),
    ];
    for (matrix, tag, range, format, size) in cases {
        let options = format!(
            "-y -vf scale=out_color_matrix={matrix}:out_range={range},format={format} \
             -colorspace {tag} -color_range {range} -qp 1"
        );
        quarters(&scratch, size, &options, "c.mp4");
        let shot = save(&scratch, "c.mp4");
        assert!(shot.is(8, 8, RED, 5) && shot.is(56, 40, GREEN, 5), "{options} {size}");
    }
}

#[test]
fn a_rotated_video_is_saved_upright() {
    let scratch = walk();
    quarters(&scratch, "96x48", "-vf transpose=1 -pix_fmt yuv420p", "side.mp4");
    // ffmpeg 6 moved the tag to an input option.
    scratch.sh("ffmpeg -v quiet -display_rotation 90 -i side.mp4 -c copy r.mp4 ||
         ffmpeg -v error -i side.mp4 -c copy -metadata:s:v rotate=90 r.mp4");
    let shot = save(&scratch, "r.mp4");
    assert_eq!(probe(&scratch, "o.mp4", "stream=width,height"), ["96", "48"]);
    assert!(shot.is(8, 8, RED, 10) && shot.is(88, 8, GREEN, 10) && shot.is(8, 40, GREEN, 10));
}

#[test]
fn pixels_that_are_not_square_stay_so() {
    let scratch = walk();
    quarters(&scratch, "48x48", "-vf setsar=2 -pix_fmt yuv420p", "wide.mp4");
    save(&scratch, "wide.mp4");
    assert_eq!(probe(&scratch, "o.mp4", "stream=width,display_aspect_ratio"), ["48", "2:1"]);
}

#[test]
fn a_new_resolution_is_fitted_into_the_first() {
    let scratch = walk();
    quarters(&scratch, "128x64", "-pix_fmt yuv420p", "a.h264");
    quarters(&scratch, "160x160", "-pix_fmt yuv420p", "b.h264");
    scratch.sh("cat a.h264 b.h264 a.h264 > change.h264");
    save(&scratch, "change.h264");
    assert_eq!(probe(&scratch, "o.mp4", "frame=width"), ["128"; 9]);
    let shot = Shot::of(&scratch, "o.mp4", 4);
    assert!(shot.is(10, 10, [0; 3], 10) && shot.is(44, 10, RED, 10) && shot.is(84, 50, GREEN, 10));
}

#[test]
fn images_keep_their_names_and_formats() {
    let scratch = walk();
    scratch.sh("mkdir in; for name in a.png a.jpg; do
         ffmpeg -v error -i walk.mp4 -frames:v 1 in/$name; done");
    scratch.run(&format!("{RUN} in --save out")).success();
    scratch.run(&format!("{RUN} in/a.png --save one.jpg")).success();
    scratch.run(&format!("{RUN} in in/a.png --save both")).success();
    for file in ["out/a.png", "out/a.jpg", "one.jpg", "both/in/a.jpg", "both/a.png"] {
        let codec = if file.ends_with("png") { "png" } else { "mjpeg" };
        assert_eq!(probe(&scratch, file, "stream=codec_name"), [codec]);
        let shot = Shot::of(&scratch, file, 0);
        assert!((76..84).any(|y| shot.is(30, y, BOX, 40)), "{file}");
    }
}

#[test]
fn save_size_shrinks_videos_and_images_and_enlarges_nothing() {
    let scratch = walk();
    quarters(&scratch, "320x182", "-pix_fmt yuv420p", "big.mp4");
    let shot = save(&scratch, "big.mp4 --save-size 100");
    assert_eq!(probe(&scratch, "o.mp4", "stream=width,height"), ["100", "56"]);
    assert!(shot.is(0, 0, RED, 10) && shot.is(44, 22, RED, 10) && shot.is(99, 55, GREEN, 10));
    save(&scratch, "big.mp4 --save-size 640");
    assert_eq!(probe(&scratch, "o.mp4", "stream=width,height"), ["320", "182"]);
    scratch.sh("ffmpeg -v error -i walk.mp4 -frames:v 1 a.png");
    scratch.run(&format!("{RUN} a.png --save b.png --save-size 80")).success();
    assert_eq!(probe(&scratch, "b.png", "stream=width,height"), ["80", "48"]);
    assert!((36..42).any(|y| Shot::of(&scratch, "b.png", 0).is(15, y, BOX, 10)));
}

#[test]
fn a_gap_of_days_keeps_its_length_and_one_that_no_mp4_holds_starts_another_file() {
    let scratch = walk();
    scratch.sh("ffmpeg -v error -i walk.mp4 -vf \"setpts='PTS+(gte(N,10)*180000+gte(N,20)*900000)/TB'\" -vsync vfr -c:v ffv1 gap.mkv");
    scratch.run(&format!("{RUN} gap.mkv --save o.mp4")).ends(0, &["numbered files"]);
    let saved = times(&scratch, "o.mp4");
    assert!(saved.len() == 20 && (saved[19] - 180_000.0 - 19.0 / 15.0).abs() < 0.01, "{saved:?}");
    assert_eq!(times(&scratch, "o-00001.mp4").len(), 10);
}
