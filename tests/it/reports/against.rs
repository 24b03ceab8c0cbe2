//! A count by hand beside ours.

use super::{csv, scratch};

const ASK: &str = "a.db -c rules.toml --every 20s --against hand.csv";

#[test]
fn each_row_gets_its_difference_however_the_file_was_saved() {
    let scratch = scratch();
    let clean = "start,name,direction,count\n2026-03-02T08:00:00Z,middle,east,6\n2026-03-02T08:00:20Z,middle,east,0\n";
    let saved = "\u{feff}sep=;\r\nMain St, count of 2 March\r\nCount;Start;Name;Direction;Notes\r\n6.00;8:00;Middle ;EAST;\"a;b\"\r\n\
                 0;2026-03-02 08:00:20;middle;east;\r\n;;;;\r\n;2026-03-02 08:00;middle;west;\r\n";
    let dated = [
        ["02/03/2026 08:00", "2026/03/02 08:00:20"],
        ["3/2/26 8:00 AM", "3/2/2026 8:00:20 AM"],
        ["02.03.2026 08:00", "8:00:20 am"],
    ];
    let dated = dated.map(|[first, second]| {
        format!(
            "start,name,direction,count\n{first},middle,east,6\n{second},middle,east,0\nTotal,,,6"
        )
    });
    for text in dated.iter().map(String::as_str).chain([clean, saved]) {
        scratch.write("hand.csv", text);
        let heading = "start,name,direction,count,manual,difference,geh,geh_hourly,coverage";
        let rows = ["00,middle,east,2,6,-4,2.0,26.83,1.0", "20,middle,east,0,0,0,0.0,0.0,1.0"];
        assert_eq!(csv(&scratch, ASK), [heading, rows[0], rows[1]]);
    }
    scratch
        .run(&format!("report {}", ASK.replace("20s", "10s")))
        .ends(0, &["give --every their length"]);
    let printed = scratch.run(&format!("report {ASK} --paths a.png")).success().stdout;
    assert!(printed.contains("26.83"), "{printed}");
    scratch.write("hand.csv", "from,to,count\nleft,right,2\nleft,middle,2\n");
    let rows = ["left,right,2,2,0,0.0,0.0,1.0", "left,middle,0,2,-2,2.0,18.97,1.0"];
    assert_eq!(csv(&scratch, &format!("{ASK} --table movements"))[1..], rows);
}

#[test]
fn a_file_that_does_not_fit_is_refused_by_its_line() {
    let scratch = scratch();
    for (text, words) in [
        ("from,to,count\nleft,right,2", "its heading must have this table's columns"),
        ("name,class,count\nleft,car,2", "it has a column `class`, so add --by class"),
        (
            "name,count\nleft,1\nlift,2",
            "line 3: no `name` is `lift`; there are: left, middle, right",
        ),
        ("name,count\nleft,many", "line 2: `many` is not a count"),
        ("name,count\nleft,1.000", "line 2: `1.000` is not a count"),
        ("start,name,count\n2026-03-02T08:00:05,left,1", "line 2: no period starts at"),
        ("name,count", "it has no counts"),
    ] {
        scratch.write("hand.csv", text);
        scratch.run(&format!("report {ASK}")).ends(2, &[&format!("hand.csv: {words}")]);
    }
    scratch.write("other.csv", "start,name,count\n02/03/2026,left,1");
    scratch
        .run("report a.db -c rules.toml --every 1d --from 2026-02-01 --against other.csv")
        .ends(2, &["line 2: several periods start at 02/03/2026; write its date as YYYY-MM-DD"]);
    scratch.run(&format!("report {ASK} --csv ./hand.csv")).ends(2, &["name another file"]);
    assert_eq!(scratch.read("hand.csv"), "name,count");
}
