//! The summaries that a run keeps change no answer.

use rusqlite::Connection;

use super::{REPLAY, csv, scratch};
use crate::support::Scratch;

const MADE: &str = "SELECT count(outcomes) FROM summaries";

fn tables(scratch: &Scratch, store: &str) -> Vec<String> {
    let asked = ["movements --by class", "stays", "speeds --from 2026-03-02T09:30Z"];
    asked.iter().flat_map(|table| csv(scratch, &format!("{store} --table {table}"))).collect()
}

#[test]
fn they_give_what_the_paths_do_whatever_changes() {
    let scratch = scratch();
    // For five hours, somebody goes from the left to the right every ten minutes.
    let row =
        |frame: u32| format!("{},-1,{},200,40,60,0.95\n", frame + 1, 200 + 10 * (frame % 600));
    scratch.write("det.txt", String::from_iter((0..18_000).filter(|it| it % 600 < 60).map(row)));
    let replay = format!("{} -c rules.toml --store kept.db", REPLAY.replace("fps 10", "fps 1"));
    scratch.run(&replay).success();
    let open = |name: &str| Connection::open(scratch.path(name)).unwrap();
    let made = |name: &str| open(name).query_row(MADE, [], |row| row.get::<_, i64>(0)).unwrap();
    let changed = |sql: &str| {
        scratch.sh("cp kept.db changed.db");
        open("changed.db").execute_batch(sql).unwrap();
        tables(&scratch, "changed.db")
    };
    const NONE: &str = "UPDATE summaries SET outcomes = NULL";
    let whole = changed(NONE);
    assert_eq!(made("kept.db"), 5);
    assert!(whole[1].ends_with("left,right,person,6,1.0"), "{whole:?}");
    // They are used: these paths could not be read.
    let damage = "DROP TRIGGER object_changed; UPDATE objects SET path = x'00' WHERE number > 20";
    assert_eq!(changed(damage), whole);
    assert_eq!(tables(&scratch, "changed.db -c rules.toml"), whole);

    for change in [
        "DELETE FROM objects WHERE number = 20",
        "UPDATE OR IGNORE objects SET class = 'dog' WHERE number = 20",
        "UPDATE objects SET first_ms = first_ms + 7300000, last_ms = last_ms + 7300000 WHERE number = 10",
        "CREATE TEMP TABLE one AS SELECT * FROM objects WHERE number = 20;
         UPDATE one SET number = NULL, class = 'dog'; INSERT INTO objects SELECT * FROM one",
        "UPDATE settings SET rules = replace(rules, '0.7', '0.75')",
    ] {
        let found = changed(change);
        assert_eq!(found, changed(&format!("{change}; {NONE}")), "{change}");
        assert_ne!(found, whole, "{change}");
    }
    // Whoever is in a zone when the watching ends has no exit, so the summary no longer holds.
    let cut = "UPDATE watched SET end_ms = (SELECT last_ms + 1 FROM objects WHERE number = 25)";
    scratch.sh("cp kept.db changed.db");
    open("changed.db").execute_batch(&format!("{cut}; {damage}")).unwrap();
    scratch.run("report changed.db --table stays").ends(1, &["changed.db", "a path is damaged"]);

    // The next run makes what is missing.
    open("kept.db").execute_batch("DELETE FROM objects WHERE number = 20").unwrap();
    assert_eq!(made("kept.db"), 4);
    scratch.run(&format!("{replay} --resume")).success();
    assert_eq!(made("kept.db"), 5);
}
