//! Cameras that are web servers: snapshots, careless MJPEG, pages, and redirects.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gst::glib;

use super::servers::{Camera, PLAIN, Port, Stream, web_server};
use super::{await_frames, await_words, interrupt, number, scratch, start};
use crate::support::{Scratch, onnx, with_model};

/// `me:a#b`.
const LOGIN: &str = "Basic bWU6YSNi";
const ASK: &[u8] = b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=\"cam\"\r\n\r\n";

fn picture(scratch: &Scratch, name: &str) -> Vec<u8> {
    scratch
        .sh(&format!("ffmpeg -v error -f lavfi -i testsrc2=s=64x48 -frames:v 1 {name}; cat {name}"))
}

pub fn send(out: &mut dyn Write, body: &[u8]) -> std::io::Result<()> {
    write!(out, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len())?;
    out.write_all(body)
}

/// Whether a request has the digest of `me:a#b`.
fn has_digest(path: &str, head: &str) -> bool {
    let md5 = |text: String| {
        glib::compute_checksum_for_data(glib::ChecksumType::Md5, text.as_bytes()).unwrap()
    };
    let (login, request) = (md5("me:cam:a#b".into()), md5(format!("GET:{path}")));
    head.contains(&*md5(format!("{login}:1:{request}")))
}

#[test]
fn a_snapshot_url_is_one_camera_with_the_pixels_of_the_file() {
    let scratch = with_model(onnx::echo(8, 8, None));
    for name in ["a.jpg", "a.png"] {
        let (body, requests) = (picture(&scratch, name), AtomicUsize::new(0));
        let address = web_server(move |path, head, out| {
            if !has_digest(path, head) {
                let challenge = "WWW-Authenticate: Digest realm=\"cam\", nonce=\"1\"";
                return write!(out, "HTTP/1.0 401 No\r\n{challenge}\r\n\r\n");
            }
            match requests.fetch_add(1, Relaxed) {
                2 => send(out, &body[..body.len() / 2]),
                4 => out.write_all(b"HTTP/1.0 503 Busy\r\n\r\n"),
                _ => send(out, &body),
            }
        });
        let file = start(&scratch, &format!("{name} --family raw")).wait().success().results();
        assert!(file[0]["tensors"].to_string().len() > 100, "{}", file[0]);
        let keys = "fps = 20\ntimeout_seconds = 60";
        scratch.write("a.toml", format!("[[source]]\nuri = 'http://me:a#b@{address}/now'\n{keys}"));
        let outcome = start(&scratch, "-c a.toml --family raw --max-frames 6").wait();
        let results = outcome.ends(0, &["a snapshot was skipped"]).results();
        assert!(results.iter().all(|result| result["tensors"] == file[0]["tensors"]), "{name}");
        assert!(number(&results[5]["pts_ms"]) >= 250.0, "{}", results[5]["pts_ms"]);
        let source = &scratch.json("summary.json")["sources"][0];
        assert_eq!([&source["reconnects"], &source["damaged"]], [0, 1], "{name}");
        let once = start(&scratch, "-c a.toml --family raw --every-frame").wait().success();
        assert_eq!(once.results().len(), 1);
    }
}

#[test]
fn mjpeg_is_read_however_a_small_board_frames_it() {
    let scratch = scratch();
    let jpeg = picture(&scratch, "a.jpg");
    let multipart = "Content-Type: multipart/x-mixed-replace; boundary=";
    let boards = [
        (format!("{multipart}b\r\n"), "Content-Length: N\r\n\r\n", "\r\n--b\r\n"),
        (format!("{multipart}\"--b\"\r\n"), "--b\r\nContent-Type: image/jpeg\r\n\r\n", "\r\n"),
        (format!("{multipart}b\r\n"), "b\nContent-type: image/jpg\nContent-length: 7\n\n", "\n"),
        ("Content-Type: text/html\r\n".into(), "\r\n--b\r\n\r\n", ""),
        (String::new(), "", ""),
    ];
    let count = boards.len();
    let address = web_server(move |path, _, out| {
        let (header, before, after) = &boards[path[1..].parse::<usize>().unwrap()];
        write!(out, "HTTP/1.0 200 OK\r\n{header}\r\n")?;
        let before = before.replace('N', &jpeg.len().to_string());
        loop {
            out.write_all(&[before.as_bytes(), &jpeg, after.as_bytes()].concat())?;
            std::thread::sleep(Duration::from_millis(30));
        }
    });
    let urls: String = (0..count).map(|board| format!("http://{address}/{board} ")).collect();
    let results = start(&scratch, &format!("{urls} --max-frames 10")).wait().success().results();
    assert_eq!(results.len(), 10 * count);
    assert!(results.iter().all(|result| result["width"] == 64));
    for source in scratch.json("summary.json")["sources"].as_array().unwrap() {
        assert_eq!([&source["reconnects"], &source["damaged"]], [0, 0], "{source}");
    }
}

#[test]
fn a_camera_is_tried_again_whatever_it_answers_while_it_starts() {
    let scratch = scratch();
    let (jpeg, requests) = (picture(&scratch, "a.jpg"), AtomicUsize::new(0));
    let address = web_server(move |_, _, out| match requests.fetch_add(1, Relaxed) {
        0 => send(out, "<!DOCTYPE html><p>正在启动".as_bytes()),
        1 => out.write_all(b"HTTP/1.0 503 Service Unavailable\r\n\r\n"),
        2 => send(out, b"{\"state\": \"starting\"}"),
        3 => send(out, b""),
        4 => out.write_all(b"HTTP/1.0 403 Forbidden\r\n\r\n<html>Starting"),
        _ => send(out, &jpeg),
    });
    let run = start(&scratch, &format!("http://{address}/video --max-frames 2"));
    assert_eq!(run.wait().ends(0, &["a web page", "503", "(403)", "connected"]).results().len(), 2);
}

#[test]
fn a_missing_login_and_an_unknown_protocol_are_called_by_their_names() {
    let scratch = scratch();
    let address = web_server(|_, _, out| out.write_all(ASK));
    start(&scratch, &format!("http://{address}/video")).wait().ends(1, &["none was given"]);
    start(&scratch, &format!("http://{address}/video?pwd=a")).wait().ends(1, &["refused the"]);
    start(&scratch, &format!("tcp://{address}")).wait().ends(1, &["opens `tcp` addresses"]);
}

#[test]
fn a_path_and_query_reach_the_named_server_as_they_were_written() {
    let scratch = scratch();
    let jpeg = picture(&scratch, "a.jpg");
    let target = "/a@127.0.0.1:1/b;c=d%2F%40?user=e&password=f@127.0.0.1:1/!^$'+*,[]{}|%23";
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let address = web_server(move |path, _, out| {
        log.lock().unwrap().push(path.to_owned());
        send(out, &jpeg)
    });
    start(&scratch, &format!("HTTP://{address}{target} --max-frames 1")).wait().success();
    assert_eq!(asked.lock().unwrap()[0], target);
}

#[test]
fn a_password_follows_redirects_and_playlists_only_within_its_server() {
    let scratch = scratch();
    scratch.clip("clip.ts", 90);
    scratch.sh("ffmpeg -v error -i clip.ts -c copy -hls_time 1 -hls_playlist_type vod near.m3u8");
    let (root, heads) = (scratch.path(""), Arc::new(Mutex::new(String::new())));
    let log = heads.clone();
    let other = web_server(move |_, head, out| {
        log.lock().unwrap().push_str(head);
        out.write_all(ASK)
    });
    let elsewhere = other.clone();
    let named = web_server(move |path, head, out| {
        let list = |segment: &str| {
            format!("#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{segment}\n#EXT-X-ENDLIST\n")
        };
        let host = head.lines().find_map(|line| line.strip_prefix("Host: ")).unwrap();
        match path {
            "/near" => write!(out, "HTTP/1.0 302 Found\r\nLocation: http://{host}/clip.ts\r\n\r\n"),
            _ if !head.contains(LOGIN) => out.write_all(ASK),
            "/far" => write!(out, "HTTP/1.0 302 Found\r\nLocation: http://{elsewhere}/a\r\n\r\n"),
            "/all.m3u8" => send(out, b"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nfar.m3u8\n"),
            "/far.m3u8" => send(out, list(&format!("http://{elsewhere}/v.ts")).as_bytes()),
            _ => send(out, &std::fs::read(root.join(&path[1..]))?),
        }
    });
    let run = |path| start(&scratch, &format!("http://me:a#b@{named}/{path} --every-frame")).wait();
    for path in ["near", "near.m3u8"] {
        assert_eq!(run(path).success().results().len(), 90, "{path}");
    }
    run("far").ends(1, &[&format!("redirects to {other}")]);
    run("far.m3u8").ends(1, &[]);
    run("all.m3u8").ends(1, &[]);
    let heads = heads.lock().unwrap();
    assert!(heads.contains("/a") && heads.contains("/v.ts"), "{heads}");
    assert!(!heads.contains("Authorization") && !heads.contains("me:"), "{heads}");
}

#[test]
fn a_password_does_not_follow_an_rtsp_redirect_to_another_server() {
    let scratch = scratch();
    let ports = [(); 2].map(|()| Port::new());
    let _open = Camera::start(&ports[0], PLAIN);
    let _locked = Camera::start(&ports[1], Stream { login: Some(("me", "secret")), ..PLAIN });
    let [open, locked] = ports.each_ref().map(|port| {
        let url = port.url();
        let redirector = web_server(move |_, head, out| {
            let number = head.lines().find(|line| line.starts_with("CSeq")).unwrap_or_default();
            write!(out, "RTSP/1.0 302 Moved Temporarily\r\n{number}\r\nLocation: {url}\r\n\r\n")
        });
        format!("rtsp://me:secret@{redirector}/cam")
    });
    let run = start(&scratch, &open);
    await_frames(&run, "cam0");
    interrupt(&scratch, run);
    let run = start(&scratch, &format!("{locked} --max-frames 1"));
    await_words(&run, "password");
    assert!(run.wait().ends(1, &[]).results().is_empty());
}
