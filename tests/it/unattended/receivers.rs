//! Webhooks and brokers that are away, busy or replaced.

use std::time::Duration;

use super::{
    AWAY, CAMERA, Hook, OK, alerts, column, configure, ids, start, stored_ids, wait_for_alerts,
};
use crate::mqtt::Broker;
use crate::outputs::{RULES, RUN, walk};
use crate::support::{json_lines, wait_for};

#[test]
fn what_is_unsent_outlasts_a_kill_and_nothing_else_is_sent() {
    let (scratch, hook) = (walk(), Hook::start(AWAY));
    let broker = Broker::new(&scratch, "allow_anonymous true");
    configure(&scratch, "");
    scratch.run(&format!("{RUN} -c c.toml walk.mp4 --start-time 2026-03-02")).success();
    let history = stored_ids(&scratch, "s.db");

    let mqtt = format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\nmax_queued_events = 2", broker.port);
    configure(&scratch, &format!("{}{mqtt}", hook.key));
    let served = start(&scratch, CAMERA);
    wait_for("rows", || (stored_ids(&scratch, "s.db").len() > history.len() + 6).then_some(()));
    drop(served);

    hook.answer(OK);
    let _mosquitto = broker.start();
    scratch.sh(&broker.subscriber("-c -i keeper -E -t '+/+/+/events'"));
    for _ in 0..2 {
        scratch.run(&format!("{RUN} -c c.toml walk.mp4 --realtime")).success();
        assert_eq!(column::<i64>(&scratch, "s.db", "SELECT count(*) FROM unsent"), [0]);
    }
    let owed = &stored_ids(&scratch, "s.db") - &history;
    let script = format!("exec {}", broker.subscriber("-c -i keeper -t none"));
    let subscriber = scratch.start(scratch.program("sh").args(["-c", &script]));
    let heard = wait_for("the events", || {
        Some(json_lines(&subscriber.stdout())).filter(|heard| ids(heard).is_superset(&owed))
    });
    let alerts = Vec::from_iter(heard.iter().filter(|event| event["type"] == "alert"));
    assert!(ids(&hook.taken()).is_superset(&(&ids(alerts) & &owed)));
    for sent in [heard, hook.taken()] {
        assert!(ids(&sent).is_disjoint(&history) && ids(&sent).len() == sent.len(), "{sent:?}");
    }
}

#[test]
fn a_reload_gives_the_waiting_alerts_to_the_new_address() {
    let (scratch, old, new) = (walk(), Hook::start(AWAY), Hook::start(OK));
    configure(&scratch, &old.key);
    let served = start(&scratch, CAMERA);
    wait_for_alerts(&scratch, 2);
    configure(&scratch, &new.key);
    served.run.signal("HUP");
    wait_for("a post", || new.taken().pop());
    wait_for_alerts(&scratch, 1);
    old.answer(OK);
    served.stop();
    let in_order =
        |alerts: Vec<serde_json::Value>| Vec::from_iter(alerts.iter().map(|it| it["id"].clone()));
    assert_eq!(in_order(new.taken()), in_order(alerts(&scratch)));
    assert!(old.taken().is_empty());
}

#[test]
fn a_program_may_bring_the_first_webhook_while_the_run_goes_on() {
    let (scratch, hook) = (walk(), Hook::start(OK));
    let config = |keys: &str| {
        let [model, source] = ["spotter.onnx", "walk.mp4"].map(|name| scratch.path(name));
        let rules = format!("{RULES}[[alert]]\nname = 'crossed'\non = 'gate'\n{keys}");
        let inputs = format!("[[model]]\npath = {model:?}\n[[source]]\nuri = {source:?}");
        let text = format!("backend = 'cpu'\nrealtime = true\nloop = true\n{inputs}{rules}");
        toml::from_str::<framepipe::Config>(&text).unwrap()
    };
    let pipeline = framepipe::Pipeline::new(config("")).unwrap();
    let (control, mut results) = (pipeline.control(), pipeline.results());
    results.next().unwrap().unwrap();
    control.apply(config(&hook.key)).unwrap();
    let post = wait_for("a post", || results.next().and_then(|_| hook.taken().pop()));
    assert_eq!(post["name"], "crossed");
}

#[test]
fn a_busy_server_is_left_alone_for_as_long_as_it_asks_at_the_end_too() {
    let (scratch, hook) = (walk(), Hook::start("429 Busy\r\nretry-after: 6\r\n\r\n"));
    configure(&scratch, &hook.key);
    let served = start(&scratch, "walk.mp4");
    wait_for("a post", || hook.posts().pop());
    hook.answer(OK);
    served.run.wait().success();
    let posts = hook.posts();
    assert!(posts[1].0 - posts[0].0 >= Duration::from_secs(6));
    assert_eq!(ids(&hook.taken()), ids(&alerts(&scratch)));
}

#[test]
fn a_refusal_is_shown_without_the_address() {
    let (scratch, hook) =
        (walk(), Hook::start("404 No\r\n\r\nCannot POST /s3cret:\n\x1bno_service"));
    configure(&scratch, &hook.key);
    let words = ["status 404; it is given up", "Cannot POST /***:  no_service", "2 of 2 alerts"];
    scratch.run(&format!("{RUN} -c c.toml walk.mp4")).ends(0, &words);
    assert_eq!(hook.posts().len(), 2);
}

#[test]
fn snapshots_shrink_to_what_the_broker_takes() {
    for (limit, may_break) in [(131_072, false), (40_000, true)] {
        let scratch = walk();
        scratch.sh(
            "ffmpeg -v error -i walk.mp4 -vf 'lutyuv=y=2*val-110,scale=800:480,noise=c0s=80' -preset ultrafast big.mp4",
        );
        let broker =
            Broker::new(&scratch, &format!("allow_anonymous true\nmax_packet_size {limit}"));
        let _mosquitto = broker.start();
        let mqtt =
            format!("[mqtt]\nurl = 'mqtt://127.0.0.1:{}'\nhome_assistant = true", broker.port);
        configure(&scratch, &format!("snapshot = true\n{mqtt}"));
        let served = start(&scratch, "big.mp4 --realtime --loop --evidence e");
        let jpeg = scratch.sh(&broker.subscriber("-C 1 -W 200 -N -t '+/+/+/snapshot'"));
        let breaks = served.stop().stderr.matches("may refuse a snapshot").count();
        assert!(breaks <= 2 && (breaks > 0) == may_break, "{breaks}");
        let picture = image::load_from_memory(&jpeg).unwrap();
        assert!((picture.width() * 3).abs_diff(picture.height() * 5) < 6);
        let kept = scratch.path(alerts(&scratch)[0]["snapshot"].as_str().unwrap());
        assert!(kept.metadata().unwrap().len() > 131_072);
    }
}
