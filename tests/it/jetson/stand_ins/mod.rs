//! Stand-ins for a Jetson's plugins and libraries, and stamped clips for them to show. The library's
//! own tests use this file too. `surfaces.h` lists the words that choose the stand-ins' ways.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gst::prelude::*;
use serde_json::Value;

/// `FRAMEPIPE_STAND_INS` names a folder that `build` has filled, for machines that cannot compile them.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os("FRAMEPIPE_STAND_INS").map(PathBuf::from).unwrap_or_else(|| {
        let folder = std::env::current_exe().unwrap().with_extension("stand-ins");
        let build = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/jetson/stand_ins/build");
        assert!(Command::new(build).arg(&folder).status().unwrap().success());
        folder
    })
});

/// Makes `command` find a Jetson with these `ways`. The stand-ins' counts go to the file `counts`.
pub fn install<'a>(command: &'a mut Command, ways: &str, counts: &Path) -> &'a mut Command {
    let before = |name, first: &[PathBuf]| -> OsString {
        let rest = std::env::var_os(name);
        let rest = rest.iter().flat_map(std::env::split_paths);
        std::env::join_paths(first.iter().cloned().chain(rest)).unwrap()
    };
    let release = FOLDER.join(if ways.contains("jetpack4") { "jetpack4" } else { "jetpack5" });
    command
        .env("LD_LIBRARY_PATH", before("LD_LIBRARY_PATH", &[FOLDER.clone(), release]))
        .env("GST_PLUGIN_PATH", before("GST_PLUGIN_PATH", &[FOLDER.join("plugins")]))
        .env("GST_REGISTRY", FOLDER.join("registry"))
        .env("STAND_IN", ways)
        .env("STAND_IN_COUNTS", counts)
}

/// Runs the calling test again in a process of its own for each of `ways`, and there runs `test`.
/// With `camera`, the camera shows the file that `STAND_IN_CAMERA` names. Gives each process's stdout.
pub fn each<F: FnOnce(&str)>(ways: &[&str], camera: bool, test: F) -> Vec<String> {
    if let Ok(ways) = std::env::var("STAND_IN") {
        gst::init().unwrap();
        test(&ways);
        return Vec::new();
    }
    let name = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    let run = |ways: &&str| {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([name.split_once("::").unwrap().1, "--exact", "--include-ignored"]);
        command.envs(camera.then(|| ("STAND_IN_CAMERA", folder.path().join("camera.h264"))));
        let output = install(&mut command, ways, &folder.path().join("counts")).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        let (stdout, stderr) = (stdout.unwrap(), stderr.unwrap());
        let has_passed = output.status.success() && stdout.contains(" 1 passed");
        assert!(has_passed, "with `{ways}`: {}\n{stdout}\n{stderr}", output.status);
        stdout
    };
    ways.iter().map(run).collect()
}

/// The counts in `file`, or inside [`each`] those of this process. What was opened must be closed.
#[track_caller]
pub fn balanced_counts(file: Option<&Path>) -> Value {
    let file =
        file.map_or_else(|| std::env::var_os("STAND_IN_COUNTS").unwrap().into(), Path::to_owned);
    let counts: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    for [opened, closed] in
        [["registered", "unregistered"], ["images", "destroyed"], ["opened", "closed"]]
    {
        assert_eq!(counts[opened], counts[closed], "{opened} and {closed} in {counts}");
    }
    counts
}

/// The sizes of a clip's two halves. JetPack 4 pads the second's rows more than GStreamer does.
pub const SIZES: [[usize; 2]; 2] = [[192, 128], [228, 152]];

/// The last of a picture's four rows of six blocks. The others show its number in black and white.
const BARS: [[f32; 3]; 6] = [
    [200., 40., 40.],
    [40., 200., 40.],
    [40., 40., 200.],
    [200., 200., 40.],
    [40., 200., 200.],
    [200., 40., 200.],
];

/// Writes raw H.264 at 25 frames/s, in BT.709 of full range, with `frames` at each of `sizes`.
pub fn write_clip(path: &Path, sizes: &[[usize; 2]], frames: u64) {
    gst::init().unwrap();
    let mut bytes = Vec::new();
    for (first, &[width, height]) in (0..).step_by(frames as usize).zip(sizes) {
        let pipeline = gst::parse::launch(&format!(
            "appsrc name=in format=time ! video/x-raw,format=I420,width={width},height={height},\
             framerate=25/1,colorimetry=1:3:5:1 ! x264enc speed-preset=ultrafast pass=quant \
             quantizer=10 threads=1 ! video/x-h264,stream-format=byte-stream ! appsink name=out sync=false"
        ));
        let pipeline: gst::Pipeline = pipeline.unwrap().downcast().unwrap();
        let input: gst_app::AppSrc = pipeline.by_name("in").and_downcast().unwrap();
        let output: gst_app::AppSink = pipeline.by_name("out").and_downcast().unwrap();
        pipeline.set_state(gst::State::Playing).unwrap();
        for frame in 0..frames {
            let mut buffer = gst::Buffer::from_mut_slice(picture(first + frame, width, height));
            buffer.make_mut().set_pts(gst::ClockTime::from_mseconds(40 * frame));
            input.push_buffer(buffer).unwrap();
        }
        input.end_of_stream().unwrap();
        for _ in 0..frames {
            let unit = output.try_pull_sample(gst::ClockTime::from_seconds(300)).unwrap();
            bytes.extend_from_slice(&unit.buffer().unwrap().map_readable().unwrap());
        }
        pipeline.set_state(gst::State::Null).unwrap();
    }
    std::fs::write(path, bytes).unwrap();
}

fn block(stamp: u64, index: usize) -> [f32; 3] {
    index.checked_sub(18).map_or([20.0 + 210.0 * (stamp >> index & 1) as f32; 3], |bar| BARS[bar])
}

fn picture(stamp: u64, width: usize, height: usize) -> Vec<u8> {
    let yuv = |[r, g, b]: [f32; 3]| {
        let luma = 0.2126 * r + 0.7152 * g + 0.0722 * b;
        [luma, 128.0 + (b - luma) / 1.8556, 128.0 + (r - luma) / 1.5748].map(|it| it.round() as u8)
    };
    let mut bytes = Vec::new();
    for (plane, shift) in [0, 1, 1].into_iter().enumerate() {
        for row in 0..4usize {
            let run =
                |at: usize| vec![yuv(block(stamp, row * 6 + at))[plane]; (width / 6) >> shift];
            let mut line = (0..6).map(run).collect::<Vec<_>>().concat();
            line.resize(line.len().next_multiple_of(4), 0);
            bytes.extend_from_slice(&line.repeat((height / 4) >> shift));
        }
    }
    bytes
}

/// Asserts that a picture scaled to 6x4 has this number and the right colours. `value` gives a
/// block's red, green or blue, from 0 to 255.
#[track_caller]
pub fn assert_shows(stamp: u64, what: &str, value: impl Fn(usize, usize) -> f32) {
    let found: Vec<_> = (0..24).map(|at| [0, 1, 2].map(|c| value(at, c).round())).collect();
    let is_near = |at: usize| (0..3).all(|c| (found[at][c] - block(stamp, at)[c]).abs() <= 6.0);
    assert!((0..24).all(is_near), "{what} should show {stamp} and {BARS:?}, but has {found:?}");
}
