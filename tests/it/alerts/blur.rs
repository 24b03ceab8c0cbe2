//! `blur`, in each picture that leaves the program.

use framepipe::config::{BackendChoice, ClassName};
use framepipe::{Config, Painter, Pipeline};

use super::evidence::assert_shows;
use super::{FRAMES, H264, HEIGHT, Picture, WIDTH, linger, pictures, text, visit};
use crate::library::{Keeper, delivery};
use crate::live_page::Served;
use crate::outputs::RUN;
use crate::support::{Scratch, onnx, steady, with_model};

/// The numbers of the frames of `file` in which the visitor shows.
fn exposed(scratch: &Scratch, file: &str) -> Vec<usize> {
    pictures(scratch, file).iter().filter(|it| it.shows_visitor()).map(Picture::number).collect()
}

/// 1 if the visitor shows in the page's next picture of `source`, and else 0.
fn exposed_on_the_page(scratch: &Scratch, served: &Served, source: &str) -> usize {
    scratch.write("page.jpg", served.wait_for_picture(&format!("source={source}")));
    exposed(scratch, "page.jpg").len()
}

#[test]
fn saved_video_hides_the_visitor_when_missed_weak_skipped_or_left_out_and_results_stay() {
    let scratch = visit();
    let run = |args: &str| {
        let outcome = scratch.run(&format!("{RUN} visit.mp4 --save o.mp4 --jsonl - {args}"));
        steady(outcome.success().results())
    };
    run("--classes car --blur car");
    assert!(exposed(&scratch, "o.mp4").len() > FRAMES * 9 / 10);
    for args in ["", "--conf 0.95", "--classes car", "--min-size 99", "--track --detect-fps 2"] {
        let plain = scratch.run(&format!("{RUN} visit.mp4 --jsonl - {args}")).success().results();
        assert_eq!(run(&format!("{args} --blur person")), steady(plain));
        assert_eq!(pictures(&scratch, "o.mp4").len(), FRAMES);
        assert_eq!(exposed(&scratch, "o.mp4"), [0; 0], "{args}");
    }
}

#[test]
fn saved_video_hides_whoever_comes_in_a_skipped_frame() {
    let scratch = visit();
    scratch.sh(&format!(
        "ffmpeg -v error -i visit.y4m -vf trim=start_frame=88,setpts=PTS-STARTPTS {H264} late.mp4"
    ));
    scratch.run(&format!("{RUN} late.mp4 --detect-fps 2 --blur person --save o.mp4")).success();
    // Nothing is known of the visitor in the first frame, which is inferred. The next such has it.
    assert_eq!(
        (exposed(&scratch, "late.mp4").len(), exposed(&scratch, "o.mp4")),
        (32, vec![88; 8])
    );
}

#[test]
fn snapshots_and_every_frame_of_a_clip_hide_the_visitor() {
    let scratch = visit();
    let keys = "snapshot = true\nclip = { before_seconds = 9, after_seconds = 9 }";
    let plain = linger(&scratch, keys, "visit.mp4");
    assert_eq!(exposed(&scratch, text(&plain["snapshot"])).len(), 1);
    assert_eq!(exposed(&scratch, text(&plain["clip"])).len(), FRAMES);
    for args in ["visit.mp4", "visit.mp4 --detect-fps 3", "visit.y4m"] {
        let alert = linger(&scratch, keys, &format!("{args} --blur person"));
        assert!(pictures(&scratch, text(&alert["clip"])).len() > FRAMES - 6);
        for file in [&alert["snapshot"], &alert["clip"]] {
            assert_eq!(exposed(&scratch, text(file)), [0; 0], "{args}");
        }
    }
    assert_shows(&scratch, &linger(&scratch, super::evidence::BOTH, "visit.mp4 --blur person"));
}

#[test]
fn images_and_the_pages_picture_hide_the_visitor() {
    let scratch = visit();
    scratch.sh("ffmpeg -v error -i visit.mp4 -frames:v 1 in.png");
    scratch.run(&format!("{RUN} in.png --save out.png --blur person")).success();
    assert_eq!([exposed(&scratch, "in.png").len(), exposed(&scratch, "out.png").len()], [1, 0]);
    scratch.sh("ffmpeg -v error -i visit.mp4 -frames:v 30 -c copy short.mp4");
    for (args, shown) in [("", 1), ("--blur person", 0)] {
        let served = Served::start(&scratch, &format!("short.mp4 --realtime --loop {args}"), &[]);
        assert_eq!(exposed_on_the_page(&scratch, &served, "short"), shown);
    }
}

#[test]
fn the_pages_pictures_of_skipped_frames_hide_the_visitor() {
    let scratch = visit();
    scratch.sh(&format!(
        "ffmpeg -v error -i visit.y4m -vf trim=end_frame=1,loop=29:1 {H264} still.mp4"
    ));
    for (args, shown) in [("", 1), ("--blur person", 0)] {
        let served =
            Served::start(&scratch, &format!("still.mp4 --loop --detect-fps 0.1 {args}"), &[]);
        // Until the second inferred frame, the cover may reach the bars with the frame's number.
        served.wait_for_metric("latency_seconds_count", |frames| frames >= 2.0);
        // Some of the pictures are of inferred frames.
        assert_eq!([(); 10].map(|()| exposed_on_the_page(&scratch, &served, "still")), [shown; 10]);
    }
}

/// A frame as a sink gets it: as it is, and painted at half size.
fn library_pictures(backend: BackendChoice) -> [Vec<u8>; 2] {
    let scratch = with_model(onnx::spotter());
    let grey = image::GrayImage::from_vec(WIDTH as u32, HEIGHT as u32, Picture::new(40).0);
    grey.unwrap().save(scratch.path("in.png")).unwrap();
    let mut config = Config::default();
    (config.backend, config.blur) = (backend, vec![ClassName::Label("person".into())]);
    config.precision = Some(framepipe::config::Precision::Fp32);
    let (sender, messages) = std::sync::mpsc::channel();
    let builder = Pipeline::builder().config(config.clone()).model(scratch.path("model.onnx"));
    let builder = builder.source(scratch.path("in.png").to_str().unwrap());
    builder.sink(Keeper(sender)).build().unwrap().run().unwrap();
    let delivery = messages.iter().find_map(delivery).unwrap();
    let whole = delivery.frame.as_ref().unwrap().to_picture().unwrap().into_rgb();
    let grey = Picture(whole.iter().step_by(3).copied().collect());
    assert!(Picture::new(40).shows_visitor() && grey.number() == 40 && !grey.shows_visitor());
    [whole, Painter::new(&config, "in").picture(&delivery, 80).unwrap().into_rgb()]
}

#[test]
fn a_sinks_frame_hides_the_visitor() {
    assert_eq!(library_pictures(BackendChoice::Cpu)[1].len(), 80 * 48 * 3);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_blur_is_within_two_levels_of_the_cpus() {
    let [cpu, gpu] =
        [BackendChoice::Cpu, BackendChoice::Tensorrt].map(|it| library_pictures(it).concat());
    let differing = cpu.iter().zip(&gpu).filter(|(cpu, gpu)| cpu.abs_diff(**gpu) > 2);
    assert!(cpu.len() == gpu.len() && differing.count() < cpu.len() / 100);
}
