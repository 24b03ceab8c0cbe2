//! Every ordinary video and image file gives ffmpeg's frames, times and pixels.

use serde_json::Value;

use crate::support::{Scratch, corpus, onnx, wait_for};

/// The echo model's input, and so the grid of points at which pixels are compared.
const GRID: [usize; 2] = [24, 16];

pub const ECHO: &str = "run -m echo.onnx --family raw --jsonl -";
pub const ON_CPU: &str = "--backend cpu --decoder software";

pub const X264: &str = "-c:v libx264 -preset ultrafast";

/// How much of a long clip is compared, in bytes of ffmpeg's RGB.
const PIXEL_BUDGET: usize = 80_000_000;

pub fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("echo.onnx", onnx::echo(GRID[0] as i64, GRID[1] as i64, None));
    scratch
}

/// Writes `frames` of a smooth, colourful pattern that no flip leaves as it was.
pub fn pattern(scratch: &Scratch, size: &str, frames: u32, output: &str) {
    scratch.sh(&format!(
        "ffmpeg -v error -y -f lavfi -i 'nullsrc=s={size}:r=30,format=gbrp,\
         geq=r=20+220*X/W:g=235-200*Y/H:b=128+100*sin(N/3+X/W)' -frames:v {frames} {output}"
    ));
}

pub fn echo(scratch: &Scratch, source: &str) -> Vec<Value> {
    echo_with(scratch, ON_CPU, source)
}

pub fn echo_with(scratch: &Scratch, flags: &str, source: &str) -> Vec<Value> {
    let mut command = scratch.command(&format!("{ECHO} {flags}"));
    let outcome = scratch.start(command.arg("--").arg(source)).wait().success();
    assert!(!outcome.stderr.contains("warning"), "{source}: {}", outcome.stderr);
    outcome.results()
}

fn size(result: &Value) -> [usize; 2] {
    ["width", "height"].map(|side| result[side].as_u64().unwrap() as usize)
}

/// The time from each result to the next, in milliseconds.
pub fn steps(results: &[Value]) -> Vec<f64> {
    let time = |result: &Value| result["pts_ms"].as_f64().unwrap();
    results.windows(2).map(|pair| time(&pair[1]) - time(&pair[0])).collect()
}

/// The model's input, from 0 to 255, plane by plane.
pub fn seen(result: &Value) -> Vec<f64> {
    let values = result["tensors"][0]["data"].as_array().unwrap();
    values.iter().map(|value| value.as_f64().unwrap() * 255.0).collect()
}

/// What the model should see of an RGB picture.
fn shrink(rgb: &[u8], size: [usize; 2]) -> Vec<f64> {
    let taps = |axis: usize, index: usize| {
        let at = ((index as f64 + 0.5) * size[axis] as f64 / GRID[axis] as f64 - 0.5).max(0.0);
        [(at as usize, 1.0 - at.fract()), ((at as usize + 1).min(size[axis] - 1), at.fract())]
    };
    let value = |index: usize| {
        let (channel, y, x) =
            (index / GRID[0] / GRID[1], index / GRID[0] % GRID[1], index % GRID[0]);
        let corners = taps(1, y).into_iter().flat_map(|y| taps(0, x).map(|x| (x, y)));
        corners.map(|(x, y)| f64::from(rgb[(y.0 * size[0] + x.0) * 3 + channel]) * x.1 * y.1).sum()
    };
    (0..3 * GRID[0] * GRID[1]).map(value).collect()
}

pub fn mean_difference(ours: &[f64], theirs: &[f64]) -> f64 {
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).sum::<f64>() / ours.len() as f64
}

/// Compares the results with the pictures that ffmpeg makes of `file`.
pub fn assert_pixels(scratch: &Scratch, file: &str, results: &[Value]) {
    let bytes = |result: &Value| size(result)[0] * size(result)[1] * 3;
    let count = results.len().min(PIXEL_BUDGET / bytes(&results[0]) * 3 / 2);
    let all = scratch.sh(&format!(
        "ffmpeg -v error -i '{file}' -map 0:v:0 -frames:v {count} -vsync passthrough -autoscale 0 \
         -vf scale=eval=frame:flags=bicubic+accurate_rnd+full_chroma_int -pix_fmt rgb24 -f rawvideo -"
    ));
    let mut rest = all.as_slice();
    for result in &results[..count] {
        let theirs = shrink(rest.split_off(..bytes(result)).expect(file), size(result));
        let difference = mean_difference(&seen(result), &theirs);
        assert!(difference < 1.5, "{file}, frame {}: off by {difference}", result["frame"]);
    }
    assert!(rest.is_empty(), "{file}: ffmpeg's frames have another size");
}

/// Compares the number of results, and the steps between them, with ffprobe's.
fn assert_times(scratch: &Scratch, file: &str, results: &[Value]) {
    let probe = scratch.sh(&format!(
        "ffprobe -v error -select_streams v:0 -of json \
         -show_entries frame=best_effort_timestamp_time,pkt_duration_time '{file}'"
    ));
    let probe: Value = serde_json::from_slice(&probe).unwrap();
    let frames = probe["frames"].as_array().unwrap();
    assert_eq!(results.len(), frames.len(), "{file}");
    let ms = |seconds: &Value| Some(seconds.as_str()?.parse::<f64>().ok()? * 1e3);
    for (frame, (step, theirs)) in steps(results).into_iter().zip(frames.windows(2)).enumerate() {
        let [from, to] = [0, 1].map(|index| ms(&theirs[index]["best_effort_timestamp_time"]));
        // A raw stream has no times, only a rate.
        let wanted = from.zip(to).map(|(from, to)| to - from);
        let wanted = wanted.or(ms(&theirs[0]["pkt_duration_time"])).expect(file);
        assert!((step - wanted).abs() < 1.1, "{file}, after frame {frame}: {step}, not {wanted}");
    }
}

pub fn assert_as_ffmpeg(scratch: &Scratch, file: &str) -> Vec<Value> {
    let results = echo(scratch, file);
    assert_times(scratch, file, &results);
    assert_pixels(scratch, file, &results);
    results
}

/// Each run of one size, as width, height and frames.
fn runs(results: &[Value]) -> Vec<[usize; 3]> {
    let runs = results.chunk_by(|a, b| size(a) == size(b));
    runs.map(|run| [size(&run[0])[0], size(&run[0])[1], run.len()]).collect()
}

/// Runs the corpus's files through `read`, and compares their frames and sizes with its list.
fn assert_corpus(scratch: &Scratch, mut read: impl FnMut(&str) -> Vec<Value>) {
    let listed = std::fs::read(corpus("formats.json")).unwrap();
    let listed: serde_json::Map<_, _> = serde_json::from_slice(&listed).unwrap();
    assert!(listed.len() > 10);
    for (name, expected) in listed {
        let file = corpus(&format!("formats/{name}"));
        if expected.is_null() {
            let mut command = scratch.command(&format!("{ECHO} {ON_CPU}"));
            scratch.start(command.arg(&file)).wait().ends(1, &[&name, "no video stream"]);
        } else {
            let found = serde_json::json!(runs(&read(&file)));
            assert_eq!(found, expected["runs_of_width_height_frames"], "{name}");
        }
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn real_files_give_ffmpegs_frames_times_and_pixels() {
    let scratch = scratch();
    assert_corpus(&scratch, |file| assert_as_ffmpeg(&scratch, file));
}

/// Needs no ffmpeg: the reference is the run on the CPU, which the test above holds to ffmpeg's.
#[test]
#[ignore = "needs a GPU"]
fn gpu_decoding_of_real_files_gives_the_cpus_frames_times_and_pixels() {
    let scratch = scratch();
    let on_gpu = "--backend tensorrt --precision fp32 --decoder auto --summary summary.json";
    let (mut on_hardware, mut wrong) = (0, Vec::new());
    assert_corpus(&scratch, |file| {
        let (ours, theirs) = (echo_with(&scratch, on_gpu, file), echo(&scratch, file));
        let largest = |differences: Vec<f64>| differences.into_iter().fold(0.0, f64::max);
        let pictures = ours.iter().zip(&theirs).map(|(a, b)| mean_difference(&seen(a), &seen(b)));
        let times = steps(&ours).into_iter().zip(steps(&theirs)).map(|(a, b)| (a - b).abs());
        let (pixels, ms) = (largest(pictures.collect()), largest(times.collect()));
        let summary = scratch.json("summary.json");
        let decoder = summary["sources"][0]["decoder"].as_str().unwrap();
        let line = format!("{file}: {decoder}, pixels off by {pixels:.3}, steps by {ms:.1} ms");
        println!("{line}");
        on_hardware += usize::from(decoder.starts_with("nv"));
        // JPEG does not fix its pixels exactly, as the video standards do.
        let allowed = if decoder == "nvjpeg" { 1.0 } else { 0.5 };
        wrong.extend((pixels > allowed || ms > 0.5).then_some(line));
        ours
    });
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(on_hardware > 0, "no file was decoded on the GPU");
}

#[test]
fn every_depth_subsampling_and_odd_size_is_read() {
    let scratch = scratch();
    let files = [
        ("854x48", "stride.mp4", format!("{X264} -pix_fmt yuv420p")),
        ("161x121", "odd.webm", "-c:v libvpx -b:v 1M -pix_fmt yuv420p".into()),
        ("96x64", "ten.mp4", format!("{X264} -pix_fmt yuv420p10le")),
        (
            "96x64",
            "twelve.mp4",
            "-c:v libx265 -x265-params log-level=0 -pix_fmt yuv420p12le".into(),
        ),
        ("96x64", "422.mp4", format!("{X264} -pix_fmt yuv422p")),
        ("96x64", "444.mp4", format!("{X264} -pix_fmt yuv444p")),
        ("96x64", "rgb.mkv", "-c:v libx264rgb".into()),
        ("96x64", "interlaced.ts", "-c:v mpeg2video -q:v 2 -flags +ildct+ilme".into()),
        ("96x64", "prores.mov", "-c:v prores".into()),
        ("96x64", "mjpeg.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p".into()),
        ("96x64", "grey.mkv", "-c:v ffv1 -pix_fmt gray".into()),
        ("96x64", "packed.mov", "-c:v rawvideo -pix_fmt uyvy422".into()),
        ("96x64", "v210.mov", "-c:v v210".into()),
        ("96x64", "plain.y4m", "-pix_fmt yuv420p".into()),
    ];
    for (size, file, options) in files {
        pattern(&scratch, size, 4, &format!("{options} {file}"));
        assert_as_ffmpeg(&scratch, file);
    }
}

#[test]
fn the_last_row_and_column_of_an_odd_size_have_their_colour() {
    let scratch = scratch();
    // Straight from RGB, ffmpeg itself gets the last chroma column wrong.
    let webm = "-vf format=yuv444p -c:v libvpx-vp9 -lossless 1 -pix_fmt yuv420p odd.webm";
    pattern(&scratch, "23x15", 1, webm);
    let corner: Vec<_> = seen(&echo(&scratch, "odd.webm")[0])
        .chunks(GRID[0] * GRID[1])
        .map(|plane| plane[plane.len() - 1])
        .collect();
    assert!(mean_difference(&corner, &[230.0, 48.0, 210.0]) < 10.0, "{corner:?}");
}

#[test]
fn both_matrices_in_both_ranges_give_the_true_colour() {
    let scratch = scratch();
    let x265 = "-c:v libx265 -x265-params log-level=0:scaling-list=default";
    let encoders = [(X264, "mp4"), (x265, "mp4"), (x265, "ts"), ("-c:v libvpx-vp9", "webm")];
    for (encoder, container) in encoders {
        for (matrix, tag) in [("bt709", "bt709"), ("bt601", "smpte170m"), ("bt601", "unknown")] {
            for range in ["tv", "pc"] {
                scratch.sh(&format!(
                    "ffmpeg -v error -y -f lavfi -i color=0x20C040:s=64x720:d=0.1,format=rgb24 -vf \
                     scale=out_color_matrix={matrix}:out_range={range},format=yuv420p \
                     -colorspace {tag} -color_range {range} {encoder} -crf 5 flat.{container}"
                ));
                let ours = seen(&echo(&scratch, &format!("flat.{container}"))[0]);
                let colour = [32.0, 192.0, 64.0].map(|value| vec![value; GRID[0] * GRID[1]]);
                let difference = mean_difference(&ours, &colour.concat());
                assert!(difference < 2.5, "{encoder} {container} {tag} {range}: {difference}");
            }
        }
    }
}

#[test]
fn rotated_and_mirrored_video_is_turned_upright() {
    let scratch = scratch();
    pattern(&scratch, "96x64", 2, &format!("{X264} -pix_fmt yuv420p plain.mp4"));
    let mut bytes = std::fs::read(scratch.path("plain.mp4")).unwrap();
    let matrix = bytes.windows(4).position(|name| name == b"tkhd").unwrap() + 44;
    for (x, y) in [(1, 1), (1, -1), (-1, 1), (-1, -1)] {
        for (values, upright) in [([x, 0, 0, 0, y], [96, 64]), ([0, x, 0, y, 0], [64, 96])] {
            let values = values.map(|value: i32| (value << 16).to_be_bytes());
            bytes[matrix..matrix + 20].copy_from_slice(values.as_flattened());
            scratch.write("turned.mp4", &bytes);
            assert_eq!(size(&assert_as_ffmpeg(&scratch, "turned.mp4")[0]), upright);
        }
    }
}

#[test]
fn the_model_sees_the_true_shape_of_non_square_pixels() {
    let scratch = Scratch::new();
    scratch.sh(&format!(
        "ffmpeg -v error -f lavfi -i color=black:s=96x96,setsar=8 \
         -frames:v 1 {X264} -qp 0 wide.mp4"
    ));
    scratch.write("echo.onnx", onnx::echo(32, 32, None));
    scratch.write("box.toml", "[preprocess]\nresize = \"letterbox\"\npad = 200\n");
    let result = &echo_with(&scratch, &format!("{ON_CPU} -c box.toml"), "wide.mp4")[0];
    let rows = seen(result)[..32 * 32].chunks(32).filter(|row| row[0] < 100.0).count();
    assert_eq!((size(result), rows), ([96, 96], 4));
}

#[test]
fn variable_rates_edit_lists_and_raw_streams_keep_their_times() {
    let scratch = scratch();
    let x264 = "-c:v libx264 -g 10 -pix_fmt yuv420p";
    pattern(&scratch, "96x64", 40, &format!("{x264} base.mp4"));
    scratch.sh(&format!(
        "ffmpeg -v error -i base.mp4 -vf \"select='lt(t,0.5)+not(mod(n,6))'\" -vsync vfr {x264} vfr.mp4
         ffmpeg -v error -ss 0.5 -i base.mp4 -c copy trimmed.mp4
         ffmpeg -v error -i base.mp4 -c copy raw.h264
         ffmpeg -v error -i base.mp4 -f lavfi -i sine -shortest -map 1 -map 0 -c:v copy sound.mkv"
    ));
    for file in ["vfr.mp4", "trimmed.mp4", "raw.h264", "sound.mkv"] {
        assert_as_ffmpeg(&scratch, file);
    }
}

#[test]
fn a_file_trimmed_without_encoding_keeps_its_last_keyframes() {
    let scratch = scratch();
    let x264 = "-c:v libx264 -pix_fmt yuv420p -g 60 -sc_threshold 0";
    pattern(&scratch, "96x64", 200, &format!("{x264} base.mp4"));
    pattern(&scratch, "96x64", 61, &format!("{x264} ends-on-a-keyframe.mp4"));
    scratch.sh("ffmpeg -v error -ss 1.8 -i base.mp4 -c copy trimmed.mp4");
    for file in ["trimmed.mp4", "ends-on-a-keyframe.mp4"] {
        let frames = assert_as_ffmpeg(&scratch, file).len();
        assert_eq!(echo(&scratch, &format!("gst:filesrc location={file}")).len(), frames, "{file}");
    }
}

#[test]
fn a_browsers_webm_has_no_duration_and_claims_alpha() {
    let scratch = scratch();
    let webm = "-c:v libvpx -b:v 1M -pix_fmt yuv420p -metadata:s:v alpha_mode=1 -live 1 -f webm";
    pattern(&scratch, "96x64", 12, &format!("{webm} - > recorded.webm"));
    assert_eq!(assert_as_ffmpeg(&scratch, "recorded.webm").len(), 12);
}

#[test]
fn a_new_resolution_and_a_timestamp_reset_are_handled_in_place() {
    let scratch = scratch();
    for (size, file) in [("96x64", "a.h264"), ("160x96", "b.h264"), ("96x64", "one.ts")] {
        pattern(&scratch, size, 30, &format!("{X264} -pix_fmt yuv420p {file}"));
    }
    scratch.sh("cat a.h264 b.h264 a.h264 > sizes.h264; cat one.ts one.ts > reset.ts");
    let results = assert_as_ffmpeg(&scratch, "sizes.h264");
    assert_eq!(runs(&results), [[96, 64, 30], [160, 96, 30], [96, 64, 30]]);

    let steps = steps(&echo(&scratch, "reset.ts"));
    assert_eq!(steps.len(), 59);
    assert!(steps.iter().all(|step| (30.0..70.0).contains(step)), "{steps:?}");
}

#[test]
fn frames_inside_a_decoder_keep_their_colours_when_the_stream_changes_its_own() {
    let scratch = scratch();
    let options = format!("{X264} -pix_fmt yuv420p -g 2");
    pattern(&scratch, "96x64", 2, &format!("{options} a.ts"));
    pattern(&scratch, "64x64", 4, &format!("{options} -color_range pc -colorspace bt709 b.ts"));
    scratch.sh("cat a.ts b.ts > both.ts");
    let wanted = seen(&echo(&scratch, "a.ts")[0]);
    for flags in ["--split 1", "--split 1 --keyframes", "--split 2 --keyframes"] {
        let results = echo_with(&scratch, &format!("{ON_CPU} {flags}"), "both.ts");
        assert_eq!(seen(&results[0]), wanted, "{flags}");
    }
}

/// That after `key` in a process's status.
fn first_number(process: &str, key: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let rest = status.split_once(key).unwrap().1.trim_start();
    rest.split(|it: char| !it.is_ascii_digit()).next().unwrap().parse().unwrap()
}

#[test]
fn decoders_that_take_turns_at_long_gops_share_one_budget() {
    let scratch = scratch();
    scratch.sh(&format!(
        "ffmpeg -v error -f lavfi -i color=s=1920x1080 -frames:v 120 {X264} gop.mp4
         ffmpeg -v error -stream_loop 7 -i gop.mp4 -c copy long.mp4"
    ));
    let flags = format!("{ECHO} {ON_CPU} --split 3 --detect-fps 1 --loop long.mp4");
    // On two cores, as each thread of a decoder has frames of its own.
    let core = first_number("self", "Cpus_allowed_list:");
    let cores = format!("{core},{}", core + 1);
    let run = scratch.start(&mut scratch.command_under(&["taskset", "-c", &cores], &flags));
    wait_for("a pass and a half", || (run.stdout().lines().count() > 60).then_some(()));
    let mebibytes = first_number(&run.id().to_string(), "VmHWM:") >> 10;
    // The budget is 384 MiB, and a GOP takes about as much.
    assert!(mebibytes < 750, "{mebibytes} MiB");
}

#[test]
fn a_pixel_format_that_gstreamer_lacks_is_read_or_refused_by_name() {
    let scratch = scratch();
    for (codec, pixels, file) in [
        ("ffv1", "gray10le", "a.mkv"),
        ("ffv1", "gray12le", "a.avi"),
        ("ffv1 -level 3", "yuv444p16le", "a.mkv"),
        ("rawvideo", "gray16le", "a.nut"),
        ("rawvideo", "nv12", "a.nut"),
    ] {
        pattern(&scratch, "96x64", 30, &format!("-c:v {codec} -pix_fmt {pixels} {file}"));
        let outcome =
            scratch.start(&mut scratch.command(&format!("{ECHO} {ON_CPU} {file}"))).wait();
        // Later releases know more formats.
        if outcome.results().len() != 30 {
            outcome.ends(1, &[file, "pixel format", "-pix_fmt"]);
        }
    }
    pattern(&scratch, "96x64", 3, "-c:v rawvideo -pix_fmt rgb24 b.nut");
    assert!(
        !scratch
            .start(&mut scratch.command(&format!("{ECHO} b.nut")))
            .wait()
            .stderr
            .contains("pixel format")
    );
}

#[test]
fn a_playlist_on_disk_gives_every_frame() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 60);
    scratch
        .sh("ffmpeg -v error -i clip.mp4 -c copy -f hls -hls_time 1 -hls_playlist_type vod v.m3u8");
    assert_eq!(assert_as_ffmpeg(&scratch, "v.m3u8").len(), 60);
}

#[test]
fn a_file_may_have_any_name_and_be_a_pipe() {
    let scratch = scratch();
    scratch.clip("clip.ts", 3);
    let names =
        ["a b ! fakesink \"x\" 'y' %41 #?ü.mp4", "no-extension", "video.jpg", "-12:30@door.ts"];
    for name in names {
        std::fs::copy(scratch.path("clip.ts"), scratch.path(name)).unwrap();
        assert_eq!(echo(&scratch, name).len(), 3, "{name}");
    }
    scratch.sh("mkfifo pipe");
    let _writer = scratch.start(scratch.program("sh").args(["-c", "cat clip.ts > pipe"]));
    assert_eq!(echo(&scratch, "pipe").len(), 3);
}

#[test]
fn a_folder_gives_its_images_in_name_order() {
    let scratch = scratch();
    scratch.sh("mkdir photos; echo notes > photos/notes.txt; echo junk > photos/._a.jpg");
    let images = [
        ("a.JPG", "-q:v 1 -pix_fmt yuvj444p"),
        ("b.png", "-pix_fmt rgba"),
        ("c.png", "-pix_fmt gray16be"),
        ("d.bmp", ""),
        ("e.tiff", "-pix_fmt rgb24"),
        ("f.webp", "-lossless 1 -pix_fmt bgra"),
        ("png.jpg", "-c:v png"),
    ];
    for (index, (name, options)) in images.iter().enumerate().rev() {
        pattern(&scratch, &format!("{}x33", 51 + index), 1, &format!("{options} photos/{name}"));
    }
    let results = echo(&scratch, "photos");
    assert_eq!(results.len(), images.len());
    for (result, (name, _)) in results.iter().zip(images) {
        assert_eq!(result["file"], format!("photos/{name}"));
        scratch.sh(&format!("cp photos/{name} picture"));
        assert_pixels(&scratch, "picture", std::slice::from_ref(result));
    }
}

#[test]
fn a_photo_is_turned_as_its_exif_says() {
    use image::ImageDecoder;
    let scratch = scratch();
    pattern(&scratch, "60x40", 1, "-q:v 1 plain.jpg");
    let plain = std::fs::read(scratch.path("plain.jpg")).unwrap();
    scratch.sh("mkdir photos");
    for exif in 1..=8 {
        let tag = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
        let photo = [&plain[..2], tag, &[exif, 0, 0, 0, 0, 0, 0], &plain[2..]].concat();
        scratch.write(&format!("photos/{exif}.jpg"), photo);
    }
    let results = echo(&scratch, "photos");
    assert_eq!(runs(&results), [[60, 40, 4], [40, 60, 4]]);
    for result in results {
        let reader = image::ImageReader::open(scratch.path(result["file"].as_str().unwrap()));
        let mut decoder = reader.unwrap().into_decoder().unwrap();
        let orientation = decoder.orientation().unwrap();
        let mut upright = image::DynamicImage::from_decoder(decoder).unwrap();
        upright.apply_orientation(orientation);
        let theirs = shrink(&upright.into_rgb8(), size(&result));
        assert!(mean_difference(&seen(&result), &theirs) < 0.1, "{orientation:?}");
    }
}
