//! SIGHUP, and `Control::apply`.

use framepipe::config::{BackendChoice, SourceConfig};
use framepipe::{Config, Message, Pipeline};
use serde_json::Value;

use super::{STEADY, assert_lost_nothing, has_counted, is_running, wait_for_source};
use crate::library::Keeper;
use crate::live_page::Served;
use crate::outputs::{RULES, RUN, walk};
use crate::support::{Scratch, json_lines, wait_for};

const GUEST: &str = "[[source]]\nname = 'guest'\nuri = 'walk.mp4'\n";
const LOBBY: &str = "[[zone]]\nname = 'lobby'\npoints = [[0, 0], [0.4, 0], [0.4, 1], [0, 1]]\n";

/// Writes the config, sends SIGHUP, and returns what the run says of it.
fn reload(scratch: &Scratch, served: &Served, config: &str) -> String {
    let before = served.run.stderr().len();
    scratch.write("c.toml", config);
    served.run.signal("HUP");
    wait_for("the reload", || {
        let said = served.run.stderr().split_off(before);
        let mut lines = said.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines
            .find(|it| it.contains("config applied") || it.contains("not reloaded"))
            .map(Into::into)
    })
}

#[test]
fn cameras_and_rules_change_while_another_camera_loses_nothing() {
    let scratch = walk();
    scratch.write("c.toml", STEADY);
    let served =
        Served::start(&scratch, "-c c.toml --jsonl r.jsonl --summary s.json --conf 0.3", &[]);
    wait_for_source(&served, "steady", has_counted("gate"));

    let said = reload(&scratch, &served, &format!("conf = 0.9\n{STEADY}{GUEST}{LOBBY}"));
    assert_eq!(said, "config applied: added guest, changed zones\n");
    wait_for_source(&served, "guest", has_counted("lobby"));
    wait_for_source(&served, "steady", has_counted("lobby"));

    for (config, words) in [
        (format!("{STEADY}[[source]\n"), "c.toml: line 14"),
        (format!("iou = 0.1\nsave = 'o/'\n{STEADY}"), "`iou`, `save` cannot change"),
        (format!("{STEADY}{LOBBY}classes = ['unicorn']"), "no model has a class `unicorn`"),
        (format!("{STEADY}{LOBBY}source = 'guest'"), "there is no source `guest`"),
        (format!("{STEADY}{GUEST}timeout_seconds = 0"), "timeout_seconds"),
        (format!("{STEADY}{GUEST}{GUEST}"), "two sources are named"),
        (String::new(), "it has no [[source]]"),
    ] {
        let said = reload(&scratch, &served, &config);
        assert!(said.starts_with("error: not reloaded") && said.contains(words), "{said}");
    }
    let said = reload(&scratch, &served, &format!("{STEADY}{GUEST}{LOBBY}"));
    assert_eq!(said, "config applied: nothing differs\n");

    let moved = STEADY.replace("0.50, 0]", "0.51, 0]");
    let said = reload(&scratch, &served, &format!("{moved}{GUEST}roi = [0, 0, 0.9, 1]"));
    assert_eq!(said, "config applied: restarted guest, changed lines, changed zones\n");
    wait_for_source(&served, "guest", |guest| guest["id"] == 2 && is_running(guest));
    wait_for_source(&served, "steady", |steady| steady["counts"]["lobby"].is_null());
    assert_eq!(reload(&scratch, &served, &moved), "config applied: removed guest\n");
    wait_for_source(&served, "guest", Value::is_null);
    assert!(!served.get("/metrics").text().contains("guest"));
    served.stop();
    assert_lost_nothing(&scratch);
}

#[test]
fn a_run_without_tracking_takes_its_first_line_and_then_an_ignore_area() {
    let scratch = walk();
    let source = STEADY.split("# Down").next().unwrap();
    scratch.write("c.toml", source);
    let served = Served::start(&scratch, "-c c.toml --jsonl r.jsonl", &[]);
    wait_for_source(&served, "steady", is_running);
    reload(&scratch, &served, STEADY);
    wait_for_source(&served, "steady", has_counted("gate"));
    let everything = "[[source.ignore]]\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]\n";
    let said = reload(&scratch, &served, &STEADY.replace("# Down", &format!("{everything}# Down")));
    assert_eq!(said, "config applied: changed ignore areas\n");
    let is_empty = |result: &Value| result["detections"].as_array().is_none_or(Vec::is_empty);
    wait_for("empty results", || {
        json_lines(&scratch.read("r.jsonl")).iter().rev().take(30).all(is_empty).then_some(())
    });
}

#[test]
fn the_only_camera_can_be_exchanged_and_the_run_still_ends_with_its_files() {
    let scratch = walk();
    scratch.write("c.toml", "source = 'gst:videotestsrc is-live=true'");
    let served = Served::start(&scratch, "-c c.toml --summary s.json", &[]);
    wait_for_source(&served, "cam0", is_running);
    reload(&scratch, &served, "source = 'walk.mp4'");
    served.run.wait().success();
    assert_eq!(scratch.json("s.json")["sources"][1]["processed"], 30);
}

#[test]
fn a_config_from_a_pipe_is_not_read_again() {
    let scratch = walk();
    scratch.sh("mkfifo pipe");
    let args = format!("{RUN} -c pipe --jsonl -");
    // The tests may run under `nohup`.
    let run = scratch.start(&mut scratch.command_under(&["env", "--default-signal=HUP"], &args));
    scratch.write("pipe", STEADY);
    wait_for("a result", || run.stdout().find('\n'));
    run.signal("HUP");
    run.wait().ends(0, &["finishing"]);
}

#[test]
fn a_programs_sinks_hear_of_a_config_before_the_sources_that_it_adds() {
    let scratch = walk();
    scratch.write("c.toml", RULES);
    let mut config = Config::load(&scratch.path("c.toml")).unwrap();
    config.backend = BackendChoice::Cpu;
    let (sender, messages) = std::sync::mpsc::channel();
    let builder = Pipeline::builder().config(config).model(scratch.path("spotter.onnx"));
    let pipeline = builder.sink(Keeper(sender)).build().unwrap();
    let (control, run) = (pipeline.control(), std::thread::spawn(|| pipeline.run()));

    let mut config = control.config();
    config.zones.clear();
    config.sources.push(SourceConfig::new(scratch.path("walk.mp4").to_str().unwrap()));
    let mut refused = config.clone();
    refused.max_det = 1;
    assert!(control.apply(refused).unwrap_err().to_string().contains("`max_det`"));
    control.apply(config).unwrap();
    assert_eq!(control.config().sources[0].name.as_deref(), Some("walk"));
    drop(control);

    let summary = run.join().unwrap().unwrap();
    assert_eq!(Vec::from_iter(summary.sources[0].counts.keys().map(|name| &**name)), ["gate"]);
    let first = Vec::from_iter(messages.iter().take(2));
    assert!(
        matches!(&first[..], [Message::Changed(it), Message::Opened(_)] if it.zones.is_empty())
    );
}
