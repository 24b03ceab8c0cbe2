//! What the broker retains for Home Assistant. `scripts/check_home_assistant.py` tries the real one.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{LINGERING, alerts, text, visit};
use crate::mqtt::Broker;
use crate::outputs::RUN;
use crate::support::wait_for;

#[test]
fn entities_follow_the_config_and_the_last_snapshot_is_retained() {
    let scratch = visit();
    let broker = Broker::new(&scratch, "allow_anonymous true");
    let _mosquitto = broker.start();
    let configure = |rules: &str| {
        let mqtt = format!(
            "url = 'mqtt://127.0.0.1:{}'\nnode = 'shop'\nhome_assistant = true",
            broker.port
        );
        scratch.write(
            "c.toml",
            format!("evidence = 'e'\nsource = 'visit.mp4'\n{rules}\n[mqtt]\n{mqtt}"),
        );
    };
    let await_entities = |count: usize| {
        wait_for("the entities", || {
            let retained =
                scratch.sh(&format!("{} || true", broker.subscriber("-W 1 -t 'homeassistant/#'")));
            let entities =
                serde_json::Deserializer::from_slice(&retained).into_iter::<Value>().flatten();
            let entities =
                BTreeMap::from_iter(entities.map(|it| (text(&it["name"]).to_owned(), it)));
            (entities.len() == count).then_some(entities)
        })
    };
    configure(&format!("{LINGERING}snapshot = true"));
    let run = scratch
        .start(&mut scratch.command(&format!("{RUN} -c c.toml --realtime --loop --jsonl r.jsonl")));
    let entities = await_entities(7);
    assert!(entities.values().all(|entity| entity["device"]["name"] == "visit"));
    assert_eq!(entities["till occupancy"]["state_topic"], "framepipe/shop/visit/totals");
    let topic = text(&entities["Last snapshot"]["image_topic"]);
    let picture = scratch.sh(&broker.subscriber(&format!("-C 1 -W 200 -N -t {topic}")));
    let is_shown = |alert: &Value| {
        std::fs::read(scratch.path(text(&alert["snapshot"]))).is_ok_and(|it| it == picture)
    };
    wait_for("that alert", || alerts(&scratch).into_iter().find(is_shown));

    configure(
        "[[line]]\nname = 'gate'\nfrom = [0.5, 0]\nto = [0.5, 1]\ndirections = ['up', 'down']",
    );
    run.signal("HUP");
    assert_eq!(
        Vec::from_iter(await_entities(4).keys()),
        ["Connection", "gate", "gate down", "gate up"]
    );
}
