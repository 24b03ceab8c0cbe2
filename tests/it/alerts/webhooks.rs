//! Webhooks, against a server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::Value;

use super::{FRAMES, LINGERING, alerts, text, visit};
use crate::outputs::RUN;
use crate::support::{Running, Scratch, json_lines, wait_for};

/// Starts a run whose webhook has secrets in its login, its path and a variable.
fn start(scratch: &Scratch, server: &TcpListener, args: &str) -> Running {
    let url = format!("http://me:s3cret%2F@{}/s3cret?key=${{KEY}}", server.local_addr().unwrap());
    scratch
        .write("c.toml", format!("evidence = 'e'\n{LINGERING}snapshot = true\nwebhook = '{url}'"));
    let mut command =
        scratch.command(&format!("{RUN} -v -c c.toml visit.mp4 --jsonl r.jsonl {args}"));
    server.set_nonblocking(true).unwrap();
    scratch.start(command.env("KEY", "s3cret2"))
}

/// Takes the next request, and gives its head and body. It hangs up if there is no `status`.
fn answer(server: &TcpListener, status: Option<u16>) -> (String, Value) {
    let mut client = BufReader::new(wait_for("a post", || server.accept().ok()).0);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        assert!(client.read_line(&mut head).unwrap() > 0);
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    client.read_exact(&mut body).unwrap();
    if let Some(status) = status {
        write!(client.get_mut(), "HTTP/1.1 {status} X\r\nconnection: close\r\nlocation: /\r\n\r\n")
            .unwrap();
    }
    (head, serde_json::from_slice(&body).unwrap())
}

#[test]
fn an_alert_is_posted_until_it_is_taken_with_its_snapshot_in_place() {
    let (scratch, server) = (visit(), TcpListener::bind("127.0.0.1:0").unwrap());
    let run = start(&scratch, &server, "--realtime --loop");
    let (head, first) = answer(&server, None);
    assert!(scratch.path(text(&first["snapshot"])).is_file());
    assert!(
        head.starts_with("POST /s3cret?key=s3cret2 ") && head.contains("application/json"),
        "{head}"
    );
    assert!(head.contains("Basic bWU6czNjcmV0Lw=="), "{head}");
    assert_eq!(
        [answer(&server, Some(503)).1, answer(&server, Some(204)).1],
        [first.clone(), first.clone()]
    );
    assert_ne!(answer(&server, Some(200)).1["id"], first["id"]);
    for (key, value) in alerts(&scratch)[0].as_object().unwrap() {
        assert_eq!(&first[key], value);
    }
    assert!(
        run.stderr().contains("status 503") && !run.stderr().contains("s3cret"),
        "{}",
        run.stderr()
    );
}

#[test]
fn a_silent_or_redirecting_server_costs_no_result_and_is_reported() {
    let scratch = visit();
    for status in [None, Some(302)] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let run = start(&scratch, &server, "");
        status.map(|status| answer(&server, Some(status)));
        let outcome = run.wait().ends(0, &["1 of 1 alerts did not reach"]);
        assert!(!outcome.stderr.contains("s3cret"), "{}", outcome.stderr);
        assert_eq!(json_lines(&scratch.read("r.jsonl")).len(), FRAMES);
    }
}
