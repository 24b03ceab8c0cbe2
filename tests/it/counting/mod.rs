//! Tracking, lines and zones through the binary, and `replay`.

mod traffic;

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::{Scratch, corpus, json_lines, onnx};

const RULES: &str = "
    [[line]]
    name = 'door'
    from = [0.5, 0]
    to = [0.5, 1]
    [[zone]]
    name = 'mat'
    points = [[0.4, 0.4], [0.6, 0.4], [0.6, 1], [0.4, 1]]
    classes = ['person']
";
const DET_FLAGS: &str = "--fps 10 --size 1000x500 -c rules.toml";

/// A folder with `rules.toml`, and a `det.txt` of one person walking to the right, last row first.
fn with_rules() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("rules.toml", RULES);
    let row = |frame| format!("{frame},-1,{}.5,200,50,120,0.95,-1,-1,-1\n", 250 + 15 * frame);
    scratch.write("det.txt", String::from_iter((1..=30).rev().map(row)));
    scratch
}

/// Saves the results of a run in which a white box moves to the left, as `run.jsonl`.
fn run_on_moving_box(scratch: &Scratch, filter: &str) {
    scratch.write("spotter.onnx", onnx::spotter());
    scratch.sh(&format!(
        "ffmpeg -v error -y -f lavfi -i color=black:s=192x192:r=30:d=2 -f lavfi -i color=white:s=24x48 \
         -filter_complex \"overlay=x=160-75*t:y=80:shortest=1{filter}\" -vsync vfr \
         -c:v libx264 -preset ultrafast box.mp4"
    ));
    let outputs = "--jsonl run.jsonl --summary run.json --mot run.txt";
    scratch
        .run(&format!("run box.mp4 -m spotter.onnx --family yolov8 -c rules.toml {outputs}"))
        .success();
}

fn counts(scratch: &Scratch, summary: &str) -> Value {
    scratch.json(summary)["sources"][0]["counts"].clone()
}

fn totals(counts: &Value) -> Value {
    json!(["door", "mat"].map(|name| [&counts[name]["in"], &counts[name]["out"]]))
}

#[test]
fn a_run_counts_and_its_replay_repeats_it_exactly() {
    let scratch = with_rules();
    run_on_moving_box(&scratch, "");
    assert_eq!(totals(&counts(&scratch, "run.json")), json!([[1, 0], [1, 1]]));
    let results = json_lines(&scratch.read("run.jsonl"));
    let events = results.iter().flat_map(|result| result["events"].as_array().unwrap());
    assert_eq!(Vec::from_iter(events.map(|event| &event["type"])), ["enter", "cross", "exit"]);

    let again = scratch
        .run("replay run.jsonl -c rules.toml --jsonl - --summary again.json --mot again.txt");
    assert_eq!(again.success().results(), results);
    assert_eq!(counts(&scratch, "again.json"), counts(&scratch, "run.json"));
    assert_eq!(scratch.read("again.txt"), scratch.read("run.txt"));
}

#[test]
fn a_video_with_every_fourth_frame_gives_the_same_counts() {
    let scratch = with_rules();
    run_on_moving_box(&scratch, ",select='not(mod(n,4))'");
    assert_eq!(scratch.json("run.json")["frames"], 15);
    assert_eq!(totals(&counts(&scratch, "run.json")), json!([[1, 0], [1, 1]]));
}

/// The results of replaying `det.txt`, as text.
fn saved_results(scratch: &Scratch) -> String {
    scratch.run(&format!("replay det.txt {DET_FLAGS} --jsonl -")).success().stdout
}

#[test]
fn a_det_file_is_put_in_order_and_tracked() {
    let scratch = with_rules();
    scratch.run(&format!("replay det.txt {DET_FLAGS} --mot out.txt --summary s.json")).success();
    let rows = scratch.read("out.txt");
    let first =
        Vec::from_iter(rows.lines().next().unwrap().split(',').map(|n| n.parse::<f64>().unwrap()));
    assert_eq!(first, [1.0, 1.0, 265.5, 200.0, 50.0, 120.0, 0.95, -1.0, -1.0, -1.0]);
    assert_eq!(rows.lines().count(), 30);
    assert_eq!(totals(&counts(&scratch, "s.json")), json!([[0, 1], [1, 1]]));
    assert_eq!(counts(&scratch, "s.json")["mat"]["mean_dwell_ms"], 1300.0);
}

#[test]
fn a_det_file_reads_the_same_however_it_was_saved() {
    let scratch = with_rules();
    let (clean, expected) = (scratch.read("det.txt"), saved_results(&scratch));
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 8] = [
        clean.replace('\n', "\r").into(),
        format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")).into(),
        format!("Frame,id,x,y,w,h,conf\n# sorted\n{},,,\n", clean.replace(',', ", ")).into(),
        clean.replace(',', ";").replace('.', ",").into(),
        format!("sep=;\n{}", clean.replace(',', ";")).into(),
        clean.replace(',', "\t").into(),
        clean.replace(',', " ").trim_end().into(),
        utf16,
    ];
    for (index, form) in forms.iter().enumerate() {
        scratch.write("det.txt", form);
        assert_eq!(saved_results(&scratch), expected, "form {index}");
    }
}

#[test]
fn a_sequence_s_own_description_stands_in_for_the_flags() {
    let scratch = with_rules();
    scratch.sh("mkdir -p seq/det && cp det.txt seq/det");
    let command = "replay seq/det/det.txt -c rules.toml --jsonl -";
    scratch.run(command).ends(2, &["det.txt", "--fps", "--size"]);
    scratch.write("seq/seqinfo.ini", "[Sequence]\nframeRate=10\nimWidth=1000\nimHeight=500\n");
    assert_eq!(scratch.run(command).success().stdout, saved_results(&scratch));
}

#[test]
fn new_rules_replace_the_saved_events_source_by_source() {
    let scratch = with_rules();
    let mut both = String::new();
    for line in saved_results(&scratch).lines() {
        writeln!(both, "{line}\n{}", line.replace("\"det\"", "\"yard\"")).unwrap();
    }
    scratch.write("both.jsonl", both);
    scratch.write(
        "new.toml",
        "[[line]]\nname = 'gate'\nsource = 'yard'\nfrom = [0.6, 1]\nto = [0.6, 0]",
    );
    let results = scratch.run("replay both.jsonl -c new.toml --jsonl -").success().results();
    let eventful = Vec::from_iter(results.iter().filter(|result| result["events"] != json!([])));
    let [only] = eventful[..] else { panic!("{eventful:?}") };
    assert_eq!(only["source"], "yard");
    let event =
        json!({"type": "cross", "name": "gate", "track": 1, "label": "person", "direction": "in"});
    assert_eq!(only["events"], json!([event]));
}

#[test]
fn results_cut_short_by_a_kill_replay_up_to_the_cut() {
    let scratch = with_rules();
    let saved = saved_results(&scratch);
    scratch.write("cut.jsonl", &saved[..saved.len() - 20]);
    let outcome = scratch.run("replay cut.jsonl --jsonl -").ends(0, &["line 30 is cut short"]);
    assert_eq!(outcome.results().len(), 29);
}

#[test]
fn results_read_the_same_with_any_line_ends_and_cut_within_a_character() {
    let scratch = with_rules();
    let saved = saved_results(&scratch).replace("\"det\"", "\"Tür\"");
    for end in ["\r", "\r\n"] {
        let text = saved.replace('\n', end);
        scratch.write("in.jsonl", &text);
        assert_eq!(scratch.run("replay in.jsonl -c rules.toml --jsonl -").success().stdout, saved);
        scratch.write("in.jsonl", &text.as_bytes()[..=text.rfind('ü').unwrap()]);
        scratch.run("replay in.jsonl").ends(0, &["line 30 is cut short"]);
    }
}

#[test]
fn a_bad_file_is_named_with_its_line_before_anything_is_written() {
    let scratch = with_rules();
    let saved = saved_results(&scratch);
    let cases: [(Vec<u8>, &str); 8] = [
        ("\n".into(), "empty"),
        (vec![0x89, b'P', b'N', b'G'], "line 1"),
        (format!("{saved}{{\"v\":1}}\n").into(), "line 31"),
        (saved.replace("\"v\":1", "\"v\":2").into(), "version 2"),
        (saved.replace("\"height\":500", "\"height\":0").into(), "1000x0"),
        ("1,-1,5,5,9,9,1\n2,-1,5,nan,9,9,1\n".into(), "line 2: column 4"),
        ("0,-1,5,5,9,9,1\n".into(), "whole number from 1"),
        ("1e15,-1,5,5,9,9,1\n".into(), "whole number from 1"),
    ];
    scratch.write("old.jsonl", "kept");
    for (contents, cause) in cases {
        scratch.write("bad.txt", contents);
        scratch.run("replay bad.txt --jsonl old.jsonl").ends(1, &["bad.txt", cause]);
        assert_eq!(scratch.read("old.jsonl"), "kept");
    }
    scratch.run("replay absent.jsonl").ends(1, &["absent.jsonl"]);
}

#[test]
fn replay_refuses_to_write_over_its_input() {
    let scratch = with_rules();
    let saved = saved_results(&scratch);
    scratch.write("run.jsonl", &saved);
    for flag in ["--jsonl", "--mot", "--summary"] {
        scratch.run(&format!("replay run.jsonl {flag} ./run.jsonl")).ends(2, &["run.jsonl"]);
        assert_eq!(scratch.read("run.jsonl"), saved);
    }
}

#[test]
fn rules_that_cannot_count_are_refused_or_warned_of() {
    let scratch = with_rules();
    let replay = |rules: String| {
        scratch.write("rules.toml", rules);
        scratch.run(&format!("replay det.txt {DET_FLAGS}"))
    };
    replay(RULES.replace("[0.5, 1]", "[500, 500]")).ends(2, &["line `door`", "fractions"]);
    replay(format!("{RULES}source = 'yard'")).ends(2, &["zone `mat`", "no source `yard`"]);
    replay(RULES.replace("[0.5,", "[0.99,")).ends(0, &["line `door`", "edge"]);
    replay(RULES.replace("person", "dog")).ends(0, &["`mat`", "class `dog`"]);
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs FRAMEPIPE_CORPUS")]
fn real_detections_count_alike_at_a_third_of_the_rate_and_with_jitter() {
    let scratch = with_rules();
    let det = corpus("mot/MOT17-04-FRCNN/det/det.txt");
    let full = scratch.run(&format!("replay {det} -c rules.toml --jsonl - --summary full.json"));
    let full = full.success().results();
    let replay = |results: Vec<Value>| {
        scratch.write("in.jsonl", String::from_iter(results.iter().map(|r| format!("{r}\n"))));
        scratch.run("replay in.jsonl -c rules.toml --jsonl - --summary s.json").success().results()
    };

    let mut random = fastrand::Rng::with_seed(1);
    let mut jittered = full.clone();
    for result in &mut jittered {
        result["pts_ms"] = json!(result["pts_ms"].as_f64().unwrap() + 2.0 * random.f64() - 1.0);
    }
    let same_ids = |(a, b): (&Value, &Value)| a["detections"] == b["detections"];
    assert!(replay(jittered).iter().zip(&full).all(same_ids));

    replay(full.iter().step_by(3).cloned().collect());
    for direction in ["in", "out"] {
        let [full, third] = ["full.json", "s.json"]
            .map(|name| counts(&scratch, name)["door"][direction].as_u64().unwrap());
        assert!(full >= 3 && full.abs_diff(third) <= 1, "{direction}: {full} and {third}");
    }
    let detections = full.iter().flat_map(|result| result["detections"].as_array().unwrap());
    let ids = BTreeSet::from_iter(detections.filter_map(|found| found["track"].as_u64()));
    // The ground truth has 83 people.
    assert!((70..=120).contains(&ids.len()), "{} ids", ids.len());
}
