//! Cameras that need no decoder, and so test even a GStreamer that has none.

use super::servers::{Camera, PLAIN, Port, Stream};
use super::{PASSWORD, await_frames, await_words, interrupt, number, scratch, start};
use crate::support::wait_for;

const RAW: Stream = Stream { raw: true, ..PLAIN };

#[test]
fn an_rtsp_camera_is_found_late_and_again_after_it_freezes_or_hangs_up() {
    let (scratch, port) = (scratch(), Port::new());
    let run = start(&scratch, &port.url());
    await_words(&run, "cannot connect; trying again");
    let camera = Camera::start(&port, RAW);
    assert_eq!(await_frames(&run, "cam0")["detections"][0]["label"], "person");
    camera.freeze();
    await_words(&run, "stalled: no video for 5 s");
    camera.thaw();
    let epoch = || number(&await_frames(&run, "cam0")["epoch"]);
    let thawed = epoch();
    assert!(thawed > 0.0);
    camera.hang_up();
    wait_for("a new connection", || (epoch() > thawed).then_some(()));
    camera.freeze();
    assert!(!interrupt(&scratch, run).0.stderr.contains("left behind"));
}

#[test]
fn an_rtsp_camera_takes_its_password_and_refuses_another() {
    let (scratch, port) = (scratch(), Port::new());
    let _camera = Camera::start(&port, Stream { login: Some(("admin", PASSWORD)), ..RAW });
    let run = |password| {
        let url = format!("rtsp://admin:{password}@{}", port.address());
        start(&scratch, &format!("{url} --max-frames 5")).wait()
    };
    assert_eq!(run(PASSWORD).success().results().len(), 5);
    run("wrong").ends(1, &["refused the username or password"]);
}

#[test]
fn an_element_that_will_not_stop_holds_up_neither_a_reconnect_nor_the_end() {
    let scratch = scratch();
    let pipeline = "videotestsrc is-live=true ! identity sleep-time=4000000000";
    scratch.write("a.toml", format!("[[source]]\nuri = 'gst:{pipeline}'\ntimeout_seconds = 1"));
    let run = start(&scratch, "-c a.toml");
    await_words(&run, "is left behind");
    await_words(&run, "trying again");
    run.signal("TERM");
    run.wait().ends(1, &["never gave a frame"]);
}
