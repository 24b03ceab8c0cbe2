//! What the page, `/healthz` and the metrics say when something is wrong.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::browser::Browser;
use super::{CAMERA, Served, unread_pipe};
use crate::outputs::walk;
use crate::support::{Scratch, wait_for};

const LIVE: &str = "document.body.dataset.health === 'ok' && $('#warning').hidden \
    && $('.source img').naturalWidth > 0 && !$('.picture').dataset.old";
const HEALTH_STATE_AND_PICTURE: &str = "[document.body.dataset.health, $('.state').textContent, \
    $('.picture').dataset.old?.startsWith('Not live')]";

/// An MJPEG camera that keeps its connection but sends nothing while the flag is set.
fn freezable_camera(scratch: &Scratch) -> (String, Arc<AtomicBool>) {
    let jpeg = scratch.sh("ffmpeg -v error -i walk.mp4 -frames:v 1 -f mjpeg -");
    let head = format!("--b\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len());
    let part = [head.as_bytes(), &jpeg, b"\r\n"].concat();
    let (listener, frozen) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicBool>::default());
    let camera = (format!("http://{}/video", listener.local_addr().unwrap()), frozen.clone());
    let stream = move |mut socket: TcpStream| -> std::io::Result<()> {
        let _request = socket.read(&mut [0; 4096])?;
        socket.write_all(
            b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=b\r\n\r\n",
        )?;
        loop {
            if !frozen.load(Relaxed) {
                socket.write_all(&part)?;
            }
            thread::sleep(Duration::from_millis(500));
        }
    };
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let stream = stream.clone();
            thread::spawn(move || stream(socket));
        }
    });
    camera
}

fn screenshots(tab: &mut Browser, name: &str) {
    for (width, height) in [(1280, 800), (375, 700)] {
        tab.resize(width, height);
        tab.screenshot(name);
    }
}

#[test]
fn a_frozen_stopped_or_restarted_program_and_a_stalled_picture_never_look_live() {
    let scratch = walk();
    let served = Served::start(&scratch, CAMERA, &[]);
    let mut tab = Browser::open(&scratch, &served.url(), 1280, 800);
    tab.wait_until(LIVE);

    tab.hold_pictures(true);
    tab.wait_until(&format!("{HEALTH_STATE_AND_PICTURE}.join() === 'ok,running,true'"));
    tab.hold_pictures(false);
    tab.wait_until(LIVE);

    served.run.signal("STOP");
    tab.let_pass(5);
    assert_eq!(tab.value(HEALTH_STATE_AND_PICTURE), json!(["offline", "offline", true]));
    assert!(tab.text("$('#warning').innerText").starts_with("Offline"));
    screenshots(&mut tab, "offline");
    served.run.signal("CONT");
    tab.wait_until(LIVE);

    let address = served.address.clone();
    served.stop();
    tab.let_pass(5);
    assert_eq!(tab.value(HEALTH_STATE_AND_PICTURE), json!(["offline", "offline", true]));

    // The same source and a new one, whose pictures do not arrive at first.
    tab.hold_pictures(true);
    scratch.sh("cp walk.mp4 yard.mp4");
    let _again = Served::start_at(&scratch, &address, &format!("{CAMERA} yard.mp4"), &[]);
    tab.wait_until("$('#overview').textContent.startsWith('2 of 2 running')");
    assert_eq!(
        tab.value("[$('#sources').children.length, $('.source img').hidden]"),
        json!([2, true])
    );
    tab.hold_pictures(false);
    tab.wait_until(LIVE);
    assert_eq!(tab.complaints, Vec::<Value>::new());
}

#[test]
fn frozen_cameras_are_named_at_the_top_and_hold_up_no_other_picture() {
    let scratch = walk();
    let [(steady, _), (many, freeze_many), (one, freeze_one)] =
        [(); 3].map(|()| freezable_camera(&scratch));
    let source = |number| {
        let uri = match number {
            1 => &steady,
            16 => &one,
            _ => &many,
        };
        format!("[[source]]\nname = 'cam{number}'\nuri = '{uri}'\ntimeout_seconds = 600\n")
    };
    scratch.write("c.toml", (1..=16).map(source).collect::<String>());
    let served = Served::start(&scratch, "-c c.toml", &[]);
    let mut tab = Browser::open(&scratch, &served.url(), 375, 700);
    tab.wait_until("document.body.dataset.health === 'ok'");

    freeze_one.store(true, Relaxed);
    tab.wait_until("$('#warning').innerText === 'Down: cam16 (stalled)'");
    screenshots(&mut tab, "one-down");
    for scroll in [0, 3000] {
        tab.value(&format!("scrollTo(0, {scroll})"));
        let top = tab.value("$('#warning').getBoundingClientRect().top").as_f64().unwrap();
        assert!((0.0..150.0).contains(&top), "{top}");
    }
    let degraded = json!({"status": "degraded", "healthy": 15, "sources": 16});
    wait_for("degraded", || (served.json("/healthz") == degraded).then_some(()));
    assert_eq!(served.wait_for_metric("source_up{source=\"cam16\"}", |_| true), 0.0);

    freeze_one.store(false, Relaxed);
    tab.resize(1800, 2400);
    tab.wait_until("$('#warning').hidden && !$('.source img[hidden]')");
    // From here on, how long the page lets the server hold each request is noted.
    tab.value(
        "{ const real = fetch; window.waits = []; window.fetch = (path, options) => { \
         const query = new URL(path, location).searchParams; \
         if (query.has('source') && query.get('source') !== 'cam1') waits.push(+(query.get('wait_ms') ?? 5000)); \
         return real(path, options); } }",
    );
    freeze_many.store(true, Relaxed);
    freeze_one.store(true, Relaxed);
    tab.wait_until(
        "document.querySelectorAll('[data-old]').length === 15 && !$('.picture').dataset.old",
    );
    assert_eq!(tab.value("Math.max(...waits) <= 250 && waits.includes(0)"), true);
    let first = tab.value("$('.source img').src");
    tab.wait_until(&format!("$('.source img').src !== {first}"));
    tab.wait_until("$('#warning').innerText.endsWith('and 9 more')");
}

#[test]
fn a_blocked_output_is_told_everywhere_until_it_is_read() {
    let scratch = walk();
    let mut pipe = unread_pipe(&scratch, "pipe");
    let served = Served::start(&scratch, &format!("{CAMERA} --jsonl pipe"), &[]);
    let mut tab = Browser::open(&scratch, &served.url(), 1280, 800);
    tab.wait_until("$('#warning').innerText.startsWith('jsonl has been blocked')");
    tab.wait_until("document.body.dataset.health + $('.state').textContent === 'downrunning'");
    screenshots(&mut tab, "blocked");
    let health = served.json("/healthz");
    assert_eq!((served.get("/healthz").status, &health["status"]), (503, &json!("down")));
    assert!(health["problem"].as_str().unwrap().contains("blocked"), "{health}");
    assert_eq!(
        ["output_blocked", "source_up"].map(|name| served.wait_for_metric(name, |_| true)),
        [1.0, 1.0]
    );

    wait_for("the page to recover", || {
        let _ = pipe.read_to_end(&mut Vec::new());
        (tab.value(LIVE) == true && served.json("/healthz")["status"] == "ok").then_some(())
    });
}

#[test]
fn a_camera_that_drops_most_frames_says_so() {
    let scratch = walk();
    // Thousands of frames a second, which is more than any machine infers one at a time.
    scratch.sh("ffmpeg -v error -f lavfi -i color=s=16x16:r=10000:d=0.2 -pix_fmt yuv420p fast.mp4");
    let served = Served::start(&scratch, "fast.mp4 --realtime --loop", &[]);
    let mut tab = Browser::open(&scratch, &served.url(), 800, 600);
    tab.wait_until("/^Dropping \\d+% of its frames$/.test($('.source .problem').innerText)");
}
