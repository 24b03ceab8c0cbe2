//! Changes while running.

mod http;
mod reload;

use serde_json::Value;

use crate::live_page::Served;
use crate::support::{Scratch, json_lines, wait_for};

/// A file that loops as fast as it is taken, so it drops no frame however busy the machine is.
const STEADY: &str = "# The shop.
loop = true

[[source]]
name = 'steady' # by the door
uri = 'walk.mp4'

# Down the middle.
[[line]]
name = 'gate'
source = 'steady'
from = [0.50, 0]
to = [0.50, 1]
";

/// Waits until the state of the source `name`, or null, is as wanted, and returns it.
fn wait_for_source(served: &Served, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for(name, || {
        let state = served.json("/state");
        let source = state["sources"].as_array().unwrap().iter().find(|it| it["name"] == name);
        Some(source.cloned().unwrap_or_default()).filter(&is_wanted)
    })
}

fn is_running(source: &Value) -> bool {
    source["state"] == "running"
}

fn has_counted(name: &str) -> impl Fn(&Value) -> bool {
    move |source| source["counts"][name]["in"].as_u64() > Some(0)
}

/// Asserts that `steady` gave every frame once, and that `gate` has a total for each of its events.
fn assert_lost_nothing(scratch: &Scratch) {
    let summary = scratch.json("s.json");
    let mut listed =
        summary["sources"].as_array().unwrap().iter().filter(|it| it["name"] == "steady");
    let (steady, None) = (listed.next().unwrap(), listed.next()) else { panic!("{summary}") };
    let mut results = json_lines(&scratch.read("r.jsonl"));
    results.retain(|result| result["source"] == "steady");
    let frames = results.iter().map(|result| result["frame"].as_u64().unwrap());
    assert!(frames.eq(0..steady["processed"].as_u64().unwrap()));
    let events = results.iter().filter_map(|result| result["events"].as_array()).flatten();
    let crossings = events.filter(|event| event["name"] == "gate").count();
    let [inward, outward] =
        ["in", "out"].map(|way| steady["counts"]["gate"][way].as_u64().unwrap());
    assert_eq!(inward + outward, crossings as u64);
    // The square crosses the middle every 15 frames.
    assert!(crossings.abs_diff(results.len() / 15) <= 1, "{crossings} in {}", results.len());
}
