//! The tables.

use std::ops::ControlFlow;

use framepipe::{Cell, Config, ReportOptions, Table};
use serde_json::json;

use super::{REPLAY, RULES, csv, scratch};

#[test]
fn a_line_that_is_drawn_afterwards_counts_as_one_that_was_there() {
    let scratch = scratch();
    scratch.run(&format!("{REPLAY} -c rules.toml --store live.db")).success();
    let afterwards = csv(&scratch, "a.db -c rules.toml --every 20s --by class");
    assert_eq!(
        afterwards[3..5],
        ["00,det,middle,east,person,2,1.0", "00,det,middle,west,person,0,1.0"]
    );
    assert_eq!(afterwards, csv(&scratch, "live.db --every 20s --by class"));
    assert_eq!(
        csv(&scratch, "a.db --line 0.5,0,0.5,1 --every 1m")[1..],
        ["00,det,line1,in,1,0.6667", "00,det,line1,out,2,0.6667"]
    );
    for table in ["movements", "stays", "speeds", "objects"] {
        let own = csv(&scratch, &format!("live.db --table {table}"));
        assert_eq!(own, csv(&scratch, &format!("a.db -c rules.toml --table {table}")));
    }
}

#[test]
fn each_table_has_its_figures() {
    let scratch = scratch();
    let table =
        |name: &str| csv(&scratch, &format!("a.db -c rules.toml --every all --table {name}"));
    assert_eq!(
        table("movements"),
        [
            "start,source,from,to,count,coverage",
            "00,det,left,right,2,1.0",
            "00,det,right,left,1,1.0"
        ]
    );
    assert_eq!(
        table("stays"),
        [
            "start,source,name,visits,mean_s,median_s,p90_s,mean_inside,most_inside,coverage",
            "00,det,left,3,1.7,2.0,2.0,0.125,2,1.0",
            "00,det,right,3,1.7,2.0,2.0,0.125,1,1.0"
        ]
    );
    assert_eq!(
        table("speeds"),
        [
            "start,source,name,direction,count,mean_kmh,p85_kmh,coverage",
            "00,det,middle,east,2,54.0,66.6,1.0",
            "00,det,middle,west,1,36.0,36.0,1.0"
        ]
    );
    let objects = table("objects");
    assert_eq!(
        (objects.len(), &*objects[0]),
        (5, "object,source,class,first,last,file,offset_ms,rules,coverage")
    );
    assert!(objects[4].ends_with("det.txt,21000,right; middle west; left,1.0"), "{objects:?}");
    assert!(objects[4].starts_with("4,det,person,21.000,29.000,"), "{objects:?}");
    assert_eq!(
        table("objects --from 2026-03-02T08:00:10Z --to 2026-03-02T08:00:20Z")[1..],
        objects[1..2]
    );
    assert_eq!(table("speeds --from 2026-03-02T08:00:10Z")[1], "10,det,middle,east,0,,,1.0");
}

#[test]
fn a_time_with_no_footage_is_told_when_there_is_some() {
    let words = "the footage runs from 2026-03-02T08:00:00+00:00 to 2026-03-02T08:00:";
    let scratch = scratch();
    scratch.run("report a.db --timezone UTC --from 2027-01-01").ends(0, &[words]);
    let span = "report a.db -c rules.toml --from 2027-01-01 --to 2027-01-02";
    for files in ["", "--html a.html --paths a.png"] {
        let said = scratch.run(&format!("{span} {files}")).ends(0, &[words]).stderr;
        assert_eq!(said.lines().count(), 1, "{said}");
    }
    scratch.run("report a.db --timezone UTC --from 2026-03-02").ends(0, &["--line or --config"]);
}

#[test]
fn only_those_count_whom_a_rule_asks_for() {
    let scratch = scratch();
    let results = scratch.run(&format!("{REPLAY} --jsonl -")).success().results();
    let with_plates = |mut result: serde_json::Value| {
        for found in result["detections"].as_array_mut().unwrap() {
            let plate = format!("AB {}", found["box"][3].as_f64().unwrap());
            found["attributes"] = json!({"plate": {"label": plate, "score": 0.9}});
        }
        format!("{result}\n")
    };
    scratch.write("plates.jsonl", String::from_iter(results.into_iter().map(with_plates)));
    scratch.run("replay plates.jsonl --store b.db").success();
    scratch.write("staff.txt", "ab-250\n");
    let east = |keys: &str| {
        scratch.write("who.toml", RULES.replace("directions", &format!("{keys}\ndirections")));
        let rows = csv(&scratch, "b.db -c who.toml --every all --by plate");
        Vec::from_iter(rows.into_iter().filter(|row| row.contains("east")))
    };
    assert_eq!(
        east("attributes = { plate = { not_in = 'staff.txt' } }"),
        ["00,det,middle,east,AB 350,1,1.0"]
    );
    assert_eq!(east("with = ['helmet']"), ["00,det,middle,east,,0,1.0"]);
    let said = |keys: &str| {
        east(keys);
        scratch.run("report b.db -c who.toml").success().stderr
    };
    assert_eq!(said("attributes = { plate = { not_in = 'staff.txt' } }"), "");
    assert!(said("attributes = { plat = { not_in = ['A'] } }").contains("`middle` left out 3 of"));
    for asked in ["--table objects", "--heatmap a.png --paths b.png", "--html a.html --csv a.csv"] {
        let said = scratch.run(&format!("report b.db -c who.toml {asked}")).success().stderr;
        assert_eq!(said.matches("`middle` left out 3 of").count(), 1, "{asked}: {said}");
    }
    scratch.run("report b.db --table objects --by plat").ends(0, &["has an attribute `plat`"]);
    assert_eq!(said("attributes = { plat = ['A'] }\nor_unknown = true"), "");
    assert!(said("without = ['helmet']").contains("names `helmet`, which was found in no object"));
    assert_eq!(east("classes = ['cars']"), ["00,det,middle,east,,0,1.0"]);
    scratch
        .run("report b.db -c who.toml")
        .ends(0, &["no object is of the `classes` of `middle`; there are: person"]);
    let objects = csv(&scratch, "b.db --table objects");
    assert!(objects[0].ends_with(",rules,plate,coverage") && objects[4].ends_with(",AB 450,1.0"));
}

#[test]
fn sources_are_chosen_and_a_copy_of_a_store_adds_nothing() {
    let scratch = scratch();
    scratch.write("other.txt", scratch.read("det.txt").replace("0.95", "0.96"));
    scratch.run(&format!("{} --store b.db", REPLAY.replace("det.txt", "other.txt"))).success();
    scratch.sh("cp a.db copy.db");
    for table in ["counts", "movements", "stays", "objects"] {
        let ask = |stores: &str| csv(&scratch, &format!("{stores} -c rules.toml --table {table}"));
        assert_eq!(ask("a.db b.db copy.db --source det"), ask("a.db"));
        assert_eq!(ask("a.db b.db --source other,det"), ask("a.db b.db"));
        assert_eq!(ask("a.db b.db").len(), 2 * ask("a.db").len() - 1);
    }
    scratch
        .run("report a.db b.db --source door")
        .ends(2, &["no source `door`; the sources are: det, other"]);
}

#[test]
fn stored_rules_keep_their_classes_and_lists_when_asked_from_another_folder() {
    let scratch = scratch();
    let keys =
        "classes = [0]\nattributes = { plate = { not_in = 'staff.txt' } }\nor_unknown = true";
    scratch.write("staff.txt", "AB 1\n");
    let results = scratch.run(&format!("{REPLAY} --jsonl -")).success().stdout;
    let plate = r#""attributes":{"plate":{"label":"X","score":1}},"box""#;
    scratch.write("plates.jsonl", results.replace("\"box\"", plate));
    scratch.write("who.toml", RULES.replace("directions", &format!("{keys}\ndirections")));
    scratch.run("replay plates.jsonl -c who.toml --store b.db").success();
    scratch.sh("mkdir site; mv b.db staff.txt site");
    let speeds = csv(&scratch, "site/b.db --table speeds --every all");
    assert!(speeds[1].contains("middle,east,2,"), "{speeds:?}");
}

#[test]
fn the_store_that_watched_last_says_where_a_line_is() {
    let scratch = scratch();
    scratch.run(&format!("{REPLAY} -c rules.toml --store early.db")).success();
    scratch.write("det.txt", scratch.read("det.txt").replace("0.95", "0.96"));
    scratch.write("moved.toml", RULES.replace("[0.5, 1]", "[0.5, 0.6]"));
    scratch
        .run(&format!("{} -c moved.toml --store late.db", REPLAY.replace("T08", "T09")))
        .success();
    let speeds = |stores: &str| csv(&scratch, &format!("{stores} --table speeds --every all"));
    let moved = speeds("early.db late.db -c moved.toml");
    assert!(moved[1].contains("east,2,36.0"), "{moved:?}");
    assert_eq!([speeds("early.db late.db"), speeds("late.db early.db")], [moved.clone(), moved]);
}

#[test]
fn a_copy_of_a_store_in_use_is_read_where_no_log_can_be_made() {
    let scratch = scratch();
    let whole = csv(&scratch, "a.db --table objects");
    let store = rusqlite::Connection::open(scratch.path("a.db")).unwrap();
    store.execute_batch("PRAGMA journal_mode = WAL").unwrap();
    drop(store);
    // A folder's permissions would not stop root.
    scratch.sh("mv a.db 'a?%.db'; ln -s absent/log 'a?%.db-wal'");
    assert_eq!(csv(&scratch, "a?%.db --table objects"), whole);
}

#[test]
fn an_attribute_does_not_take_another_columns_name() {
    let heading = &csv(&scratch(), "a.db -c rules.toml --by count,class")[0];
    assert_eq!(heading, "start,source,name,direction,count_attribute,class,count,coverage");
}

#[test]
fn a_long_time_gives_what_its_parts_do() {
    let scratch = scratch();
    let row =
        |frame: u32| format!("{},-1,{},200,40,60,0.95\n", frame + 1, 400 + 10 * (frame % 600));
    scratch
        .write("det.txt", String::from_iter((0..18_000).filter(|frame| frame % 600 < 20).map(row)));
    scratch.run(&format!("{} --store long.db", REPLAY.replace("fps 10", "fps 1"))).success();
    let count = |times: &str| csv(&scratch, &format!("long.db -c rules.toml {times}"));
    let east =
        |rows: Vec<String>| Vec::from_iter(rows.into_iter().filter(|row| row.contains("east")));
    let whole = east(count(""));
    assert!(whole.len() == 5 && whole.iter().all(|row| row.contains("east,6,")), "{whole:?}");
    assert_eq!(east(count("--from 2026-03-02T09:00Z --to 2026-03-02T11:00Z")), whole[1..3]);
    assert_eq!(count("--table objects").len(), 31);
}

#[test]
fn a_question_that_cannot_be_answered_is_refused() {
    let scratch = scratch();
    scratch.run("report a.db --table movements").ends(2, &["no line or zone", "--config"]);
    scratch.run("report a.db --table stays --line 0.5,0,0.5,1").ends(2, &["stays need a [[zone]]"]);
    scratch.run("report a.db --table speeds --line 0.5,0,0.5,1").ends(2, &["[[ground]]"]);
    scratch.write("wrong.toml", RULES.replace("directions", "source = 'door'\ndirections"));
    scratch.run("report a.db -c wrong.toml").ends(2, &["line `middle`: there is no source `door`"]);
    let store = rusqlite::Connection::open(scratch.path("old.db")).unwrap();
    store.execute_batch(include_str!("../../released/store-1.sql")).unwrap();
    scratch.run("report old.db --line 0.5,0,0.5,1").ends(1, &["old.db: it has no objects' paths"]);
    scratch.run("report old.db --html old.html").success();
    assert!(scratch.read("old.html").contains("<h3>Counts</h3>"));
    store.pragma_update(None, "user_version", 99).unwrap();
    scratch.run("report old.db --table objects").ends(1, &["old.db: a newer framepipe"]);
}

#[test]
fn a_program_gets_the_same_rows_while_another_writes() {
    let scratch = scratch();
    let writer = rusqlite::Connection::open(scratch.path("a.db")).unwrap();
    writer
        .execute_batch("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; DELETE FROM objects")
        .unwrap();
    let mut options = ReportOptions::default();
    options.table = Table::Movements;
    options.rules = Some(Config::load(&scratch.path("rules.toml")).unwrap().into());
    let (report, mut rows) =
        (framepipe::report(&[scratch.path("a.db")], &options).unwrap(), Vec::new());
    let take = |row: &[Cell]| {
        rows.push(json!(row));
        ControlFlow::Break(())
    };
    report.each_row(take).unwrap();
    assert_eq!(rows, [json!(["2026-03-02T08:00:00+00:00", "det", "left", "right", 2, 0.0111])]);
    for (name, words) in
        [("det.txt", "is footage"), ("a.db", "a database"), ("rules.toml", "reads")]
    {
        let before = std::fs::read(scratch.path(name)).unwrap();
        let refusal = report.save_csv(&scratch.path(name)).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
        assert_eq!(std::fs::read(scratch.path(name)).unwrap(), before);
    }
}
