//! Questions that are asked of stored paths.

mod against;
mod files;
mod summaries;
mod tables;

use crate::support::Scratch;

/// The picture is 100 m wide.
const RULES: &str = "
    timezone = 'UTC'
    [[line]]
    name = 'middle'
    from = [0.5, 1]
    to = [0.5, 0]
    directions = ['east', 'west']
    [[zone]]
    name = 'left'
    points = [[0, 0.3], [0.3, 0.3], [0.3, 1], [0, 1]]
    [[zone]]
    name = 'right'
    points = [[0.7, 0.3], [1, 0.3], [1, 1], [0.7, 1]]
    [[ground]]
    points = [[0, 0], [1, 0], [1, 1], [0, 1]]
    metres = [[0, 0], [100, 0], [100, 50], [0, 50]]
";
const REPLAY: &str = "replay det.txt --fps 10 --size 1000x500 --start-time 2026-03-02T08:00:00Z";

/// 40 s in `a.db`, stored with no rule. From 0.1 to 0.9 of the width, one goes east at 36 km/h from
/// 1 s, one at 72 km/h from 2 s, and one west at 36 km/h from 21 s. A signpost stands at the top.
fn scratch() -> Scratch {
    let mut rows = String::new();
    let mut add = |frame: i32, x: i32, y: i32| {
        rows += &format!("{},-1,{},{},40,60,0.95\n", frame + 1, x - 20, y - 60)
    };
    for (start, step, y) in [(10, 10, 250), (20, 20, 350), (210, -10, 450_i32)] {
        let (from, frames) = (if step > 0 { 100 } else { 900 }, 800 / i32::abs(step));
        (0..=frames).for_each(|frame| add(start + frame, from + step * frame, y));
    }
    (0..400).for_each(|frame| add(frame, 600, 100));
    let scratch = Scratch::new();
    scratch.write("det.txt", rows);
    scratch.write("rules.toml", RULES);
    scratch.run(&format!("{REPLAY} --store a.db")).success();
    scratch
}

/// The lines of a report's CSV, with the day's times cut to seconds.
fn csv(scratch: &Scratch, args: &str) -> Vec<String> {
    let csv = scratch.run(&format!("report --timezone UTC --csv - {args}")).success().stdout;
    csv.lines().map(|line| line.replace("2026-03-02T08:00:", "").replace("+00:00", "")).collect()
}
