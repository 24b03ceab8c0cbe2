//! Live sources against real servers on loopback: they stay fresh, and recover by themselves.

mod local;
mod mediamtx;
mod playlists;
mod raw;
pub mod servers;
mod web;

use std::time::{Duration, Instant};

use serde_json::Value;
use servers::{Camera, PLAIN, Port, Stream, web_server};

use crate::support::{Outcome, Running, Scratch, json_lines, onnx, wait_for, with_model};

const RUN: &str = "run -m model.onnx --backend cpu --jsonl - --summary summary.json";

const PASSWORD: &str = "p@s:s/#%!wörd";

fn scratch() -> Scratch {
    with_model(onnx::spotter())
}

fn start(scratch: &Scratch, args: &str) -> Running {
    scratch.start(&mut scratch.command(&format!("{RUN} {args}")))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

fn results_of(run: &Running, source: &str) -> Vec<Value> {
    json_lines(&run.stdout()).into_iter().filter(|result| result["source"] == source).collect()
}

/// Waits until `source` has delivered ten more frames, and returns the last.
fn await_frames(run: &Running, source: &str) -> Value {
    let before = results_of(run, source).len();
    wait_for(source, || results_of(run, source).into_iter().skip(before + 9).last())
}

fn await_words(run: &Running, words: &str) {
    wait_for(words, || run.stderr().contains(words).then_some(()));
}

/// Interrupts the run, and checks that every frame is accounted for.
fn interrupt(scratch: &Scratch, run: Running) -> (Outcome, Vec<Value>) {
    run.signal("INT");
    let outcome = run.wait().success();
    let sources = scratch.json("summary.json")["sources"].as_array().unwrap().clone();
    for source in &sources {
        let accounted = number(&source["processed"]) + number(&source["dropped"]);
        assert_eq!(number(&source["decoded"]), accounted, "{source}");
    }
    (outcome, sources)
}

#[test]
fn absent_frozen_and_killed_cameras_recover_and_the_healthy_one_never_notices() {
    let scratch = scratch();
    let ports = [(); 4].map(|()| Port::new());
    let [frozen, killed, _healthy] = [1, 2, 3].map(|index| Camera::start(&ports[index], PLAIN));
    let run = start(&scratch, &ports.each_ref().map(Port::url).join(" "));
    await_words(&run, "cannot connect; trying again");
    for source in ["cam1", "cam2", "cam3"] {
        await_frames(&run, source);
    }

    frozen.freeze();
    drop(killed);
    await_words(&run, "stalled: no video for 5 s");
    await_frames(&run, "cam3");
    assert!(results_of(&run, "cam0").is_empty());

    frozen.thaw();
    let _back = [0, 2].map(|index| Camera::start(&ports[index], PLAIN));
    let epochs =
        ["cam0", "cam1", "cam2", "cam3"].map(|name| number(&await_frames(&run, name)["epoch"]));
    assert_eq!(epochs, [0.0, 1.0, 1.0, 0.0]);

    let times =
        |name| results_of(&run, name).iter().map(|r| number(&r["pts_ms"])).collect::<Vec<_>>();
    assert!(times("cam1").is_sorted() && times("cam2").is_sorted());
    let healthy = results_of(&run, "cam3");
    let (first, last) = (&healthy[0], &healthy[healthy.len() - 1]);
    let step = |key| number(&last[key]) - number(&first[key]);
    let fps = step("frame") / step("pts_ms") * 1e3;
    assert!((12.0..18.0).contains(&fps), "the healthy camera gave {fps} frames/s of its own time");
    let (_, sources) = interrupt(&scratch, run);
    assert_eq!(
        sources.iter().map(|source| number(&source["reconnects"])).collect::<Vec<_>>(),
        epochs
    );
}

#[test]
fn an_interrupt_does_not_wait_for_frozen_or_absent_cameras() {
    let scratch = scratch();
    let ports = [(); 3].map(|()| Port::new());
    let [streaming, connecting] = [0, 1].map(|index| Camera::start(&ports[index], PLAIN));
    connecting.freeze();
    // Any wait for one of these time-outs would outlast the test's patience.
    let source =
        |port: &Port| format!("[[source]]\nuri = '{}'\ntimeout_seconds = 3600\n", port.url());
    let device = format!("[[source]]\nuri = 'v4l2://{}'\n", scratch.path("video0").display());
    scratch.write("cameras.toml", ports.each_ref().map(source).concat() + &device);
    let run = start(&scratch, "-c cameras.toml");
    await_frames(&run, "cam0");
    await_words(&run, "video0): No such file");
    streaming.freeze();
    let asked = Instant::now();
    let (outcome, _) = interrupt(&scratch, run);
    outcome
        .ends(0, &["video0): it never gave a frame: No such file", "never gave a frame: the run"]);
    assert!(asked.elapsed() < Duration::from_secs(15), "it waited for a time-out");
}

#[test]
fn cameras_of_different_rates_each_keep_their_own() {
    let scratch = scratch();
    let (rates, ports) = ([5, 15, 30], [(); 3].map(|()| Port::new()));
    let [slow, _others @ ..] =
        [0, 1, 2].map(|n| Camera::start(&ports[n], Stream { fps: rates[n], ..PLAIN }));
    let run = start(&scratch, &ports.each_ref().map(Port::url).join(" "));
    // A busy machine drops frames now and then. A camera that waited for a slower one always would.
    let await_own_rate = |index: usize| {
        let name = format!("cam{index}");
        let before = results_of(&run, &name).len();
        let is_own = |pair: &[Value]| {
            let step = number(&pair[1]["pts_ms"]) - number(&pair[0]["pts_ms"]);
            (step * f64::from(rates[index]) / 1e3 - 1.0).abs() < 0.3
        };
        wait_for(&name, || {
            let results = results_of(&run, &name);
            results[before..].windows(10).any(|ten| ten.windows(2).all(is_own)).then_some(())
        });
    };
    (0..3).for_each(await_own_rate);
    drop(slow);
    (1..3).for_each(await_own_rate);
    interrupt(&scratch, run);
}

#[test]
fn results_stay_fresh_behind_a_model_that_is_slower_than_the_camera() {
    let scratch = scratch();
    let port = Port::new();
    let _camera = Camera::start(&port, Stream { fps: 30, ..PLAIN });
    // The model grows until it is three times slower than the camera on this machine.
    for rounds in (0..).map(|doublings| 24 << doublings) {
        scratch.write("model.onnx", onnx::slow(rounds));
        let run = start(&scratch, &format!("{} --batch 1", port.url()));
        let mark = || (number(&await_frames(&run, "cam0")["pts_ms"]), Instant::now());
        let [first, _, _, last] = [(); 4].map(|()| mark());
        let (stream, wall) = (last.0 - first.0, (last.1 - first.1).as_secs_f64() * 1e3);
        // With a queue, the camera's time would advance a third as fast as the clock, or less.
        assert!(stream > wall * 0.7, "{stream} ms of video in {wall} ms");
        let source = &interrupt(&scratch, run).1[0];
        if number(&source["drop_reasons"]["late"]) >= 2.0 * number(&source["processed"]) {
            break;
        }
    }
}

#[test]
fn a_camera_taken_as_a_recording_drops_nothing_and_fails_when_it_stalls() {
    let scratch = scratch();
    let port = Port::new();
    let camera = Camera::start(&port, PLAIN);
    let run = start(&scratch, &format!("{} --every-frame", port.url()));
    await_frames(&run, "cam0");
    camera.freeze();
    let results = run.wait().ends(1, &["cam0", "stalled"]).results();
    assert_eq!(results[results.len() - 1]["frame"], results.len() - 1);
}

#[test]
fn two_hundred_reconnects_leave_threads_descriptors_and_memory_flat() {
    let scratch = scratch();
    let port = Port::new();
    let camera = Camera::start(&port, Stream { fps: 60, ..PLAIN });
    // The allocator's arenas fill at a random pace, by some 4 MiB in all, which would pass for a leak.
    let mut command = scratch.command(&format!("{RUN} {}", port.url()));
    let run = scratch.start(command.env("MALLOC_ARENA_MAX", "1"));
    let count = |folder| std::fs::read_dir(format!("/proc/{}/{folder}", run.id())).unwrap().count();
    let resident_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let mut usage: Vec<[usize; 3]> = Vec::new();
    for epoch in 0..=220 {
        wait_for("a new connection", || {
            let text = run.stdout();
            let last: Value = serde_json::from_str(text.lines().last()?).ok()?;
            (number(&last["epoch"]) >= f64::from(epoch)).then_some(())
        });
        usage.push([count("task"), count("fd"), resident_kib()]);
        camera.hang_up();
    }
    let least = |usage: &[[usize; 3]], index: usize| usage.iter().map(|u| u[index]).min().unwrap();
    for (index, (what, slack)) in
        [("threads", 3), ("descriptors", 3), ("KiB", 3000)].into_iter().enumerate()
    {
        let (early, late) = (least(&usage[15..21], index), least(&usage[215..], index));
        println!("{what}: {early}, then {late}");
        assert!(late <= early + slack, "{what}: {early}, then {late}");
    }
    interrupt(&scratch, run);
}

#[test]
fn any_password_connects_and_appears_nowhere() {
    let scratch = scratch();
    let port = Port::new();
    let _camera = Camera::start(&port, Stream { login: Some(("admin", PASSWORD)), ..PLAIN });
    let (at, absent) = (port.address(), Port::new());
    let sources = [
        format!("uri = 'rtsp://admin:{PASSWORD}@{at}'"),
        format!("uri = 'rtsp://admin:p%40s%3As%2F%23%25!w%C3%B6rd@{at}'"),
        format!("uri = 'rtsp://admin:${{SECRET}}@{at}'"),
        format!("uri = 'rtsp://{at}'\nusername = 'admin'\npassword_env = 'SECRET'"),
        format!("uri = 'rtsp://admin:{PASSWORD}-wrong@{at}'"),
        format!("uri = 'rtsp://admin:{PASSWORD}@{}?key=wörd'", absent.address()),
    ];
    scratch.write("cameras.toml", sources.map(|keys| format!("[[source]]\n{keys}\n")).concat());
    let mut command = scratch.command(&format!("{RUN} -c cameras.toml --trace trace.json"));
    let run = scratch.start(command.env("SECRET", PASSWORD));
    for source in ["cam0", "cam1", "cam2", "cam3"] {
        await_frames(&run, source);
    }
    await_words(&run, "refused the username or password");
    await_words(&run, "trying again");
    run.signal("INT");
    let outcome = run.wait().ends(1, &["cam4"]);
    let all =
        [outcome.stdout, outcome.stderr, scratch.read("summary.json"), scratch.read("trace.json")]
            .concat();
    for part in ["p@s", "s/#", "%!", "p%40s", "wörd", "w%C3%B6rd"] {
        assert!(!all.contains(part), "`{part}` was shown");
    }
}

#[test]
fn an_rtsp_server_is_told_our_name_and_not_gstreamers() {
    let (scratch, (sender, heads)) = (scratch(), std::sync::mpsc::channel());
    let address = web_server(move |_, head, _| sender.send(head.to_owned()).or(Ok(())));
    let _run = start(&scratch, &format!("rtsp://{address}/cam"));
    let request = wait_for("a request", || heads.try_recv().ok());
    assert!(request.lines().any(|line| line.starts_with("User-Agent: framepipe/")), "{request:?}");
}

#[test]
fn parameter_sets_in_the_sdp_alone_are_enough() {
    let scratch = scratch();
    let port = Port::new();
    let _camera = Camera::start(&port, Stream { bare: true, ..PLAIN });
    let results =
        start(&scratch, &format!("{} --max-frames 25", port.url())).wait().success().results();
    assert_eq!(results.len(), 25);
    assert!(results[24]["time"].is_string() && results[24]["detections"][0]["label"] == "person");
}

#[test]
fn a_cameras_damaged_frames_are_counted_and_kept_from_the_model() {
    let scratch = scratch();
    let port = Port::new();
    let _camera = Camera::start(&port, Stream { fps: 30, loses: Some(37), ..PLAIN });
    start(&scratch, &format!("{} --max-frames 60", port.url())).wait().ends(0, &["was lost"]);
    let source = &scratch.json("summary.json")["sources"][0];
    assert!(number(&source["damaged"]) > 0.0, "{source}");
    assert_eq!(source["drop_reasons"]["corrupt"], source["damaged"]);
}

#[test]
fn an_mjpeg_camera_logs_in_and_comes_back_at_another_size() {
    let scratch = scratch();
    let picture = |size| {
        scratch
            .sh(&format!("ffmpeg -v error -f lavfi -i color=white:s={size} -frames:v 1 -f mjpeg -"))
    };
    let pictures = [picture("64x48"), picture("96x64")];
    let address = web_server(move |_, head, out| {
        if !head.contains("Basic bWU6YSNi") {
            return out
                .write_all(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=\"cam\"\r\n\r\n");
        }
        out.write_all(
            b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n",
        )?;
        for picture in pictures.iter().flat_map(|picture| [picture; 10]) {
            write!(
                out,
                "--b\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n",
                picture.len()
            )?;
            out.write_all(&[picture, b"\r\n".as_slice()].concat())?;
            std::thread::sleep(Duration::from_millis(30));
        }
        Ok(())
    });
    let run = start(&scratch, &format!("http://me:a#b@{address}/video"));
    for (epoch, width) in [(0.0, 64), (0.0, 96), (1.0, 64)] {
        let fits = |result: &Value| number(&result["epoch"]) >= epoch && result["width"] == width;
        wait_for("a frame", || results_of(&run, "cam0").into_iter().find(fits));
    }
    interrupt(&scratch, run);
}

#[test]
fn recordings_on_a_web_server_give_every_frame_and_end() {
    let scratch = scratch();
    scratch.clip("clip.mkv", 60);
    scratch
        .sh("ffmpeg -v error -i clip.mkv -c copy -f hls -hls_time 1 -hls_playlist_type vod v.m3u8");
    let root = scratch.path("");
    let address = web_server(move |path, _, out| match std::fs::read(root.join(&path[1..])) {
        Ok(body) => {
            write!(out, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len())?;
            out.write_all(&body)
        }
        Err(_) => out.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
    });
    scratch.write("all.toml", format!("[[source]]\nuri = 'http://{address}/v.m3u8'\nlive = false"));
    for args in [format!("http://{address}/clip.mkv"), "-c all.toml".to_owned()] {
        assert_eq!(start(&scratch, &args).wait().success().results().len(), 60, "{args}");
    }
    start(&scratch, &format!("http://{address}/v.m3u8")).wait().success();
    assert_eq!(scratch.json("summary.json")["sources"][0]["decoded"], 60);
    start(&scratch, &format!("http://{address}/none.mp4")).wait().ends(1, &[&address, "Not Found"]);
    let absent = Port::new();
    start(&scratch, &format!("http://{}.mp4", absent.address()))
        .wait()
        .ends(1, &["cannot connect"]);
}

#[test]
fn a_gst_pipeline_is_live_or_a_recording_as_its_source_is() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 20);
    let pipelines = [
        ("videotestsrc num-buffers=20", false),
        ("filesrc location=clip.mp4 ! decodebin ! videoconvert ! appsink drop=1", false),
        ("videotestsrc is-live=true num-buffers=20 ! video/x-raw,format=YUY2 ! jpegenc", true),
    ];
    for (pipeline, is_live) in pipelines {
        let outcome = scratch.start(scratch.command(RUN).arg(format!("gst:{pipeline}"))).wait();
        assert_eq!(outcome.success().results()[0]["time"].is_string(), is_live, "{pipeline}");
        assert_eq!(scratch.json("summary.json")["sources"][0]["decoded"], 20, "{pipeline}");
    }
}
