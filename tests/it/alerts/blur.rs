//! `blur`, in each picture that leaves the program.

use framepipe::config::{BackendChoice, ClassName};
use framepipe::{Config, Painter, Pipeline};

use super::evidence::assert_shows;
use super::{FRAMES, H264, HEIGHT, Picture, WIDTH, linger, numbers, pictures, text, visit};
use crate::library::{Keeper, delivery};
use crate::live_page::Served;
use crate::outputs::RUN;
use crate::support::{Scratch, onnx, steady, wait_for, with_model};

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
fn saved_video_hides_whoever_is_found_only_a_moment_later() {
    let scratch = visit();
    scratch.sh(&format!(
        "ffmpeg -v error -i visit.y4m -vf trim=start_frame=88,setpts=PTS-STARTPTS {H264} late.mp4"
    ));
    assert_eq!(exposed(&scratch, "late.mp4").len(), 32);
    for args in ["", "--detect-fps 2"] {
        scratch.run(&format!("{RUN} late.mp4 {args} --blur person --save o.mp4")).success();
        assert_eq!((numbers(&scratch, "o.mp4").len(), exposed(&scratch, "o.mp4")), (32, vec![]));
    }
}

#[test]
fn a_frame_that_no_model_saw_is_in_no_video() {
    let scratch = visit();
    // The visitor is there only between the two inferred frames, which are 0 and 60 or 75.
    let absent = "drawbox=y=40:c=0x303030:t=fill:enable='not(between(n,5,50))'";
    let long = H264.replace("-g 15", "-g 60");
    scratch.sh(&format!("ffmpeg -v error -i visit.y4m -vf \"{absent}\" {long} brief.mp4"));
    assert_eq!(exposed(&scratch, "brief.mp4").len(), 46);
    for (args, second) in [("--detect-fps 0.2", 75), ("--keyframes --fill", 60)] {
        scratch.run(&format!("{RUN} brief.mp4 {args} --blur person --save o.mp4")).success();
        let shown = [vec![0; second], vec![second; FRAMES - second]].concat();
        assert_eq!((numbers(&scratch, "o.mp4"), exposed(&scratch, "o.mp4")), (shown, vec![]));
    }
}

#[test]
fn a_clip_shows_the_inferred_frames_and_no_others() {
    let scratch = visit();
    scratch.sh("ffmpeg -v error -i visit.mp4 -c copy visit.ts -c:v mjpeg -q:v 2 visit.avi");
    for file in ["visit.mp4", "visit.ts", "visit.avi", "visit.y4m"] {
        let keys = "clip = { before_seconds = 9, after_seconds = 9 }";
        let alert = linger(&scratch, keys, &format!("{file} --detect-fps 5 --blur person"));
        let mut shown = numbers(&scratch, text(&alert["clip"]));
        shown.dedup();
        assert_eq!(shown, Vec::from_iter((0..FRAMES).step_by(3)), "{file}");
    }
}

#[test]
fn whoever_is_outside_the_roi_is_hidden_and_the_roi_shows() {
    let scratch = visit();
    let args = format!("{RUN} visit.mp4 --roi 0,0,1,0.5 --max-frames 20 --save o.mp4");
    scratch.run(&args).success();
    assert_eq!(exposed(&scratch, "o.mp4").len(), 20);
    scratch.run(&format!("{args} --blur person")).success();
    assert_eq!(numbers(&scratch, "o.mp4"), Vec::from_iter(0..20));
    assert_eq!(exposed(&scratch, "o.mp4"), [0; 0]);
}

#[test]
fn a_model_that_sees_only_the_middle_is_refused() {
    let scratch = visit();
    scratch.write("c.toml", "preprocess = { resize = 'center-crop' }");
    scratch.run(&format!("{RUN} visit.mp4 -c c.toml --blur person")).ends(2, &["only the middle"]);
}

#[test]
fn an_object_that_was_not_searched_for_faces_is_hidden_whole() {
    let scratch = visit();
    scratch.sh("ffmpeg -v error -i visit.mp4 -frames:v 1 in.png; cp spotter.onnx inner.onnx");
    // The inner model never finds its second class.
    scratch.write("inner.labels.txt", "hat\nface\n");
    let everywhere = "ignore = [{ points = [[0, 0], [1, 0], [1, 1], [0, 1]] }]";
    for (top, inner, shown) in [
        ("", "", 1),
        ("conf = 0.95", "", 0),
        ("classes = ['car']", "", 0),
        ("min_size = 99", "", 0),
        (everywhere, "", 0),
        ("", ", min_size = 99", 0),
    ] {
        let inner = format!("{{ path = 'inner.onnx', on = 'spotter'{inner} }}");
        scratch.write("c.toml", format!("{top}\nmodel = [{{ path = 'spotter.onnx' }}, {inner}]"));
        scratch.run("run --backend cpu -c c.toml in.png --save out.png --blur face").success();
        assert_eq!(exposed(&scratch, "out.png").len(), shown, "{top}{inner}");
    }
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
fn the_page_shows_no_skipped_frame() {
    let scratch = visit();
    let absent = "drawbox=y=40:c=0x303030:t=fill:enable='eq(n,0)'";
    // Each round is one period long, and the visitor is away in its only inferred frame.
    scratch
        .sh(&format!("ffmpeg -v error -i visit.y4m -vf \"{absent}\" -frames:v 75 {H264} in.mp4"));
    let args = "in.mp4 --realtime --loop --detect-fps 0.2";
    let served = Served::start(&scratch, args, &[]);
    wait_for("the visitor", || (exposed_on_the_page(&scratch, &served, "in") == 1).then_some(()));
    let served = Served::start(&scratch, &format!("{args} --blur person"), &[]);
    assert_eq!([(); 10].map(|()| exposed_on_the_page(&scratch, &served, "in")), [0; 10]);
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
