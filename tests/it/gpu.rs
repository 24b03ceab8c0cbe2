//! TensorRT against the CPU. These need a GPU and `FRAMEPIPE_CORPUS`, but no ffmpeg:
//! `scripts/test -- --ignored gpu`.

use framepipe::config::{BackendChoice, DecoderChoice, MemoryMode, Precision};
use framepipe::{Config, Image, Inferencer, Painter, Pipeline, Size};
use serde_json::Value;

use crate::library::{Keeper, delivery};
use crate::outputs::RULES;
use crate::support::{Outcome, Scratch, corpus, onnx, steady, wait_for, with_model};

const CLIP: &str = "video/dashcam-cars-720p.mp4";

/// Runs the binary with an engine cache of the folder's own. The other tests share the user's, as
/// builds are slow.
fn run_afresh(scratch: &Scratch, args: &str) -> Outcome {
    scratch.start(scratch.command(args).env("FRAMEPIPE_CACHE", "cache")).wait()
}

fn results(scratch: &Scratch, args: &str) -> Vec<Value> {
    steady(scratch.run(&format!("run {args} --jsonl -")).success().results())
}

fn yolox(batch: u32) -> String {
    let name = if batch == 1 { "yolox_nano.b1" } else { "yolox_nano_dynamic.b16" };
    format!("-m {} --family yolox", corpus(&format!("engines/{name}.engine")))
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_preprocessing_agrees_with_its_cpu_twin_on_every_format() {
    let scratch = with_model(onnx::relu(40, 24));
    let files = std::fs::read_dir(corpus("formats")).unwrap().map(|file| file.unwrap().path());
    let mut sources: Vec<_> = files.map(|path| path.to_str().unwrap().to_owned()).collect();
    sources.retain(|path| !path.contains("audio_only"));
    sources.push(corpus("images"));
    let sources: Vec<_> = sources.iter().map(|uri| format!("{{ uri = '{uri}' }}")).collect();
    for (resize, memory) in [
        ("letterbox", "upload"),
        ("center-crop", "mapped"),
        ("letterbox-top-left", "upload"),
        ("letterbox", "upload --roi 0.13,0.4,0.71,0.97"),
        ("stretch", "mapped --roi 0.5,0.5,0.52,0.53"),
    ] {
        let preprocess = format!("preprocess = {{ resize = '{resize}', channels = 'bgr' }}");
        scratch.write("run.toml", format!("{preprocess}\nsource = [{}]", sources.join(",")));
        let [cpu, gpu] = ["cpu", "tensorrt"].map(|backend| {
            let flags = format!(
                "-c run.toml -m model.onnx --family raw --precision fp32 --max-frames 2 \
                 --decoder software --backend {backend} --memory {memory}"
            );
            let mut results = results(&scratch, &flags);
            results.sort_by_key(|result| result["source"].to_string());
            results
        });
        assert!(cpu.len() == gpu.len() && cpu.len() >= sources.len());
        for (cpu, gpu) in cpu.iter().zip(&gpu) {
            let values = |result: &Value| -> Vec<f32> {
                serde_json::from_value(result["tensors"][0]["data"].clone()).unwrap()
            };
            let gaps = values(cpu).into_iter().zip(values(gpu)).map(|(a, b)| (a - b).abs());
            let gap = gaps.reduce(f32::max).unwrap();
            assert!(gap < 1e-4, "{} with {resize}: {gap}", cpu["source"]);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_classifier_and_semantic_segmentation_agree_with_the_cpu() {
    for (model, family) in [(onnx::classifier(), "classify"), (onnx::semantic(), "semantic")] {
        let args = format!("verify {} -m model.onnx --family {family}", corpus("images"));
        let report = with_model(model).run(&args).success().stdout;
        assert!(report.contains("confident results match"), "{report}");
        println!("{family}: {report}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_encoders_overlap_and_their_head_agrees_with_the_cpu() {
    let scratch = Scratch::new();
    scratch.write("left.onnx", onnx::encoder(1));
    scratch.write("right.onnx", onnx::encoder(2));
    scratch.write("head.onnx", onnx::head());
    scratch.write("graph.toml", onnx::TWO_ENCODERS);
    let args = format!("{} -c graph.toml --precision fp32", corpus(CLIP));
    let report = scratch.run(&format!("verify {args}")).success().stdout;
    assert!(report.contains("(100.0%)"), "{report}");

    // With one frame at a time, only a frame's own branches can overlap.
    scratch.run(&format!("run {args} --serial --trace trace.json")).success();
    let trace = scratch.json("trace.json");
    let events = trace["traceEvents"].as_array().unwrap();
    let [left, right, head] = ["left", "right", "head"].map(|model| {
        let name = format!("lane 0 {model}");
        let track = &events.iter().find(|event| event["args"]["name"] == name).unwrap()["tid"];
        let spans = events.iter().filter(|event| event["ph"] == "X" && event["tid"] == *track);
        let times = spans.map(|span| ["ts", "dur"].map(|key| span[key].as_f64().unwrap()));
        times.map(|[start, length]| start..start + length).collect::<Vec<_>>()
    });
    let frames = || left.iter().zip(&right).zip(&head);
    let overlapping = frames().filter(|((a, b), _)| a.start < b.end && b.start < a.end).count();
    assert!(overlapping > 0, "the encoders never ran side by side");
    assert!(frames().all(|((a, b), head)| head.start + 1.0 >= a.end.max(b.end)));
    println!("{report}the encoders overlap in {overlapping} of {} frames", left.len());
    println!("{}", scratch.run(&format!("bench {args} --duration 1")).success().stdout);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_overflow_in_fp16_fails_verify_and_run_recovers_with_fp32() {
    let scratch = with_model(onnx::overflows_in_fp16());
    image::GrayImage::from_pixel(8, 8, image::Luma([255])).save(scratch.path("white.png")).unwrap();
    let args = "white.png -m model.onnx --family raw";
    let recovered = run_afresh(&scratch, &format!("run {args} --jsonl -"));
    let recovered = recovered.ends(0, &["disagrees with the CPU", "as FP32"]).results();
    let mean = recovered[0]["tensors"][0]["data"][0].as_f64().unwrap();
    assert!((mean - 1.0).abs() < 0.01, "{mean}");
    let verdict = run_afresh(&scratch, &format!("verify {args}")).ends(1, &[]).stdout;
    assert!(verdict.contains("DISAGREES"), "{verdict}");
    let again = run_afresh(&scratch, &format!("run {args}")).ends(0, &["using FP32"]);
    assert!(!again.stderr.contains("building"), "{}", again.stderr);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_camera_goes_on_beside_a_recording_while_an_engine_is_rebuilt() {
    let scratch = with_model(onnx::overflows_in_fp16());
    let white = "gst:videotestsrc pattern=white";
    scratch.write(
        "run.toml",
        format!(
            "source = [{{ name = 'camera', uri = '{white} is-live=true' }}, \
                       {{ name = 'file', uri = '{white} num-buffers=200' }}]"
        ),
    );
    let args = "run -c run.toml -m model.onnx --family raw --jsonl -";
    let run = scratch.start(scratch.command(args).env("FRAMEPIPE_CACHE", "cache"));
    let frames_of = |name: &str| run.stdout().matches(&format!("\"source\":\"{name}\"")).count();
    wait_for("the rebuild", || run.stderr().contains("as FP32").then_some(()));
    let before = frames_of("camera");
    wait_for("the camera", || (frames_of("camera") >= before + 3).then_some(()));
    let meanwhile = frames_of("file");
    assert_eq!(run.stderr().matches("has taken over").count(), 1, "{}", run.stderr());
    assert!(meanwhile <= 1, "the CPU answered {meanwhile} frames of the recording");
    wait_for("the recording", || (frames_of("file") == 200).then_some(()));
    run.signal("INT");
    let outcome = run.wait().success();
    assert_eq!(outcome.stderr.matches("has taken over").count(), 2, "{}", outcome.stderr);
    for result in outcome.results() {
        let mean = result["tensors"][0]["data"][0].as_f64().unwrap();
        assert!((mean - 1.0).abs() < 0.02, "{result}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_builds_a_map_of_classes_in_bytes_and_checks_its_fp32_engine() {
    use onnx::proto::{FLOAT, UINT8};
    let graph = onnx::GraphWriter::default();
    let images = graph.input("images", FLOAT, &[1, 3, 16, 16]);
    let best =
        graph.op_with("ArgMax", &[images], &[onnx::Int("axis", 1), onnx::Int("keepdims", 0)]);
    let bytes = graph.op_with("Cast", &[best], &[onnx::Int("to", UINT8.into())]);
    graph.output("classes", bytes, UINT8, &[1, 16, 16]);
    let scratch = with_model(graph.finish(&[]));
    image::RgbImage::from_pixel(16, 16, image::Rgb([0, 0, 255]))
        .save(scratch.path("blue.png"))
        .unwrap();
    let run = "run blue.png -m model.onnx --family semantic --precision fp32 --loop --max-frames 8";
    let outcome = run_afresh(&scratch, &format!("{run} --jsonl -"));
    let results = outcome.ends(0, &["the FP32 engine agrees with the CPU"]).results();
    assert_eq!(results[7]["detections"][0]["class"], 2);

    scratch.sh("cd cache/engines; for mark in *.agreed; do mv $mark ${mark%.*}.disagreed; done");
    run_afresh(&scratch, run).ends(1, &["FP32 engine disagreed", "--backend cpu"]);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_engine_cache_survives_a_killed_build_and_a_damaged_entry() {
    let scratch = with_model(onnx::relu(8, 8));
    let build = "build model.onnx --family raw";
    let killed = scratch.start(scratch.command(build).env("FRAMEPIPE_CACHE", "cache"));
    wait_for("the build to start", || killed.stderr().contains("building").then_some(()));
    drop(killed);
    let path = run_afresh(&scratch, build).ends(0, &["built in"]).stdout;
    assert!(!run_afresh(&scratch, build).success().stderr.contains("building"));

    // Its header then names an older version of TensorRT.
    let mut plan = std::fs::read(scratch.path(path.trim())).unwrap();
    plan[8] -= 1;
    for name in [path.trim(), "foreign.engine"] {
        scratch.write(name, &plan);
    }
    run_afresh(&scratch, build).ends(0, &["will be rebuilt"]);
    let words = ["foreign.engine", "another TensorRT version", ".onnx"];
    scratch.run("inspect foreign.engine").ends(1, &words);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_names_an_operator_that_tensorrt_lacks() {
    let (graph, shape) = (onnx::GraphWriter::default(), [1, 3, 8, 8]);
    let images = graph.input("images", onnx::proto::FLOAT, &shape);
    graph.output("out", graph.op("Det", &[images]), onnx::proto::FLOAT, &[1, 3]);
    let scratch = with_model(graph.finish(&[]));
    scratch.run("build model.onnx --family raw").ends(1, &["model.onnx", "Det", "--backend cpu"]);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_results_do_not_depend_on_graphs_contexts_memory_or_a_low_threshold() {
    let (scratch, clip) = (Scratch::new(), corpus(CLIP));
    let with =
        |flags: &str| results(&scratch, &format!("{clip} {} --decoder software {flags}", yolox(1)));
    let plain = with("");
    assert!(plain.iter().any(|result| result["detections"][0].is_object()));
    for flags in ["--serial --no-graphs", "--memory mapped --contexts 2"] {
        assert!(with(flags) == plain, "{flags}");
    }
    // Every row survives the filter at 0, and suppression never lets a weaker box remove a stronger.
    let mut all = with("--conf 0");
    for result in &mut all {
        let detections = result["detections"].as_array_mut().unwrap();
        assert_eq!(detections.len(), 300);
        detections.retain(|found| found["score"].as_f64().unwrap() > 0.25);
    }
    assert!(all == plain);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_finds_what_the_cpu_finds_on_real_clips() {
    let (scratch, reference) = (Scratch::new(), corpus("models/yolox_nano_dynamic.onnx"));
    for clip in std::fs::read_dir(corpus("video")).unwrap() {
        let clip = clip.unwrap().path();
        let flags = format!("{} --reference {reference} --max-frames 2000", yolox(16));
        let report = scratch.run(&format!("verify {} {flags}", clip.display())).success().stdout;
        println!("{}: {report}", clip.display());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_frames_reach_the_annotated_video() {
    let scratch = Scratch::new();
    let args = format!("{} {} --decoder hardware --max-frames 30", corpus(CLIP), yolox(16));
    let found = results(&scratch, &format!("{args} --save saved.mp4"));
    let saved = results(&scratch, &format!("saved.mp4 {}", yolox(16)));
    assert_eq!((found.len(), saved.len()), (30, 30));
    assert!(saved.iter().any(|result| result["detections"][0].is_object()), "a blank picture");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_pictures_are_within_two_levels_of_the_cpus_on_every_format() {
    let scratch = with_model(onnx::relu(40, 24));
    scratch.write("c.toml", format!("family = 'raw'\nmax_frames = 1\n{RULES}"));
    let files = std::fs::read_dir(corpus("formats")).unwrap().map(|file| file.unwrap().path());
    let mut sources: Vec<_> = files.map(|path| path.to_str().unwrap().to_owned()).collect();
    sources.retain(|path| !path.contains("audio_only"));
    sources.extend([corpus("images"), corpus(CLIP)]);
    let pictures = |backend, decoder, memory| {
        let mut config = Config::load(&scratch.path("c.toml")).unwrap();
        (config.backend, config.decoder, config.memory) = (backend, decoder, memory);
        config.precision = Some(Precision::Fp32);
        let (sender, messages) = std::sync::mpsc::channel();
        // The rules are only drawn, as this model finds nothing to count.
        let mut run = config.clone();
        (run.lines, run.zones) = Default::default();
        let builder = Pipeline::builder().config(run).model(scratch.path("model.onnx"));
        let builder = sources.iter().fold(builder, |builder, uri| builder.source(&**uri));
        builder.sink(Keeper(sender)).build().unwrap().run().unwrap();
        let mut all: Vec<_> = messages.iter().filter_map(delivery).collect();
        all.sort_by_key(|delivery| delivery.source);
        assert_eq!(all.len(), sources.len());
        Vec::from_iter(all.iter().flat_map(|delivery| {
            let drawn = |side| Painter::new(&config, "").picture(delivery, side).unwrap();
            let crop =
                delivery.frame.as_ref().unwrap().crop([5.0, 9.0, 41.0, 30.0], Size::new(77, 50));
            [drawn(u32::MAX), drawn(150), crop.unwrap()]
                .map(|it| (delivery.report.source.clone(), it))
        }))
    };
    let cpu = pictures(BackendChoice::Cpu, DecoderChoice::Software, MemoryMode::Auto);
    for (decoder, memory) in
        [(DecoderChoice::Software, MemoryMode::Mapped), (DecoderChoice::Auto, MemoryMode::Upload)]
    {
        let mut worst = 0;
        for ((source, cpu), (_, gpu)) in
            cpu.iter().zip(pictures(BackendChoice::Tensorrt, decoder, memory))
        {
            // The standards fix the pixels of every codec here but these two.
            if decoder == DecoderChoice::Auto && ["test_mjpg_codec", "sample"].contains(&&**source)
            {
                continue;
            }
            let gap = cpu.rgb().iter().zip(gpu.rgb()).map(|(a, b)| a.abs_diff(*b)).max().unwrap();
            assert!(
                cpu.size() == gpu.size() && gap <= 2,
                "{source} at {}, {decoder:?}: {gap}",
                cpu.size()
            );
            worst = worst.max(gap);
        }
        println!("{decoder:?}: the largest difference is {worst} of 255");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_work_leaves_the_callers_context_as_it_was() {
    use cudarc::driver::result::ctx;
    let scratch = with_model(onnx::relu(40, 24));
    scratch.write(
        "c.toml",
        format!(
            "family = 'raw'\nprecision = 'fp32'\nmodel = '{}'",
            scratch.path("model.onnx").display()
        ),
    );
    let mut inferencer = Inferencer::new(&Config::load(&scratch.path("c.toml")).unwrap()).unwrap();
    assert_eq!(ctx::get_current().unwrap(), None);
    let ticket = inferencer.start(Image::rgb(Size::new(1, 1), 3, &[255; 3]).unwrap()).unwrap();
    let report = inferencer.wait(&ticket, std::time::Duration::from_secs(60)).unwrap().unwrap();
    assert_eq!((report.tensors[0].data[0], ctx::get_current().unwrap()), (1.0, None));
    drop(inferencer);
    assert_eq!(ctx::get_current().unwrap(), None);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_decodes_every_frame_as_software_does_on_decoders_that_other_files_have_used() {
    let scratch = with_model(onnx::relu(40, 24));
    let h264 = "x264enc key-int-max=12 bframes=2";
    let open = format!("{h264} option-string=open-gop=1:scenecut=0");
    for (name, height, encoder) in [
        ("1.mp4", 180, format!("{h264} ! mp4mux")),
        ("2.mp4", 180, format!("{open} ! mp4mux")),
        ("3.ts", 192, format!("{open} ! mpegtsmux")),
        ("4.mkv", 180, "vp9enc deadline=1 keyframe-max-dist=12 ! matroskamux".into()),
        ("5.mp4", 240, format!("{h264} ! mp4mux")),
    ] {
        scratch.sh(&format!(
            "mkdir -p clips && gst-launch-1.0 -q videotestsrc num-buffers=130 horizontal-speed=3 ! \
             video/x-raw,format=I420,width=320,height={height} ! {encoder} ! filesink location=clips/{name}"
        ));
    }
    for (flags, fewest) in [("", 650), ("--split 1", 650), ("--keyframes", 50)] {
        let with = |decoder| {
            let model = "-m model.onnx --family raw --precision fp32";
            results(&scratch, &format!("clips {model} --decoder {decoder} {flags}"))
        };
        let (hardware, software) = (with("hardware"), with("software"));
        assert!(hardware.len() >= fewest, "{flags}: {} frames", hardware.len());
        let differing = hardware.iter().zip(&software).find(|(a, b)| a != b);
        assert_eq!(differing.map(|(it, _)| (&it["file"], &it["frame"])), None, "{flags}");
        assert_eq!(hardware.len(), software.len(), "{flags}");
    }
}
