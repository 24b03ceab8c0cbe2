//! Clips of a camera, and publishing, against a real mediamtx.

use super::evidence::BOTH;
use super::{FPS, FRAMES, LINGERING, alerts, numbers, pictures, text, visit};
use crate::outputs::RUN;
use crate::support::mediamtx::{self, PASSWORD};
use crate::support::{Running, Scratch, free_port, onnx, wait_for};

/// Anyone may watch, and publish `cam`. Other names need the password.
fn server(scratch: &Scratch, port: u16) -> Running {
    let users = format!(
        "authInternalUsers:\n- {{user: me, pass: '{PASSWORD}', permissions: [{{action: publish}}]}}\n\
         - {{user: any, permissions: [{{action: read}}, {{action: publish, path: cam}}]}}\n"
    );
    wait_for("its port", || mediamtx::start_rtsp(scratch, port, &users))
}

fn await_text(log: impl Fn() -> String, text: &str) {
    wait_for(text, || log().contains(text).then_some(()));
}

/// The frames of a camera's first snapshot and clip, with few frames inferred.
fn cameras_evidence(more: &str) -> (usize, Vec<usize>) {
    let (scratch, port) = (visit(), free_port());
    let server = server(&scratch, port);
    let url = format!("rtsp://127.0.0.1:{port}/cam");
    let args = format!(
        "-v error -re -stream_loop -1 -i visit.mp4 -c copy -rtsp_transport tcp -f rtsp {url}"
    );
    let _camera = scratch.start(scratch.program("ffmpeg").args(args.split(' ')));
    await_text(|| server.stdout(), "is publishing");
    scratch.write("spotter.onnx", onnx::slow(20));
    scratch.write("c.toml", format!("evidence = 'e'\n{LINGERING}{BOTH}"));
    // However fast this machine is, the model sees few of the frames.
    let _run = scratch.start(
        &mut scratch
            .command(&format!("{RUN} -c c.toml {url} --detect-fps 5 --jsonl r.jsonl {more}")),
    );
    let is_written = |alert: &serde_json::Value| scratch.path(text(&alert["clip"])).exists();
    let alert = wait_for("a clip", || alerts(&scratch).into_iter().find(is_written));
    (numbers(&scratch, text(&alert["snapshot"]))[0], numbers(&scratch, text(&alert["clip"])))
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn a_cameras_blurred_clip_has_only_inferred_frames() {
    let (frame, mut clip) = cameras_evidence("--blur person");
    let length = clip.len();
    clip.dedup();
    assert!(clip.contains(&frame) && (4..length / 2).contains(&clip.len()), "{frame}: {clip:?}");
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn a_cameras_clip_has_the_frames_that_a_slow_model_never_saw() {
    let (frame, clip) = cameras_evidence("");
    let wanted = Vec::from_iter((0..3 * FPS).map(|at| (FRAMES + frame + at - 2 * FPS) % FRAMES));
    assert!(clip.windows(wanted.len()).any(|part| part == wanted), "{frame}: {clip:?}");
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn each_source_is_published_blurred_to_a_server_that_comes_late_and_restarts() {
    let (scratch, port) = (visit(), free_port());
    scratch.write(
        "c.toml",
        "source = [{ uri = 'visit.mp4', name = 'door' }, { uri = 'visit.mp4', name = 'yard' }]",
    );
    let save = format!("--save rtsp://me:{PASSWORD}@127.0.0.1:{port}/shop");
    let run = scratch.start(
        &mut scratch.command(&format!("{RUN} -v -c c.toml --realtime --loop --blur person {save}")),
    );
    await_text(|| run.stderr(), &format!("cannot publish to rtsp://127.0.0.1:{port}/shop/door"));
    for name in ["door", "yard"] {
        let server = server(&scratch, port);
        await_text(|| server.stdout(), &format!("is publishing to path 'shop/{name}'"));
        let url = format!("rtsp://127.0.0.1:{port}/shop/{name}");
        scratch.sh(&format!(
            "ffmpeg -v error -rtsp_transport tcp -i {url} -c copy -frames:v 10 {name}.mp4"
        ));
        let seen = pictures(&scratch, &format!("{name}.mp4"));
        assert!(seen[0].number() != seen[5].number() && !seen.iter().any(|it| it.shows_visitor()));
    }
    run.signal("INT");
    assert!(!run.wait().ends(0, &["publishing to"]).stderr.contains(PASSWORD));
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn a_recording_is_published_at_its_own_speed_and_a_refusal_fails_the_run() {
    let (scratch, port) = (visit(), free_port());
    let server = server(&scratch, port);
    let start = |password: &str| {
        let save = format!("--save rtsp://me:{password}@127.0.0.1:{port}/shop");
        scratch.start(&mut scratch.command(&format!("{RUN} visit.mp4 --loop {save}")))
    };
    let refused = start("s3cret");
    await_text(|| refused.stderr(), "cannot publish");
    refused.signal("INT");
    assert!(!refused.wait().ends(1, &["nothing was published"]).stderr.contains("s3cret"));

    let began = std::time::Instant::now();
    let _run = start(PASSWORD);
    await_text(|| server.stdout(), "is publishing to path 'shop'");
    scratch.sh(&format!(
        "ffmpeg -v error -rtsp_transport tcp -i rtsp://127.0.0.1:{port}/shop -t 2 -c copy o.mp4"
    ));
    assert!(began.elapsed().as_secs() >= 2 && !numbers(&scratch, "o.mp4").is_empty());
}
