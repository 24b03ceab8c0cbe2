//! Nothing is counted twice, and nothing is answered with counts that are not its own.

use super::{NAMED, REPLAY, RULES, RUN, cut_video, events, query, report, scratch};
use crate::support::{Scratch, onnx};

/// Two files of 4 s in `day`, which `a.db` has counted.
fn counted() -> Scratch {
    let scratch = scratch();
    cut_video(&scratch, 2, 4);
    scratch.run(&format!("{RUN} day {NAMED} --store a.db")).success();
    assert_eq!(query(&scratch, "a.db", "SELECT count(*) FROM events WHERE name = 'door'"), ["3"]);
    scratch
}

/// Runs `command` on `a.db`, with `resume` and without, and expects it to change nothing.
#[track_caller]
fn assert_refused(scratch: &Scratch, command: &str, words: &str) {
    let before = events(scratch, "a.db");
    for resume in ["--resume", ""] {
        let refused = scratch.run(&format!("{command} --store a.db {resume}")).ends(1, &[words]);
        assert!(!refused.stderr.contains("door: 2"), "{}", refused.stderr);
    }
    assert_eq!(events(scratch, "a.db"), before);
}

#[test]
fn another_line_model_or_class_list_is_refused() {
    let scratch = counted();
    let run = format!("{RUN} day {NAMED}");
    assert_refused(&scratch, &format!("{run} --conf 0.6"), "at `door` with another `conf`");
    assert_refused(&scratch, &format!("{run} --classes 0"), "with another `classes`");
    scratch.sh("cp model.onnx renamed.onnx");
    let renamed = run.replace("model.onnx", "renamed.onnx");
    scratch.run(&format!("{renamed} --store a.db --resume")).ends(0, &["covers all"]);
    scratch.write("renamed.onnx", onnx::slow(1));
    assert_refused(&scratch, &renamed, "with another `model`");
    scratch.write("rules.toml", RULES.replace("0.7", "0.8"));
    assert_refused(&scratch, &run, "at `mat` with another `points`");
    scratch.run(&format!("{run} --store b.db")).success();
    scratch.run("report a.db b.db").ends(1, &["have both counted day/", "another `points`"]);
}

#[test]
fn other_files_times_and_names_are_refused_also_by_a_store_without_identities() {
    let scratch = counted();
    scratch.sh("mkdir -p south/day early/day; cp -r day march; cp a.db old.db
         ffmpeg -v error -i whole.mp4 -t 3 -vf hflip south/day/20260302_080004.mp4
         cp whole.mp4 early/day/20260302_075957.mp4");
    let (berlin, renamed) = ("day --timezone Europe/Berlin", "march");
    scratch.run(&format!("{RUN} {berlin} {NAMED} --store berlin.db")).success();
    scratch.run(&format!("{RUN} {renamed} {NAMED} --store march.db")).success();
    for _ in 0..2 {
        for (args, words) in [
            ("south/day", "has other footage of `day` at that time: day/20260302_080004.mp4"),
            (berlin, "as beginning at 2026-03-02T08:00:00.000Z, not at 2026-03-02T07:00"),
            (renamed, "give the [[source]] `name = \"day\"`"),
        ] {
            assert_refused(&scratch, &format!("{RUN} {args} {NAMED}"), words);
        }
        scratch.run("report a.db berlin.db").ends(1, &["have both counted", "as beginning at"]);
        scratch.run("report a.db march.db").ends(1, &["as the sources"]);
        scratch.run(&format!("{RUN} day {NAMED} --store a.db --resume")).ends(0, &["covers all"]);
        let store = rusqlite::Connection::open(scratch.path("a.db")).unwrap();
        store.execute_batch("DELETE FROM identities; DELETE FROM settings").unwrap();
    }
    scratch.run(&format!("{RUN} early/day {NAMED} --store old.db")).ends(1, &["other footage"]);
}

#[test]
fn renamed_files_and_sources_of_one_run_go_on() {
    let scratch = counted();
    let once = events(&scratch, "a.db");
    scratch.sh("mkdir march; for file in day/*; do mv $file march/cam_${file#day/}; done");
    let sources = "source = [{ uri = 'march', name = 'day' }, { uri = 'march', name = 'again' }]";
    scratch.write("rules.toml", format!("{sources}\n{RULES}"));
    for resume in ["--resume", "--resume", ""] {
        scratch.run(&format!("{RUN} {NAMED} --store a.db {resume}")).success();
    }
    let each = "SELECT source, count(*) FROM events GROUP BY 1";
    assert_eq!(
        query(&scratch, "a.db", each),
        ["again", "day"].map(|it| format!("{it}|{}", once.len()))
    );
}

#[test]
fn replay_adds_a_line_to_its_run_s_store_and_refuses_what_a_run_would() {
    let scratch = counted();
    let whole = report(&scratch, "a.db");
    scratch.run(&format!("{RUN} day {NAMED} --jsonl day.jsonl")).success();
    let replay = "replay day.jsonl -c rules.toml --line 0.4,0,0.4,1";
    scratch.run(&format!("{replay} --store b.db")).success();
    let both = report(&scratch, "a.db b.db");
    scratch.run(&format!("{replay} --store a.db")).success();
    assert_eq!(report(&scratch, "a.db"), both);
    let (new, old): (Vec<_>, Vec<_>) = both.into_iter().partition(|row| row.contains("line1"));
    assert!(old == whole && new.iter().all(|row| row.contains(",2,")), "{old:?} {new:?}");
    assert_refused(&scratch, &replay.replace("0.4", "0.6"), "at `line1` with another `from`, `to`");

    let replay = format!("{REPLAY} --start-time 2026-03-03T08:00");
    scratch.run(&format!("{replay} --store a.db")).success();
    assert_refused(&scratch, &replay.replace("T08", "T09"), "has counted it as beginning at");
    scratch.write("det.txt", scratch.read("det.txt").replace(",200,", ",210,"));
    assert_refused(&scratch, &replay, "has other footage of `det`");
}
