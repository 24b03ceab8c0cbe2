//! The control routes, their guards, and what they write to the config file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{STEADY, assert_lost_nothing, has_counted, is_running, wait_for_source};
use crate::cameras::servers::{Camera, PLAIN, Port, Stream, web_server};
use crate::live_page::{Served, TOKEN};
use crate::outputs::{RUN, walk};
use crate::support::{Scratch, wait_for};

const LINE: &str = r#"{"from": [0.4, 0], "to": [0.4, 1]}"#;

fn controlled(scratch: &Scratch, config: &str, args: &str) -> Served {
    scratch.write("c.toml", config);
    Served::with_token(scratch, &format!("-c c.toml --control {args}"), &[("SECRET", "s3cret")])
}

#[track_caller]
fn expect(served: &Served, request: &str, body: impl ToString, status: u16) -> String {
    let reply = served.send(request, &body.to_string());
    assert_eq!(reply.status, status, "{request} {}: {}", body.to_string(), reply.text());
    reply.text()
}

#[test]
fn control_needs_a_token_and_is_closed_to_other_sites() {
    let scratch = walk();
    let mut command = scratch.command(&format!("{RUN} walk.mp4 --serve 0 --control"));
    scratch.start(command.env_remove("FRAMEPIPE_TOKEN")).wait().ends(2, &["control needs a token"]);
    scratch.run(&format!("{RUN} walk.mp4 --control")).ends(2, &["--serve"]);
    let plain = Served::with_token(&scratch, "walk.mp4 --realtime --loop", &[]);
    expect(&plain, "PUT /lines/a", LINE, 404);
    drop(plain);

    let served = controlled(&scratch, STEADY, "--realtime");
    for request in ["GET /sources", "PUT /lines/a", "DELETE /sources/steady", "GET /zones"] {
        assert_eq!(served.send_with(request, "", LINE).status, 401, "{request}");
    }
    let ours = format!("Host: box:8080\r\nAuthorization: Bearer {TOKEN}\r\n");
    let put = |header| served.send_with("PUT /lines/a", &format!("{ours}{header}\r\n"), LINE);
    for header in ["Origin: http://box:81", "Origin: null", "Sec-Fetch-Site: same-site"] {
        assert_eq!(put(header).status, 403, "{header}");
    }
    assert_eq!(scratch.read("c.toml"), STEADY);
    assert_eq!(put("Origin: http://box:8080").status, 201);
    assert_eq!(put("Origin: https://proxy.test\r\nSec-Fetch-Site: same-origin").status, 200);
    assert!(served.get("/").head.contains("x-frame-options: DENY"));
}

#[test]
fn only_a_cameras_network_address_is_accepted() {
    let (scratch, port) = (walk(), Port::new());
    let served = controlled(&scratch, STEADY, "--realtime");
    let (url, address) = (port.url(), port.address());
    let file = format!("file://{}", scratch.path("walk.mp4").display());
    let local = ["walk.mp4", &file, "gst:videotestsrc", " gst:videotestsrc name=rtsp://", "-", "0"];
    for (uri, name) in local.iter().zip(["new", "steady"].iter().cycle()) {
        let said = expect(&served, &format!("PUT /sources/{name}"), json!({"uri": uri}), 400);
        assert!(said.contains("network address"), "{said}");
    }
    for (body, words) in [
        (json!({"uri": 0}), "network address"),
        (json!({"uri": format!("{url}/${{SECRET}}")}), "${"),
        (json!({"uri": format!("rtsp://me:%24%7BSECRET%7D@{address}")}), "${"),
        (json!({"uri": url, "username": "me", "password_env": "SECRET"}), "password_env"),
        (json!({"uri": url, "ca_file": "c.toml"}), "ca_file"),
        (json!({"uri": url, "name": "other"}), "differs"),
        (json!({"uri": url, "detect_fps": -1}), "detect_fps"),
        (json!({"uri": url, "colour": 1}), "colour"),
        (json!({}), "uri"),
        (json!([url]), "JSON object"),
    ] {
        let said = expect(&served, "PUT /sources/new", body, 400);
        assert!(said.contains(words), "{said}");
    }
    expect(&served, &format!("PUT /sources/{}", "x".repeat(65)), json!({"uri": url}), 400);
    expect(&served, "PUT /lines/a", json!({"from": [0, 0], "to": [9, 9]}), 400);
    expect(&served, "PUT /zones/gate", json!({"points": [[0, 0], [1, 0], [1, 1]]}), 400);
    expect(&served, "DELETE /zones/gate", "", 404);
    assert_eq!(scratch.read("c.toml"), STEADY);
    assert_eq!(served.json("/sources"), json!([{"name": "steady", "uri": "walk.mp4"}]));
}

#[test]
fn a_cameras_playlist_cannot_name_a_file() {
    let scratch = walk();
    scratch.clip("private.ts", 30);
    let part = format!("#EXTINF:1,\nfile://{}\n", scratch.path("private.ts").display());
    let server = web_server(move |path, _, connection| {
        let end = if path == "/whole.m3u8" { "#EXT-X-ENDLIST\n" } else { "" };
        let list = format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n{}{end}", part.repeat(3));
        write!(connection, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{list}", list.len())
    });
    let served = controlled(&scratch, "", "--jsonl r.jsonl");
    for name in ["whole", "live"] {
        let uri = format!("http://{server}/{name}.m3u8");
        expect(&served, &format!("PUT /sources/{name}"), json!({"uri": uri}), 201);
        let source = wait_for_source(&served, name, |it| it["error"].is_string() || is_running(it));
        assert!(source["error"].to_string().contains("names a file"), "{source}");
    }
    assert_eq!(scratch.read("r.jsonl"), "");
}

#[test]
fn a_stored_password_is_never_shown_and_goes_only_to_its_own_address() {
    let (scratch, heads) = (walk(), Arc::new(Mutex::new(Vec::new())));
    let seen = heads.clone();
    let server = web_server(move |path, head, connection| {
        let has_login = head.to_lowercase().contains("authorization:");
        seen.lock().unwrap().push((path.to_owned(), has_login));
        let challenge = "WWW-Authenticate: Basic realm=\"cam\"\r\nContent-Length: 0";
        write!(connection, "HTTP/1.0 401 Unauthorized\r\n{challenge}\r\n\r\n")
    });
    let config = format!(
        "[[source]]\nname = 'a'\nuri = 'http://{server}/a?key=s3cret'\nusername = 'me'\npassword = 's3cret'\n\
         [[source]]\nname = 'b'\nuri = 'http://me:s3cret@{server}/b'\n\
         [[source]]\nname = 'c'\nuri = 'http://{server}/c'\nusername = 'me'\npassword_env = 'SECRET'\n"
    );
    let served = controlled(&scratch, &config, "");
    let has_failed = |source: &Value| source["state"] == "failed";
    for (name, id) in ["a", "b", "c"].into_iter().zip([3, 5, 7]) {
        wait_for_source(&served, name, has_failed);
        let request = format!("PUT /sources/{name}");
        let mut table = served.json(&format!("/sources/{name}"));
        assert_eq!(table["uri"], format!("http://{server}/***"));
        let logins = |path: &str| {
            let heads = heads.lock().unwrap();
            heads.iter().filter(|(asked, has_login)| asked.starts_with(path) && *has_login).count()
        };

        // What was shown can be sent back, and the camera still gets its login.
        let before = logins(&format!("/{name}"));
        table["timeout_seconds"] = 9.into();
        expect(&served, &request, &table, 200);
        wait_for_source(&served, name, |source| source["id"] == id && has_failed(source));
        assert!(logins(&format!("/{name}")) > before);

        let other = if name == "c" {
            json!({"username": ""})
        } else {
            json!({"uri": format!("http://{server}/moved")})
        };
        expect(&served, &request, other, 200);
        wait_for_source(&served, name, |source| source["id"] == id + 1 && has_failed(source));
        assert_eq!(logins("/moved"), 0);
        let shown = ["/sources", "/state", "/metrics"].map(|path| served.get(path).text());
        assert!(!(shown.concat() + &served.run.stderr()).contains("s3cret"));
    }
    let left = scratch.read("c.toml");
    assert!(["s3cret", "SECRET", "username"].iter().all(|it| !left.contains(it)), "{left}");
}

#[test]
fn a_change_is_saved_among_the_users_own_or_not_made_at_all() {
    let scratch = walk();
    scratch.write("real.toml", STEADY);
    scratch.sh("chmod 640 real.toml; ln -s real.toml c.toml");
    let served = controlled(&scratch, STEADY, "--line 0.3,0,0.3,1");
    let by_hand = format!("iou = 0.5 # waits for a restart\n{STEADY}");
    scratch.write("c.toml", &by_hand);
    assert_eq!(expect(&served, "PUT /lines/my%20line", LINE, 201), "{\"saved\":true}\n");
    let saved =
        format!("{by_hand}\n[[line]]\nname = \"my line\"\nfrom = [0.4, 0]\nto = [0.4, 1]\n");
    assert_eq!(scratch.read("real.toml"), saved);
    assert_eq!(
        fs::metadata(scratch.path("real.toml")).unwrap().permissions().mode() & 0o777,
        0o640
    );
    wait_for_source(&served, "steady", has_counted("my line"));

    assert!(expect(&served, "PUT /lines/line1", LINE, 200).contains("command line"));
    let url = json!({"uri": Port::new().url()});
    expect(&served, "PUT /sources/guest?save=false", url, 201);
    assert!(
        expect(&served, "PUT /lines/gate?source=guest", LINE, 201).contains("not in the config")
    );
    assert!(expect(&served, "DELETE /lines/gate", "", 409).contains("?source="));
    expect(&served, "DELETE /sources/guest", "", 200);
    assert_eq!(scratch.read("c.toml"), saved);

    scratch.write("c.toml", "[[half typed");
    assert!(expect(&served, "DELETE /lines/gate", "", 500).contains("c.toml: line 1"));
    assert_eq!(scratch.read("c.toml"), "[[half typed");
    assert_eq!(served.json("/lines").as_array().unwrap().len(), 3);
}

#[test]
fn an_alert_keeps_its_secret_and_can_be_given_no_file_or_variable() {
    let scratch = walk();
    let alert = format!(
        "[[alert]]\nname = 'a'\non = 'gate'\nwebhook = 'http://{}/s3cret'\n",
        Port::new().address()
    );
    let served =
        controlled(&scratch, &format!("{STEADY}{alert}hours = '22:00-06:00'\n"), "--realtime");
    let mut table = served.json("/alerts/a");
    assert_eq!(
        table,
        json!({"name": "a", "on": "gate", "hours": ["22:00-06:00"], "webhook": "***"})
    );
    table["cooldown_seconds"] = 9.into();
    expect(&served, "PUT /alerts/a?save=false", &table, 200);
    expect(&served, "PUT /alerts/a", &table, 200);
    let saved = format!("{STEADY}{alert}hours = '22:00-06:00'\ncooldown_seconds = 9\n");
    assert_eq!(scratch.read("c.toml"), saved);
    for (key, value, words) in [
        ("webhook", json!(format!("http://{}/${{SECRET}}", Port::new().address())), "${"),
        ("attributes", json!({"car": {"plate": {"not_in": "c.toml"}}}), "list file"),
    ] {
        let said = expect(&served, "PUT /alerts/b", json!({"on": "gate", key: value}), 400);
        assert!(said.contains(words), "{said}");
    }
}

/// Threads and descriptors.
fn usage(served: &Served) -> [usize; 2] {
    let process = format!("/proc/{}", served.run.id());
    let count = |folder| fs::read_dir(format!("{process}/{folder}")).unwrap().count();
    [count("task"), count("fd")]
}

#[test]
fn a_camera_comes_and_goes_and_leaves_nothing_behind() {
    let (scratch, port) = (walk(), Port::new());
    let _camera = Camera::start(&port, Stream { login: Some(("me", "s3cret")), ..PLAIN });
    let served = controlled(&scratch, STEADY, "--jsonl r.jsonl --summary s.json");
    let guest = json!({"uri": port.url(), "username": "me", "password": "s3cret"});
    let visit = |waits: bool| {
        expect(&served, "PUT /sources/guest", &guest, 201);
        expect(&served, "PUT /lines/own?source=guest", LINE, 201);
        waits.then(|| wait_for_source(&served, "guest", is_running));
        expect(&served, "DELETE /sources/guest", "", 200);
    };
    let settle = |waits: bool| {
        visit(waits);
        wait_for_source(&served, "guest", Value::is_null);
    };
    settle(true);
    let [threads, descriptors] = usage(&served);
    (0..30).for_each(|_| visit(false));
    settle(true);
    wait_for("threads and descriptors to go", || {
        let [now_threads, now_descriptors] = usage(&served);
        (now_threads <= threads + 2 && now_descriptors <= descriptors + 2).then_some(())
    });
    assert_eq!(scratch.read("c.toml"), STEADY);
    served.stop();
    assert_lost_nothing(&scratch);
}
