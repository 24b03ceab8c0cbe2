//! A run that nobody watches: clock steps, a store in trouble, and receivers that are away.

mod clock;
mod receivers;
mod store;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;

use crate::live_page::Served;
use crate::mqtt::{Broker, events_in_results};
use crate::outputs::{RULES, RUN, walk};
use crate::support::{Scratch, free_port, onnx, wait_for};

const CAMERA: &str = "walk.mp4 --realtime --loop";

/// Writes `c.toml` with a store, the rules, and an alert at each crossing that has more `keys`.
fn configure(scratch: &Scratch, keys: &str) {
    let alert = "[[alert]]\nname = 'crossed'\non = 'gate'";
    scratch.write("c.toml", format!("store = 's.db'\n{RULES}{alert}\n{keys}"));
}

fn start(scratch: &Scratch, args: &str) -> Served {
    Served::start(scratch, &format!("-c c.toml --jsonl r.jsonl {args}"), &[])
}

/// The first column of what `sql` gives; nothing while there is no such store.
fn column<T: FromSql>(scratch: &Scratch, store: &str, sql: &str) -> Vec<T> {
    let read = || {
        let store =
            Connection::open_with_flags(scratch.path(store), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        store.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()
    };
    read().unwrap_or_default()
}

fn stored_ids(scratch: &Scratch, store: &str) -> BTreeSet<String> {
    let ids = column(scratch, store, "SELECT id FROM events WHERE id NOT LIKE '%-cut'");
    ids.into_iter().collect()
}

fn ids<'a>(events: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    events.into_iter().map(|event| event["id"].as_str().unwrap().to_owned()).collect()
}

fn alerts(scratch: &Scratch) -> Vec<Value> {
    Vec::from_iter(events_in_results(scratch).into_iter().filter(|event| event["type"] == "alert"))
}

/// Waits until the results have `count` more alerts than now.
fn wait_for_alerts(scratch: &Scratch, count: usize) {
    let wanted = alerts(scratch).len() + count;
    wait_for("alerts", || (alerts(scratch).len() >= wanted).then_some(()));
}

/// A webhook on loopback.
#[derive(Clone)]
struct Hook {
    /// The line of an alert that names it.
    key: String,
    /// Its answer from the status on, and the posts that it has had, each with that status.
    state: Arc<Mutex<(&'static str, Vec<Post>)>>,
}

type Post = (Instant, u16, Value);

const OK: &str = "200 OK\r\n\r\n";
const AWAY: &str = "502 Bad Gateway\r\n\r\n";

impl Hook {
    fn start(answer: &'static str) -> Self {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let key = format!("webhook = 'http://{}/s3cret'\n", server.local_addr().unwrap());
        let hook = Self { key, state: Arc::new(Mutex::new((answer, Vec::new()))) };
        let serving = hook.clone();
        std::thread::spawn(move || {
            server.incoming().flatten().for_each(|it| _ = serving.serve(it))
        });
        hook
    }

    fn serve(&self, client: TcpStream) -> Option<()> {
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while !head.ends_with("\r\n\r\n") {
            client.read_line(&mut head).ok().filter(|&length| length > 0)?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
        let body = serde_json::from_reader(client.by_ref().take(length.parse().ok()?)).ok()?;
        let (answer, posts) = &mut *self.state.lock().unwrap();
        posts.push((Instant::now(), answer[..3].parse().unwrap(), body));
        write!(client.get_mut(), "HTTP/1.0 {answer}").ok()
    }

    fn answer(&self, answer: &'static str) {
        self.state.lock().unwrap().0 = answer;
    }

    fn posts(&self) -> Vec<Post> {
        self.state.lock().unwrap().1.clone()
    }

    fn taken(&self) -> Vec<Value> {
        self.posts().into_iter().filter(|post| post.1 == 200).map(|post| post.2).collect()
    }
}

#[test]
fn occupancy_follows_inside_wherever_it_is_published() {
    let scratch = Scratch::new();
    scratch.write("spotter.onnx", onnx::spotter());
    // Someone stands in the lobby for two seconds, and is then gone.
    scratch.sh("ffmpeg -v error -f lavfi -i color=0x303030:s=160x96:r=15:d=5 \
         -vf \"drawbox=8:40:40:40:white:fill:enable='lt(t,2)'\" -pix_fmt yuv420p walk.mp4");
    let broker = Broker::new(&scratch, "allow_anonymous true");
    let _mosquitto = broker.start();
    configure(&scratch, &format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'", broker.port));
    let served = start(&scratch, CAMERA);
    let retained = || {
        let totals = scratch.sh(&broker.subscriber("-C 1 -W 200 -t '+/+/+/totals'"));
        serde_json::from_slice::<Value>(&totals).unwrap()
    };
    let shown = || served.json("/state")["sources"][0].take();
    for inside in [1, 0] {
        for totals in [&retained as &dyn Fn() -> Value, &shown] {
            wait_for("occupancy", || {
                (totals()["counts"]["lobby"]["occupancy"] == inside).then_some(())
            });
        }
        served.wait_for_metric("zone_occupancy", |value| value == f64::from(inside));
    }
}

#[test]
fn the_metrics_name_the_back_end() {
    let scratch = walk();
    let metrics = Served::start(&scratch, CAMERA, &[]).get("/metrics").text();
    assert!(metrics.contains("framepipe_backend_info{backend=\"cpu\"} 1"), "{metrics}");
}

#[test]
fn a_run_fails_if_no_camera_gave_a_frame() {
    let scratch = walk();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for port in [free_port(), silent.local_addr().unwrap().port()] {
        for file in ["", "walk.mp4"] {
            let camera = format!("rtsp://127.0.0.1:{port}/door");
            let args = format!("{RUN} {camera} {file} --duration 1 --summary -");
            let [summary] = scratch
                .run(&args)
                .ends(1, &["no camera gave a frame"])
                .results()
                .try_into()
                .unwrap();
            assert_eq!(summary["complete"], false);
            assert!(summary["sources"][0]["error"].is_string(), "{summary}");
        }
    }
}
