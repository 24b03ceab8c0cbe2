//! Words as an attribute.

use serde_json::{Value, json};

use super::{AT_EIGHT, scratch, walks};
use crate::support::{json_lines, wait_for};

const RUN: &str = "run -c c.toml --backend cpu";

fn config(prompts: &str, counted: &str) -> String {
    format!(
        "source = 'door.mp4'
         [[model]]
         name = 'people'
         path = 'model.onnx'
         family = 'yolov8'
         [[model]]
         name = 'clothes'
         path = 'tiny'
         on = 'people'
         prompts = {{ {prompts} }}
         [[line]]
         name = 'door'
         from = [0.3, 1]
         to = [0.3, 0]
         attributes = {{ clothes = ['{counted}'] }}"
    )
}

fn answers(results: &[Value]) -> Vec<&str> {
    let each = results.iter().map(|it| &it["detections"][0]["attributes"]["clothes"]["label"]);
    let mut answers = Vec::from_iter(each.filter_map(Value::as_str));
    answers.dedup();
    answers
}

#[test]
fn prompts_give_an_attribute_that_rules_use() {
    let scratch = scratch();
    walks(&scratch, "door.mp4", &["red", "blue"]);
    scratch.write("c.toml", config("vest = 'red', plain = 'blue'", "plain"));
    let results = scratch.run(&format!("{RUN} --jsonl - {AT_EIGHT}")).success().results();
    assert_eq!(answers(&results), ["vest", "plain"]);
    let events = results.iter().flat_map(|it| it["events"].as_array().into_iter().flatten());
    let counted = Value::from_iter(events.map(|it| it["attributes"]["clothes"]["label"].clone()));
    assert_eq!(counted, json!(["plain"]));

    for (text, words) in [
        (config("vest = 'red', plain = 'blue'", "vests"), "never `vests`: its prompts are plain"),
        (config("vest = 'red'", "vest"), "add one for everything else"),
        (config("vest = 'red', plain = ' '", "vest"), "needs a name and some words"),
        (config("a = 'red', b = 'blue'", "a").replace("'tiny'", "'model.onnx'"), "siglip2"),
    ] {
        scratch.write("c.toml", text);
        scratch.run(RUN).ends(2, &[words]);
    }
}

#[test]
fn a_reload_changes_the_answer_for_someone_who_is_in_view() {
    let scratch = scratch();
    let picture = "color=black:s=96x96:r=10,drawbox=20:20:30:50:c=red:t=fill";
    scratch.sh(&format!("ffmpeg -v error -f lavfi -i {picture} -t 2 -pix_fmt yuv420p door.mp4"));
    scratch.write("c.toml", config("vest = 'red', plain = 'blue'", "vest"));
    let run = scratch.start(&mut scratch.command(&format!("{RUN} --realtime --loop --jsonl -")));
    let says = |label| answers(&json_lines(&run.stdout())).contains(&label).then_some(());
    wait_for("the first answer", || says("vest"));
    let reload = |prompts, counted, words: &str| {
        scratch.write("c.toml", config(prompts, counted));
        run.signal("HUP");
        wait_for(words, || run.stderr().contains(words).then_some(()));
    };
    reload("staff = 'red', guest = 'green'", "vest", "never `vest`");
    reload("staff = 'red', guest = 'green'", "staff", "changed prompts");
    wait_for("the new answer", || says("staff"));
    run.signal("INT");
    let results = run.wait().results();
    assert_eq!(answers(&results), ["vest", "staff"]);
    let mut said = results.iter().map(|it| &it["detections"][0]["attributes"]["clothes"]);
    // The earlier answers have no share in it.
    assert!(said.find(|it| it["label"] == "staff").unwrap()["score"].as_f64() > Some(0.9));
}
