//! Publishing to a real Mosquitto, which each test starts on loopback.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::live_page::{Served, unread_pipe};
use crate::outputs::{RULES, RUN, walk};
use crate::support::{Running, Scratch, json_lines, wait_for};

const PASSWORD: &str = "p@s:s/#%!";

/// Mosquitto's settings in a scratch folder. It keeps its sessions over a restart.
pub struct Broker<'a> {
    scratch: &'a Scratch,
    /// Open to all, for the test's own subscriber.
    pub port: u16,
    /// Has the settings under test.
    guarded_port: u16,
}

impl<'a> Broker<'a> {
    pub fn new(scratch: &'a Scratch, guard: &str) -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, guarded_port] = free.map(|socket| socket.local_addr().unwrap().port());
        // As root it would otherwise turn into a user who cannot read this folder.
        let settings = format!(
            "user root\nper_listener_settings true\npersistence true\nmax_queued_messages 0\n\
             listener {port} 127.0.0.1\nallow_anonymous true\n\
             listener {guarded_port} 127.0.0.1\n{guard}\n"
        );
        scratch.write("mosquitto.conf", settings);
        Self { scratch, port, guarded_port }
    }

    pub fn start(&self) -> Running {
        let mut command = self.scratch.program("sh");
        command.args(["-c", "PATH=$PATH:/usr/sbin exec mosquitto -c mosquitto.conf"]);
        let broker = self.scratch.start(&mut command);
        wait_for("the broker", || TcpStream::connect(("127.0.0.1", self.guarded_port)).ok());
        broker
    }

    pub fn subscriber(&self, options: &str) -> String {
        format!("mosquitto_sub -h 127.0.0.1 -p {} -q 1 {options}", self.port)
    }

    /// From now on the broker keeps every event for [`Self::kept_events`].
    fn keep_events(&self, topic: &str) {
        self.scratch.sh(&self.subscriber(&format!("-c -i keeper -E -t '{topic}'")));
    }

    /// At least `count` events, each once, in the order of their numbers and with their topics.
    fn kept_events(&self, count: usize) -> Vec<(String, Value)> {
        let script = format!("exec {}", self.subscriber("-c -i keeper -t none -F '%t %p'"));
        let subscriber = self.scratch.start(self.scratch.program("sh").args(["-c", &script]));
        wait_for("the events", || {
            let mut events = BTreeMap::new();
            for line in subscriber.stdout().split_inclusive('\n').filter(|l| l.ends_with('\n')) {
                let (topic, event) = line.split_once(' ').unwrap();
                let event: Value = serde_json::from_str(event).unwrap();
                let number = event["id"].as_str().unwrap().split_once('-').unwrap().1;
                events.insert(number.parse::<u64>().unwrap(), (topic.to_owned(), event));
            }
            (events.len() >= count).then(|| events.into_values().collect())
        })
    }

    fn retained(&self, topic: &str) -> String {
        let message = self.scratch.sh(&self.subscriber(&format!("-C 1 -W 120 -N -t '{topic}'")));
        String::from_utf8(message).unwrap()
    }

    /// Writes `c.toml` with `lines` lines across the square's path, for a node that reaches the
    /// broker through a link of about two messages a `pause`.
    fn configure_slow(&self, pause: Duration, lines: usize, keys: &str) {
        let (link, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.guarded_port);
        let url = format!("mqtt://{}", link.local_addr().unwrap());
        thread::spawn(move || {
            for mut client in link.incoming().flatten() {
                let Ok(mut broker) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let [mut from, mut to] = [&broker, &client].map(|end| end.try_clone().unwrap());
                thread::spawn(move || std::io::copy(&mut from, &mut to));
                let mut bytes = [0; 512];
                while let Ok(count @ 1..) = client.read(&mut bytes)
                    && broker.write_all(&bytes[..count]).is_ok()
                {
                    thread::sleep(pause);
                }
                let _ = broker.shutdown(Shutdown::Both);
            }
        });
        let line = |n| format!("[[line]]\nname = 'l{n}'\nfrom = [0.5, 0]\nto = [0.5, 1]\n");
        let lines: String = (0..lines).map(line).collect();
        self.scratch
            .write("c.toml", format!("{lines}[mqtt]\nurl = '{url}'\nnode = 'shop'\n{keys}"));
    }

    /// Writes `c.toml`, for a node `shop` with the rules and more `keys`.
    fn configure(&self, scheme: &str, keys: &str) {
        let url = format!("{scheme}://127.0.0.1:{}", self.guarded_port);
        self.scratch
            .write("c.toml", format!("{RULES}[mqtt]\nurl = '{url}'\nnode = 'shop'\n{keys}"));
    }
}

/// The events in `r.jsonl`, each with its frame.
pub fn events_in_results(scratch: &Scratch) -> Vec<Value> {
    let mut all = Vec::new();
    for result in json_lines(&scratch.read("r.jsonl")) {
        for mut event in result["events"].as_array().unwrap().iter().cloned() {
            event["frame"] = result["frame"].clone();
            all.push(event);
        }
    }
    all
}

#[track_caller]
fn assert_same(published: &[(String, Value)], written: &[Value]) {
    assert_eq!(published.len(), written.len());
    for ((_, published), written) in published.iter().zip(written) {
        for (key, value) in written.as_object().unwrap() {
            assert_eq!(&published[key], value, "{published}");
        }
    }
}

fn camera(scratch: &Scratch) -> Served {
    Served::start(scratch, "-c c.toml walk.mp4 --realtime --loop --jsonl r.jsonl", &[])
}

#[test]
fn events_totals_and_status_reach_their_topics() {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    broker.configure("mqtt", "events_topic = 'site/{node}/{source}/{name}'");
    let _mosquitto = broker.start();
    broker.keep_events("site/#");
    scratch.sh("mv walk.mp4 'a+#.mp4'");
    scratch.run(&format!("{RUN} -c c.toml a+#.mp4 --jsonl r.jsonl --summary s.json")).success();

    let written = events_in_results(&scratch);
    let published = broker.kept_events(written.len());
    assert_same(&published, &written);
    let (topic, crossing) = published.iter().rfind(|(_, event)| event["type"] == "cross").unwrap();
    assert_eq!(topic, "site/shop/a%2B%23/gate");
    assert_eq!(crossing["total"], serde_json::json!({"in": 1, "out": 1}));
    let totals: Value = serde_json::from_str(&broker.retained("framepipe/shop/+/totals")).unwrap();
    assert_eq!(totals["counts"], scratch.json("s.json")["sources"][0]["counts"]);
    assert_eq!(broker.retained("framepipe/shop/status"), "offline");
}

#[test]
fn no_event_is_lost_to_a_late_start_a_freeze_or_a_restart() {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    broker.configure("mqtt", "");
    let stop = |mosquitto: Running| {
        mosquitto.signal("TERM");
        mosquitto.signal("CONT");
        mosquitto.wait();
    };
    let mosquitto = broker.start();
    broker.keep_events("framepipe/shop/walk/events");
    stop(mosquitto);

    let served = camera(&scratch);
    let backlog = || served.wait_for_metric("mqtt_events_queued", |queued| queued >= 2.0);
    let catch_up = || served.wait_for_metric("mqtt_events_queued", |queued| queued == 0.0);
    backlog();
    let mosquitto = broker.start();
    catch_up();
    // These events enter a socket that nobody reads.
    mosquitto.signal("STOP");
    backlog();
    stop(mosquitto);
    served.wait_for_metric("mqtt_connected", |connected| connected == 0.0);
    let _mosquitto = broker.start();
    catch_up();
    assert_eq!(broker.retained("framepipe/shop/status"), "online");
    assert!(!served.stop().stderr.contains("did not reach"));

    let written = events_in_results(&scratch);
    assert_same(&broker.kept_events(written.len()), &written);
}

#[test]
fn without_a_broker_the_run_goes_on_and_counts_the_loss() {
    let scratch = walk();
    Broker::new(&scratch, "").configure("mqtt", "max_queued_events = 1");
    let served = camera(&scratch);
    served.wait_for_metric("mqtt_events_lost_total", |lost| lost >= 2.0);
    served.wait_for_metric("mqtt_events_queued", |queued| queued == 1.0);
    let outcome = served.stop();
    let events = events_in_results(&scratch).len();
    outcome.ends(0, &[&format!("{events} of {events} events did not reach the broker")]);
}

#[test]
fn the_last_will_tells_of_a_kill() {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    broker.configure("mqtt", "");
    let _mosquitto = broker.start();
    let served = camera(&scratch);
    assert_eq!(broker.retained("framepipe/shop/status"), "online");
    drop(served);
    wait_for("the will", || (broker.retained("framepipe/shop/status") == "offline").then_some(()));
}

#[test]
fn a_password_signs_in_from_the_url_or_the_environment_and_is_never_shown() {
    let scratch = walk();
    scratch.sh(&format!("mosquitto_passwd -b -c passwords door '{PASSWORD}'"));
    let broker = Broker::new(&scratch, "password_file passwords");
    broker.configure("mqtt", "username = 'door'");
    let _mosquitto = broker.start();
    let url = |rest: &str| format!("--mqtt mqtt://door:{PASSWORD}{rest}{}", broker.guarded_port);
    for (flag, variable, code, words) in [
        (url("@127.0.0.1:"), "", 0, "mqtt: connected"),
        (String::new(), PASSWORD, 0, "mqtt: connected"),
        (url("x@127.0.0.1:"), "", 0, "refused the username or password"),
        (url("@127.0.0.1:x"), "", 2, "the URL must be"),
    ] {
        let mut command = scratch.command(&format!("{RUN} -c c.toml walk.mp4 {flag}"));
        let run = scratch.start(command.env("FRAMEPIPE_MQTT_PASSWORD", variable));
        let stderr = run.wait().ends(code, &[words]).stderr;
        assert!(!stderr.contains("p@s") && !stderr.contains("#%!"), "{stderr}");
    }
    broker.configure("mqtt", "password = 987654");
    let outcome = scratch.run(&format!("{RUN} -c c.toml walk.mp4")).ends(2, &["line", "quoted"]);
    assert!(!outcome.stderr.contains("987654"));
}

#[test]
fn tls_checks_the_broker_and_shows_a_client_certificate() {
    let scratch = walk();
    scratch.sh("for name in broker client; do
         openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
             -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.pem; done");
    let guard = "certfile broker.pem\nkeyfile broker.key\ncafile client.pem\n\
                 require_certificate true\nallow_anonymous true";
    let broker = Broker::new(&scratch, guard);
    let _mosquitto = broker.start();
    broker.keep_events("framepipe/+/+/events");
    let run = |scheme, keys: &str| {
        broker.configure(scheme, keys);
        scratch.run(&format!("{RUN} -c c.toml walk.mp4 --jsonl r.jsonl"))
    };
    let identity = "cert_file = 'client.pem'\nkey_file = 'client.key'\n";
    run("mqtts", identity).ends(0, &["certificate", "did not reach"]);
    run("mqtts", "ca_file = 'broker.key'").ends(2, &["broker.key is not a PEM certificate"]);
    run("mqtt", "ca_file = 'broker.pem'").ends(2, &["mqtts://"]);
    run("mqtts", &format!("{identity}ca_file = 'broker.pem'")).ends(0, &["mqtt: connected"]);
    let written = events_in_results(&scratch);
    assert!(!written.is_empty());
    assert_same(&broker.kept_events(written.len()), &written);
}

/// Runs `sources` to their end over a slow link, and expects every event at the broker.
fn every_event_arrives(sources: &str, lines: usize, keys: &str, code: i32) {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    broker.configure_slow(Duration::from_millis(20), lines, keys);
    let _mosquitto = broker.start();
    broker.keep_events("framepipe/+/+/events");
    let outcome =
        scratch.run(&format!("{RUN} -c c.toml {sources} --jsonl r.jsonl")).ends(code, &[]);
    assert!(!outcome.stderr.contains("did not reach"), "{}", outcome.stderr);
    let written = events_in_results(&scratch);
    assert!(written.len() >= 2 * lines);
    assert_same(&broker.kept_events(written.len()), &written);
}

#[test]
fn a_file_waits_for_a_slow_broker() {
    every_event_arrives("walk.mp4", 100, "max_queued_events = 10", 0);
}

#[test]
fn the_end_of_a_file_waits_for_a_slow_broker_however_long_it_takes() {
    every_event_arrives("walk.mp4", 400, "", 0);
}

#[test]
fn a_file_beside_a_camera_loses_no_event_either() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let sources = format!("walk.mp4 rtsp://{}/door --duration 8", silent.local_addr().unwrap());
    every_event_arrives(&sources, 100, "max_queued_events = 10", 1);
}

#[test]
fn a_camera_never_waits_for_a_slow_broker_and_an_interrupt_frees_a_file() {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    let _mosquitto = broker.start();
    // What is queued in the pipeline alone would take this link longer than the tests ever wait.
    let configure = || broker.configure_slow(Duration::from_secs(1), 500, "max_queued_events = 10");
    configure();
    let served = camera(&scratch);
    served.wait_for_metric("mqtt_events_lost_total", |lost| lost > 0.0);
    assert!(served.wait_for_metric("mqtt_events_queued", |_| true) <= 10.0);
    drop(served);

    configure();
    let served = Served::start(&scratch, "-c c.toml walk.mp4 --loop", &[]);
    served.wait_for_metric("frames_processed_total", |frames| frames >= 60.0);
    served.stop().ends(0, &["did not reach the broker"]);
}

#[test]
fn a_frozen_broker_does_not_hang_a_file() {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    broker.configure("mqtt", "max_queued_events = 1");
    let mosquitto = broker.start();
    let served = Served::start(&scratch, "-c c.toml walk.mp4 --loop", &[]);
    served.wait_for_metric("mqtt_events_sent_total", |sent| sent > 0.0);
    mosquitto.signal("STOP");
    served.wait_for_metric("mqtt_events_lost_total", |lost| lost > 0.0);
    assert_eq!(served.json("/state")["mqtt"]["connected"], false);
    served.stop().ends(0, &["did not reach the broker"]);
}

#[test]
fn an_event_has_one_id_in_the_results_on_the_page_and_at_the_broker() {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    broker.configure("mqtt", "");
    let _mosquitto = broker.start();
    broker.keep_events("framepipe/+/+/events");
    let served = camera(&scratch);
    let newest = wait_for("an event", || served.json("/state")["events"].get(0).cloned());
    served.stop();
    let written = events_in_results(&scratch);
    assert_same(&broker.kept_events(written.len()), &written);
    let same = written.iter().find(|event| event["id"].is_string() && event["id"] == newest["id"]);
    assert_same(&[(String::new(), newest.clone())], &[same.unwrap().clone()]);
}

#[test]
fn retained_totals_tell_of_a_blocked_output() {
    let scratch = walk();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    broker.configure("mqtt", "");
    let _mosquitto = broker.start();
    let _unread = unread_pipe(&scratch, "pipe");
    let _served = Served::start(&scratch, "-c c.toml walk.mp4 --loop --jsonl pipe", &[]);
    let stalled = || broker.retained("framepipe/shop/walk/totals").contains(r#""state":"stalled""#);
    wait_for("stalled totals", || stalled().then_some(()));
}

/// The next packet's type and body.
fn packet(client: &mut TcpStream) -> Option<(u8, Vec<u8>)> {
    let mut one = [0];
    let mut byte = || client.read_exact(&mut one).ok().map(|()| one[0]);
    let (kind, mut length) = (byte()? >> 4, 0);
    for shift in [0, 7, 14, 21] {
        let digit = byte()?;
        length |= usize::from(digit & 127) << shift;
        if digit < 128 {
            break;
        }
    }
    let mut body = vec![0; length];
    client.read_exact(&mut body).ok().map(|()| (kind, body))
}

#[test]
fn an_event_that_was_not_confirmed_is_sent_again_although_a_later_one_was() {
    const CONNECT: u8 = 1;
    const PUBLISH: u8 = 3;
    let (scratch, broker) = (walk(), TcpListener::bind("127.0.0.1:0").unwrap());
    scratch.write("c.toml", format!("mqtt = 'mqtt://{}'\n{RULES}", broker.local_addr().unwrap()));
    let args = format!("{RUN} -c c.toml walk.mp4 --realtime --loop --jsonl r.jsonl");
    let _run = scratch.start(&mut scratch.command(&args));
    // Events that have waited go out together.
    wait_for("events", || (events_in_results(&scratch).len() > 3).then_some(()));
    broker.set_nonblocking(true).unwrap();
    // Confirms every message of a connection but its first event, and hangs up at its third.
    let first_event = || {
        let (mut client, mut events) = (broker.accept().ok()?.0, vec![]);
        while events.len() < 3 {
            match packet(&mut client)? {
                (CONNECT, _) => client.write_all(&[0x20, 2, 0, 0]).ok()?,
                (PUBLISH, body) => {
                    let (topic, rest) = body[2..].split_at(body[1].into());
                    let is_event = topic.ends_with(b"/events");
                    events
                        .extend(is_event.then(|| String::from_utf8_lossy(&rest[2..]).into_owned()));
                    if !is_event || events.len() > 1 {
                        client.write_all(&[0x40, 2, rest[0], rest[1]]).ok()?;
                    }
                }
                _ => {}
            }
        }
        thread::sleep(Duration::from_millis(200));
        Some(events.remove(0))
    };
    assert_eq!(wait_for("a connection", first_event), wait_for("another", first_event));
}
