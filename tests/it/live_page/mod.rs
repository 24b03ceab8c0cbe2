//! The server on loopback: metrics, health, pictures and the token. The page is tested in
//! tests/page.

mod clients;
mod history;

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::OpenOptionsExt;

use serde_json::Value;

use crate::outputs::{RULES, RUN, walk};
use crate::support::{Outcome, Running, Scratch, wait_for};

pub const TOKEN: &str = "t0ken";
const CAMERA: &str = "walk.mp4 --realtime --loop";
/// Would be markup in a page, and would break out of a metric's label or a TOML string.
const HOSTILE: &str = r#"<img src=x onerror=window.hacked=1>"\}&amp"#;

/// A run that serves on a free port.
pub struct Served {
    pub run: Running,
    pub address: String,
    /// The header with the run's token, if it has one.
    authorization: String,
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

impl Served {
    pub fn start(scratch: &Scratch, args: &str, variables: &[(&str, &str)]) -> Self {
        Self::command(scratch, &format!("{RUN} {args}"), variables)
    }

    fn command(scratch: &Scratch, args: &str, variables: &[(&str, &str)]) -> Self {
        let mut command = scratch.command(&format!("{args} --serve 0"));
        let run = scratch.start(command.env_remove("FRAMEPIPE_TOKEN").envs(variables.to_vec()));
        let address = wait_for("the page's address", || {
            let stderr = run.stderr();
            // Once the page is up, a source may fail without ending the run.
            let (before, after) = stderr.split_once("live page: http://").unwrap_or((&stderr, ""));
            assert!(!before.contains("error:"), "{stderr}");
            Some(after.split_once('/')?.0.to_owned())
        });
        assert!(address.starts_with("127.0.0.1:"));
        Self { run, address, authorization: String::new() }
    }

    /// With a token, which every request but those of `get_with` and `send_with` presents.
    pub fn with_token(scratch: &Scratch, args: &str, variables: &[(&str, &str)]) -> Self {
        let variables = [variables, &[("FRAMEPIPE_TOKEN", TOKEN)]].concat();
        let authorization = format!("Authorization: Bearer {TOKEN}\r\n");
        Self { authorization, ..Self::start(scratch, args, &variables) }
    }

    pub fn stop(self) -> Outcome {
        self.run.signal("INT");
        self.run.wait().success()
    }

    /// `request` is a method and a path, and `headers` are lines that each end in CRLF.
    pub fn send_with(&self, request: &str, headers: &str, body: &str) -> Reply {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        let whole =
            format!("{request} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        socket.write_all(whole.as_bytes()).unwrap();
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply).unwrap();
        let body = reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
        let (body, head) = (reply.split_off(body), String::from_utf8(reply).unwrap());
        Reply { status: head[9..12].parse().unwrap(), head, body }
    }

    pub fn send(&self, request: &str, body: &str) -> Reply {
        self.send_with(request, &format!("Host: {}\r\n{}", self.address, self.authorization), body)
    }

    pub fn get_with(&self, path: &str, headers: &str) -> Reply {
        self.send_with(&format!("GET {path}"), headers, "")
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), "")
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_slice(&self.get(path).body).unwrap()
    }

    /// Asks for `/picture?QUERY` until there is one, and returns its JPEG.
    pub fn wait_for_picture(&self, query: &str) -> Vec<u8> {
        let path = format!("/picture?{query}");
        wait_for("a picture", || Some(self.get(&path)).filter(|reply| reply.status == 200)).body
    }

    /// Waits until the first sample of `framepipe_NAME` is as wanted, and returns it.
    pub fn wait_for_metric(&self, name: &str, wanted: impl Fn(f64) -> bool) -> f64 {
        wait_for(name, || {
            let text = String::from_utf8(self.get("/metrics").body).unwrap();
            let line = text.lines().find(|line| line.starts_with(&format!("framepipe_{name}")))?;
            Some(line.rsplit_once(' ')?.1.parse().unwrap()).filter(|&value| wanted(value))
        })
    }
}

/// A named pipe, held open and full.
pub fn unread_pipe(scratch: &Scratch, name: &str) -> File {
    scratch.sh(&format!("mkfifo {name}"));
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
    let mut pipe = options.open(scratch.path(name)).unwrap();
    while pipe.write(&[b'\n'; 4096]).is_ok() {}
    pipe
}

/// Writes `c.toml`: two cameras and the rules, with a hostile source, line and class name.
fn write_hostile_config(scratch: &Scratch) {
    scratch.write("labels.txt", format!("{HOSTILE}\ncar\n"));
    let source = |name| format!("[[source]]\nuri = 'walk.mp4'\nname = '{name}'\n");
    let rules = RULES.replace("\"gate\"", &format!("'{HOSTILE}'"));
    let head = "labels = 'labels.txt'\nrealtime = true\nloop = true\n";
    scratch.write("c.toml", [head, &source(HOSTILE), &source("door"), &rules].concat());
}

#[test]
fn promtool_accepts_the_metrics() {
    let scratch = walk();
    write_hostile_config(&scratch);
    // Something that is no broker, so that MQTT's metrics are there too.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let args = format!("-c c.toml --mqtt mqtt://{}", silent.local_addr().unwrap());
    let served = Served::start(&scratch, &args, &[]);
    for name in ["line_class_crossings_total", "zone_mean_dwell_seconds", "latency_seconds_count"] {
        served.wait_for_metric(name, |value| value > 0.0);
    }
    served.wait_for_metric("mqtt_connected", |connected| connected == 0.0);
    scratch.write("metrics.txt", served.get("/metrics").body);
    scratch.sh("promtool check metrics < metrics.txt");
    assert!(scratch.read("metrics.txt").contains("framepipe_source_up{source=\"door\"} 1"));
}

#[test]
fn health_tells_one_lost_camera_from_all() {
    let scratch = walk();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let lost = format!("rtsp://{}/door", silent.local_addr().unwrap());
    for (args, code, word) in [
        (CAMERA.to_owned(), 200, "ok"),
        (format!("{CAMERA} {lost}"), 200, "degraded"),
        (lost, 503, "down"),
    ] {
        let served = Served::start(&scratch, &args, &[]);
        wait_for(word, || {
            let reply = served.get("/healthz");
            let health: Value = serde_json::from_slice(&reply.body).unwrap();
            (reply.status == code && health["status"] == word).then_some(())
        });
    }
}

#[test]
fn a_picture_has_the_frames_true_shape() {
    let scratch = walk();
    scratch.sh("ffmpeg -v error -i walk.mp4 -vf setsar=2 wide.mp4");
    let served = Served::start(&scratch, "wide.mp4 --realtime --loop", &[]);
    for (query, size) in [("", (320, 96)), ("&size=160&after=0", (160, 48))] {
        let jpeg = served.wait_for_picture(&format!("source=wide{query}"));
        let picture = image::load_from_memory(&jpeg).unwrap().into_rgb8();
        assert_eq!(picture.dimensions(), size);
        assert!(picture.pixels().any(|pixel| pixel[1] > pixel[0].saturating_add(90)), "no box");
    }
    assert_eq!(served.get("/picture?source=other").status, 404);
    assert_eq!(served.get("/picture?source=wide&size=x").status, 400);
}

#[test]
fn skipped_frames_are_counted_apart() {
    let scratch = walk();
    let served = Served::start(&scratch, "walk.mp4 --loop --detect-fps 0.1", &[]);
    served.wait_for_metric("frames_skipped_total", |frames| frames > 200.0);
    let inferred = served.wait_for_metric("latency_seconds_count", |frames| frames > 0.0);
    assert!(served.json("/state")["sources"][0]["skipped"].as_f64().unwrap() > inferred * 20.0);
}

#[test]
fn viewers_that_never_read_hold_up_neither_results_nor_the_exit() {
    let scratch = walk();
    let served = Served::start(&scratch, "walk.mp4 --loop", &[]);
    let stalled = [(); 8].map(|()| {
        let mut socket = TcpStream::connect(&served.address).unwrap();
        let request = "GET /picture?source=walk HTTP/1.1\r\nHost: localhost\r\n\r\n";
        socket.write_all(request.repeat(100).as_bytes()).unwrap();
        socket
    });
    let before = served.wait_for_metric("frames_processed_total", |frames| frames > 0.0);
    served.wait_for_metric("frames_processed_total", |frames| frames > before + 100.0);
    served.stop();
    drop(stalled);
}

#[test]
fn a_token_guards_everything_that_tells_of_the_run() {
    let scratch = walk();
    let served = Served::start(&scratch, CAMERA, &[("FRAMEPIPE_TOKEN", "s3cret")]);
    for path in ["/?", "/state?", "/metrics?", "/picture?source=walk&"] {
        let bearer = |token| served.get_with(path, &format!("Authorization: Bearer {token}\r\n"));
        assert_eq!([served.get(path).status, bearer("s3cre").status], [401; 2], "{path}");
        assert!(bearer("s3cret").status < 300, "{path}");
        assert!(served.get(&format!("{path}token=s3cret")).status < 300, "{path}");
    }
    for route in
        "catalog review search search/prepare clip thumbnail scene report.html paths.jpg heatmap.jpg".split(' ')
    {
        assert_eq!(served.get(&format!("/{route}")).status, 401, "{route}");
    }
    assert_eq!(served.get_with("/state", "Authorization: BEARER  s3cret\r\n").status, 200);
    assert_ne!(served.get("/healthz").status, 401);
    assert!(!served.stop().stderr.contains("s3cret"));
}

#[test]
fn without_a_token_only_loopback_is_served() {
    let scratch = walk();
    let mut command = scratch.command(&format!("{RUN} walk.mp4 --serve 0.0.0.0:0"));
    scratch.start(command.env("FRAMEPIPE_TOKEN", "")).wait().ends(2, &["FRAMEPIPE_TOKEN"]);
    let served = Served::start(&scratch, CAMERA, &[]);
    for (host, status) in [("localhost:80", 200), ("[::1]", 200), ("rebound.test", 403)] {
        assert_eq!(served.get_with("/state", &format!("Host: {host}\r\n")).status, status);
    }
}

#[test]
fn a_bad_or_taken_address_is_named() {
    let scratch = walk();
    scratch.run(&format!("{RUN} walk.mp4 --serve 99999")).ends(2, &["99999", "HOST:PORT"]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    scratch.run(&format!("{RUN} walk.mp4 --serve {address}")).ends(1, &[&address, "in use"]);
}
