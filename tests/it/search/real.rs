//! SigLIP 2 on real footage. `.ci/run search` runs this.
#![cfg(corpus)]

use framepipe::{Hit, Query, SearchOptions, Searcher};

use crate::support::{Scratch, corpus};

const SEQUENCE: &str = "mot/MOT17-09-FRCNN";
const FPS: f64 = 30.0;

/// The id of the true track that a hit's box is on.
fn person(truth: &[Vec<f64>], hit: &Hit) -> Option<u32> {
    let frame = (hit.offset_ms? as f64 * FPS / 1000.0).round() + 1.0;
    let [x1, y1, x2, y2] = hit.bbox;
    let overlap = |row: &[f64]| {
        let [x, y, width, height] = [row[2], row[3], row[4], row[5]];
        let across = (x2.min(x + width) - x1.max(x)).max(0.0);
        let both = across * (y2.min(y + height) - y1.max(y)).max(0.0);
        both / (width * height + (x2 - x1) * (y2 - y1) - both)
    };
    let rows = truth.iter().filter(|row| row[0] == frame && overlap(row) > 0.4);
    rows.max_by(|a, b| overlap(a).total_cmp(&overlap(b))).map(|row| row[1] as u32)
}

#[test]
#[ignore = "downloads 1.5 GB"]
fn siglip2_finds_the_people_of_mot17_09_by_their_descriptions() {
    let scratch = Scratch::new();
    let video = corpus(&format!("{SEQUENCE}/video.mp4"));
    let model = corpus("models/yolo11n_w8_dynamic.onnx");
    let run =
        format!("run {video} -m {model} --store site.db --search --start-time 2026-03-02T08:00Z");
    assert!(scratch.command(&run).status().unwrap().success());

    let read = |path: &str| std::fs::read_to_string(corpus(path)).unwrap();
    let numbers = |line: &str| line.split(',').map(|it| it.parse().unwrap()).collect();
    let truth = Vec::from_iter(read(&format!("{SEQUENCE}/gt/gt.txt")).lines().map(numbers));
    let (searcher, mut ranks) = (Searcher::default(), Vec::new());
    for line in read("search/MOT17-09-FRCNN.tsv").lines() {
        let (words, id) = line.split_once('\t').unwrap();
        let (query, options) = (Query::Words(words.into()), SearchOptions::default());
        let hits = searcher.search(&[scratch.path("site.db")], &query, &options).unwrap().hits;
        let right = hits.iter().find(|hit| person(&truth, hit) == id.parse().ok());
        ranks.push(right.map_or(usize::MAX, |hit| hit.rank));
    }
    let within = |top| ranks.iter().filter(|&&rank| rank <= top).count();
    assert!(within(1) >= 10 && within(3) >= 13, "{ranks:?}");
}
