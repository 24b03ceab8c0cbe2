//! Frames read in place on a real GPU, from stand-in surfaces in pitched memory and CUDA arrays.

use framepipe::config::{BackendChoice, MemoryMode, Precision};
use framepipe::{Message, Pipeline, Size};

use super::stand_ins::{self, SIZES, assert_shows, balanced_counts, write_clip};
use super::{board, config, counts, file_and_camera, right_frames, run};
use crate::library::Keeper;

const ON_GPU: &str = "--backend tensorrt --precision fp32";

#[test]
#[ignore = "needs a GPU"]
fn gpu_reads_10000_stamps_in_place_in_both_layouts() {
    let scratch = board(10_000, 2_000);
    for ways in ["cuda block", "cuda pitch"] {
        let flags = format!("{ON_GPU} --memory nvmm");
        let counts = file_and_camera(&scratch, ways, &flags, [10_000, 2_000]);
        println!("{ways}: {counts}");
        assert!(counts["copies"] == 0 && counts["registered"].as_u64() >= Some(20_000));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_reads_jetpack_4s_decoder_and_csi_camera_in_place() {
    let scratch = board(400, 2);
    write_clip(&scratch.path("camera.h264"), &SIZES[..1], 100);
    let camera = "{ uri = 'csi://0', width = 192, height = 128, fps = 25 }";
    scratch.write("run.toml", format!("source = [{{ uri = 'file.h264' }}, {camera}]"));
    let (ways, args) = ("cuda jetpack4", format!("-c run.toml --max-frames 400 {ON_GPU}"));
    let results = run(&scratch, ways, &format!("{args} --memory nvmm")).success().results();
    assert_eq!(right_frames(&results, "file", 400, ways).len(), 400);
    assert_eq!(right_frames(&results, "cam1", 100, ways).len(), 400);
    let counts = counts(&scratch);
    println!("{ways}: {counts}");
    assert!(counts["copies"] == 0 && counts["extracted"].as_u64() >= Some(800));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_auto_stays_in_place_unless_frames_are_stale_or_miscoloured() {
    let scratch = board(200, 2);
    for (ways, notice, copies) in [
        ("cuda block", "reading frames in place", 60),
        ("cuda block stale", "copying frames out of NVMM, as frame 4 was stale", 200),
        ("cuda pitch miscoloured", "copying frames out of NVMM, as frame 0 had wrong colours", 200),
    ] {
        let outcome = run(&scratch, ways, &format!("file.h264 {ON_GPU}")).ends(0, &[notice]);
        assert_eq!(right_frames(&outcome.results(), "file", 200, ways), Vec::from_iter(0..200));
        println!("{ways}: {:?}", outcome.stderr.lines().find(|line| line.contains(notice)));
        assert_eq!(counts(&scratch)["copies"], copies, "{ways}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_saves_and_lets_a_sink_keep_every_frame_of_a_pool_of_four() {
    stand_ins::each(&["cuda block", "cuda pitch"], false, |ways| {
        let scratch = board(100, 2);
        let mut config = config(&scratch);
        (config.backend, config.precision) = (BackendChoice::Tensorrt, Some(Precision::Fp32));
        (config.memory, config.save) = (MemoryMode::Nvmm, Some(scratch.path("saved.mp4")));
        let (sender, kept) = std::sync::mpsc::channel();
        Pipeline::builder().config(config).sink(Keeper(sender)).build().unwrap().run().unwrap();
        let mut frames = 0;
        for message in kept.try_iter() {
            let Message::Result(delivery) = message else { continue };
            let frame = delivery.frame.as_ref().unwrap();
            let Size { width, height } = frame.size();
            let small = frame.crop([0., 0., width as f32, height as f32], Size::new(6, 4)).unwrap();
            let what = format!("with `{ways}`, kept frame {frames}");
            assert_shows(frames, &what, |block, colour| small.rgb()[block * 3 + colour].into());
            frames += 1;
        }
        assert_eq!((frames, &balanced_counts(None)["copies"]), (100, &0.into()));
        let saved = run(&scratch, ways, &format!("saved.mp4 --decoder software {ON_GPU}"));
        let results = saved.success().results();
        // Text is drawn near the top, and the colour bars are at the bottom.
        let red = |frame: usize, colour: usize| {
            255.0 * results[frame]["tensors"][0]["data"][colour * 24 + 18].as_f64().unwrap()
        };
        assert_eq!(results.len(), 100);
        for bar in (0..100).map(|frame| [0, 1, 2].map(|colour| red(frame, colour))) {
            let is_red = bar.iter().zip([200., 40., 40.]).all(|(a, b)| (a - b).abs() < 25.0);
            assert!(is_red, "with `{ways}`, the saved red bar is {bar:?}");
        }
    });
}
