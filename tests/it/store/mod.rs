//! The store, reports, and folders of recordings.

mod cameras;
mod clips;
mod faults;
mod folders;
mod identity;
mod objects;
mod reports;
mod resuming;
mod times;

use rusqlite::Connection;
use rusqlite::types::Value;

use crate::support::{Scratch, onnx, with_model};

const RULES: &str = "
    timezone = 'UTC'
    [[line]]
    name = 'door'
    from = [0.5, 0]
    to = [0.5, 1]
    [[zone]]
    name = 'mat'
    points = [[0.3, 0.1], [0.7, 0.1], [0.7, 1], [0.3, 1]]
";
const RUN: &str = "run -m model.onnx --family yolov8 --backend cpu -c rules.toml";
const NAMED: &str = "--time-from-name %Y%m%d_%H%M%S";
const REPLAY: &str = "replay det.txt --fps 10 --size 1000x500 -c rules.toml";

/// A folder with `rules.toml`, a model, and a `det.txt` of one person who walks to the right for 3 s.
fn scratch() -> Scratch {
    let scratch = with_model(onnx::spotter());
    scratch.write("rules.toml", RULES);
    let row = |frame| format!("{frame},-1,{},200,50,120,0.95,-1,-1,-1\n", 150 + 22 * frame);
    scratch.write("det.txt", String::from_iter((1..=30).map(row)));
    scratch
}

/// Writes `whole.mp4`, in which a box swings across the line every `seconds` / 2, and cuts it into
/// `files` in `day/`, from 08:00. Each cut comes just as the box is on the line.
fn cut_video(scratch: &Scratch, files: u32, seconds: u32) {
    let (length, frames) = (files * seconds, 10 * seconds);
    scratch.sh(&format!(
        "ffmpeg -v error -f lavfi -i color=black:s=192x192:r=10:d={length} -f lavfi \
         -i color=white:s=36x72 -filter_complex \"overlay=x=78+70*sin(2*PI*t/{seconds}):y=60:shortest=1\" \
         -c:v libx264 -preset ultrafast -g {frames} -sc_threshold 0 whole.mp4; mkdir day
         ffmpeg -v error -i whole.mp4 -c copy -f segment -segment_time {seconds} \
         -reset_timestamps 1 day/%d.mp4"
    ));
    for file in 0..files {
        let to = scratch.path(&name_at(file * seconds));
        std::fs::rename(scratch.path(&format!("day/{file}.mp4")), to).unwrap();
    }
}

fn name_at(second: u32) -> String {
    format!("day/20260302_08{:02}{:02}.mp4", second / 60, second % 60)
}

/// The rows that `sql` gives, each with `|` between its values.
fn query(scratch: &Scratch, store: &str, sql: &str) -> Vec<String> {
    let connection = Connection::open(scratch.path(store)).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    let columns = statement.column_count();
    let text = |value| match value {
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Text(text) => text,
        _ => String::new(),
    };
    let line = |row: &rusqlite::Row| {
        Ok(Vec::from_iter((0..columns).map(|column| text(row.get_unwrap(column)))).join("|"))
    };
    statement.query_map([], line).unwrap().map(Result::unwrap).collect()
}

/// What happened and when, without what differs from run to run.
fn events(scratch: &Scratch, store: &str) -> Vec<String> {
    query(
        scratch,
        store,
        "SELECT time_ms, name, direction, class, dwell_ms FROM events ORDER BY 1, 2",
    )
}

/// All that is known of each object, but its track.
fn objects(scratch: &Scratch, store: &str) -> Vec<String> {
    let columns = "number, class, first_ms, last_ms, file, offset_ms, detections, score, certainty";
    query(scratch, store, &format!("SELECT {columns}, step_ms, open_as, hex(path) FROM objects"))
}

/// A report's CSV in UTC, without its heading.
fn report(scratch: &Scratch, args: &str) -> Vec<String> {
    let csv = scratch.run(&format!("report --timezone UTC --csv - {args}")).success().stdout;
    csv.lines().skip(1).map(String::from).collect()
}
