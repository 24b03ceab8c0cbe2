//! Files that are no store, wrong settings, and a disk that fills.

use std::fs;

use rusqlite::Connection;

use super::{REPLAY, RUN, events, query, scratch};

#[test]
fn files_that_are_not_ours_or_are_newer_are_refused_and_left_alone() {
    let scratch = scratch();
    scratch.clip("a.mp4", 2);
    scratch.run(&format!("{REPLAY} --store newer.db")).success();
    let change =
        |name, sql| Connection::open(scratch.path(name)).unwrap().execute_batch(sql).unwrap();
    change("newer.db", "PRAGMA user_version = 3");
    change("other.db", "PRAGMA journal_mode = WAL; CREATE TABLE events (what)");
    scratch.write("notes.db", "time,count\n".repeat(100));
    scratch.write("byte.db", "\n");
    let contents = || scratch.sh("ls; cksum *.db");
    let before = contents();
    for name in ["newer.db", "other.db", "notes.db", "byte.db"] {
        let cause = if name == "newer.db" { "a newer framepipe" } else { "not a framepipe store" };
        for command in [
            format!("{RUN} a.mp4 --store"),
            format!("{REPLAY} --store"),
            "report".into(),
            "clip --object 1 -o o.mp4".into(),
        ] {
            scratch.run(&format!("{command} {name}")).ends(1, &[&format!("{name}: {cause}")]);
        }
    }
    scratch.run("report absent.db").ends(1, &["absent.db: No such file"]);
    scratch.run(&format!("{RUN} a.mp4 --store a.mp4")).ends(2, &["would overwrite the input"]);
    assert_eq!(contents(), before);
}

#[test]
fn wrong_settings_are_refused_in_words() {
    let scratch = scratch();
    scratch.clip("a.mp4", 2);
    scratch.run(&format!("{REPLAY} --store a.db --start-time 2026-03-02")).success();
    let before = fs::read(scratch.path("a.db")).unwrap();
    for (args, code, words) in [
        ("report a.db --csv ./a.db", 2, "is a database"),
        ("report a.db --every 15", 2, "`15` is not a period"),
        ("report a.db --timezone London", 2, "such as Europe/London"),
        ("report a.db --from yesterday", 2, "from: `yesterday` is not a time"),
        ("report a.db --from 2026-03-02 --to 2026-03-02", 2, "must be after from"),
        ("report a.db --from 1999-01-01 --every 1s", 2, "limit of 2000000 periods"),
        ("RUN a.mp4 --resume", 2, "resume needs a store"),
        ("RUN a.mp4 --store -", 2, "a store must be a file"),
        ("RUN a.mp4 --start-time 8:00", 2, "start_time: `8:00` is not a time"),
        ("RUN a.mp4 --time-from-name %H%M", 2, "needs a whole date"),
        ("RUN a.mp4 --time-from-name %F --start-time metadata", 2, "not both"),
        ("RUN a.mp4 --time-from-name %F", 1, "a.mp4: its path has no time in the form `%F`"),
        ("RUN a.mp4 --start-time metadata", 1, "a.mp4: it has no creation time"),
    ] {
        scratch.run(&args.replace("RUN", RUN)).ends(code, &[words]);
    }
    assert_eq!(fs::read(scratch.path("a.db")).unwrap(), before);
}

#[test]
fn a_full_disk_loses_nothing_and_resume_adds_the_rest() {
    let scratch = scratch();
    scratch.run(&format!("{REPLAY} --store a.db --start-time 2026-03-02")).success();
    let before = events(&scratch, "a.db");
    // Thirty people pace across the line for a minute.
    let row = |at: i32| {
        let (frame, person) = (at / 30 + 1, at % 30);
        format!(
            "{frame},-1,{},{},40,14,0.95,-1,-1,-1\n",
            430 + 10 * (frame % 20 - 10).abs(),
            16 * person
        )
    };
    scratch.write("det.txt", String::from_iter((0..600 * 30).map(row)));
    let args = format!("{REPLAY} --store a.db --start-time 2026-03-03 --resume");
    let script = "trap '' XFSZ; ulimit -f 128; exec \"$@\"";
    let mut limited = scratch.command_under(&["sh", "-c", script, "sh"], &args);
    scratch.start(&mut limited).wait().ends(1, &["cannot write a.db", "is kept"]);
    assert_eq!(query(&scratch, "a.db", "PRAGMA integrity_check"), ["ok"]);
    assert_eq!(events(&scratch, "a.db"), before);

    scratch.run(&args).success();
    scratch.run(&args.replace("a.db", "b.db")).success();
    let rest = events(&scratch, "b.db");
    assert!(rest.len() > 1000);
    assert_eq!(events(&scratch, "a.db"), [before, rest].concat());
}
