//! `motion`, through to the counts.

use serde_json::Value;

use super::{number, run};
use crate::support::{Scratch, onnx, with_model};

const RULES: &str = "
    line = [{ name = 'door', from = [0.3, 0], to = [0.3, 1] }]
    zone = [{ name = 'mat', points = [[0.5, 0.3], [0.9, 0.3], [0.9, 1], [0.5, 1]] }]
";

/// A noisy scene at 10 frames/s that grows darker, with a ticking corner and a white box at `x`.
fn scene(seconds: u32, x: &str) -> Scratch {
    let scratch = with_model(onnx::spotter());
    scratch.write("rules.toml", RULES);
    scratch.sh(&format!(
        "ffmpeg -v error -f lavfi -i color=0x404040:s=96x96:r=10:d={seconds} \
         -f lavfi -i color=white:s=12x24 -f lavfi -i color=black:s=4x6 -filter_complex \
         \"[0][1]overlay=x='{x}':y=40:shortest=1[box];[box][2]overlay=x='80+2*mod(floor(t),3)':y=4:shortest=1,\
         eq=brightness=-t/500:eval=frame,noise=alls=12:allf=t\" -c:v libx264 -preset ultrafast scene.mp4"
    ));
    scratch
}

fn events(results: &[Value]) -> Vec<(&str, u64)> {
    let events = results.iter().flat_map(|result| result["events"].as_array().unwrap());
    events.map(|event| (event["type"].as_str().unwrap(), number(event, "track"))).collect()
}

#[test]
fn a_scene_that_is_nine_tenths_empty_is_mostly_skipped_and_counts_the_same() {
    // The box is in sight for 3 s on its way right, and 3 s on its way back.
    let scratch = scene(60, "if(lt(t,30),(t-11)*36-12,96-(t-41)*36)");
    let flags = "scene.mp4 -m model.onnx -c rules.toml";
    let (full, expected) = run(&scratch, flags);
    assert_eq!([&expected["counts"]["door"]["in"], &expected["counts"]["door"]["out"]], [1, 1]);
    let (results, source) = run(&scratch, &format!("{flags} --motion"));
    assert_eq!((events(&results), &source["counts"]), (events(&full), &expected["counts"]));
    assert!(number(&source, "skipped") >= 480, "{source}");
    let (split, source) = run(&scratch, &format!("{flags} --motion --split 2"));
    assert_eq!(
        (super::frames(&split), &source["counts"]),
        (super::frames(&results), &expected["counts"])
    );
}

#[test]
fn someone_who_stands_still_keeps_their_id_and_stays_in_the_zone() {
    let scratch = scene(20, "if(lt(t,14),min(60,t*36-12),60+(t-14)*36)");
    let (results, source) = run(&scratch, "scene.mp4 -m model.onnx -c rules.toml --motion");
    let id = events(&results)[0].1;
    assert_eq!(events(&results), [("cross", id), ("enter", id), ("exit", id)]);
    let is_exit = |result: &&Value| result["events"][0]["type"] == "exit";
    assert!(number(results.iter().find(is_exit).unwrap(), "frame") > 140);
    assert!(number(&source, "skipped") > 120, "{source}");
}
