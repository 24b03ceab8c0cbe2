//! `--search`, `framepipe search` and `prompts`.

mod model;
mod prompts;
mod real;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Outcome, Scratch, onnx, with_model};

const RUN: &str = "run -m model.onnx --family yolov8 --backend cpu --search --search-model tiny";
const AT_EIGHT: &str = "--start-time 2026-03-02T08:00:00Z";

/// A folder with a detector, and the model `tiny`.
pub fn scratch() -> Scratch {
    let scratch = with_model(onnx::spotter());
    model::write(&scratch, "tiny", 1.0);
    scratch
}

/// Writes a video in which a box of each colour in turn walks for 2 s, with 6 s of nobody after it.
pub fn walks(scratch: &Scratch, name: &str, colours: &[&str]) {
    let paint = |(at, colour)| format!(",drawbox=c={colour}:t=fill:enable='gte(t,{at}*8)'");
    let paints = String::from_iter(colours.iter().enumerate().map(paint));
    scratch.sh(&format!(
        "ffmpeg -v error -f lavfi -i color=black:s=192x192:r=5 \
         -f lavfi -i \"color=s=32x64:r=5{paints}\" \
         -filter_complex \"overlay='24+20*mod(t,8)':64:enable='lt(mod(t,8),2)'\" \
         -t {} -qp 0 -pix_fmt yuv420p {name}",
        colours.len() * 8 - 6
    ));
}

/// The same with `site.db`, in which `door` saw red, blue and red again.
pub fn with_store() -> Scratch {
    let scratch = scratch();
    walks(&scratch, "door.mp4", &["red", "blue", "red"]);
    scratch.run(&format!("{RUN} door.mp4 --store site.db {AT_EIGHT}")).success();
    scratch
}

fn search(scratch: &Scratch, args: &str) -> Outcome {
    scratch.run(&format!("search {args} --timezone UTC --jsonl"))
}

fn column(hits: &[Value], field: &str) -> Value {
    hits.iter().map(|hit| hit[field].clone()).collect()
}

fn photo(scratch: &Scratch, name: &str, colour: &str, shape: &str) {
    let picture = format!("color=black:s=96x96,drawbox={shape}:c={colour}:t=fill");
    scratch.sh(&format!("ffmpeg -v error -f lavfi -i {picture} -frames:v 1 {name}"));
}

#[test]
fn words_find_an_object_with_its_place_and_picture() {
    let scratch = with_store();
    let found = search(&scratch, "site.db BLUE --sheet hits.png").success();
    let (hits, offset_ms) = (found.results(), found.results()[0]["offset_ms"].as_i64().unwrap());
    assert_eq!(column(&hits, "rank"), json!([1, 2, 3]), "{hits:?}");
    let Value::Object(best) = &hits[0] else { panic!() };
    let fields = ["box", "file", "label", "object", "offset_ms", "rank", "score", "source", "time"];
    assert!(best.len() == fields.len() && fields.iter().all(|it| best.contains_key(*it)));
    assert_eq!(
        [&best["object"], &best["source"], &best["label"]],
        [&json!(2), &json!("door"), &json!("person")]
    );
    assert!((8000..10_000).contains(&offset_ms) && best["score"].as_f64() > Some(0.95), "{best:?}");
    assert!(best["time"].as_str().unwrap().starts_with("2026-03-02T08:00:0"));
    assert!(best["file"].as_str().unwrap().ends_with("door.mp4"));
    let left = 24.0 + (offset_ms - 8000) as f64 / 50.0;
    assert!((best["box"][0].as_f64().unwrap() - left).abs() <= 2.0, "{best:?}");
    assert_eq!(found.stderr, "");

    let sheet = image::open(scratch.path("hits.png")).unwrap().into_rgb8();
    let strong = |x| sheet.get_pixel(x * sheet.width() / 6, 150).0.map(|value| value > 200);
    assert_eq!([strong(1), strong(3)], [[false, false, true], [true, false, false]]);

    search(&scratch, "site.db blue --top 1 --clips hits").success();
    let middle =
        "ffmpeg -v error -ss 2 -i hits/01_object2.mp4 -frames:v 1 -f rawvideo -pix_fmt rgb24 -";
    let pixels = scratch.sh(middle);
    assert!(pixels.chunks(3).filter(|it| it[2] > 200 && it[0] < 50).count() > 1000);

    let table = scratch.run("search site.db blue --top 1").success().stdout;
    let rows = Vec::from_iter(table.lines().map(|row| Vec::from_iter(row.split_whitespace())));
    assert_eq!(rows[0], ["rank", "score", "object", "source", "label", "time", "file", "at"]);
    assert_eq!((rows.len(), &rows[1][2..5]), (2, &["2", "door", "person"][..]));
    search(&scratch, "site.db green").ends(0, &["nothing matches well"]);
}

#[test]
fn someone_whom_the_tracker_lost_is_one_hit() {
    let scratch = scratch();
    walks(&scratch, "door.mp4", &["red", "red", "blue"]);
    scratch.run(&format!("{RUN} door.mp4 --store site.db {AT_EIGHT}")).success();
    let hits = search(&scratch, "site.db red").success().results();
    assert_eq!(column(&hits, "object"), json!([1, 3]));
    assert_eq!(column(&hits, "also"), json!([[2], null]));
}

#[test]
fn an_example_is_found_across_cameras_and_stores_within_the_filters() {
    let scratch = with_store();
    walks(&scratch, "yard.mp4", &["lime", "blue"]);
    scratch.run(&format!("{RUN} yard.mp4 --store yard.db {AT_EIGHT}")).success();
    let firsts = |args: &str, count| {
        let hits = search(&scratch, &format!("site.db yard.db {args}")).success().results();
        Value::from_iter(hits.iter().take(count).map(|it| json!([it["store"], it["object"]])))
    };
    assert_eq!(firsts("--like 2", 1), json!([["yard.db", 2]]));
    photo(&scratch, "green.jpg", "lime", "0:0:96:96");
    assert_eq!(firsts("--like green.jpg", 1), json!([["yard.db", 1]]));
    assert_eq!(
        firsts("red --source door,yard --from 2026-03-02T08:00:12", 9),
        json!([["site.db", 3]])
    );
    assert_eq!(firsts("red --source yard --to 2026-03-02T08:00:05", 9), json!([["yard.db", 1]]));
    assert_eq!(firsts("blue --from 2026-03-02T08:00:12", 9), json!([["site.db", 3]]));
    assert_eq!(firsts("blue --classes car", 9), json!([]));

    let query = framepipe::Query::Words("green".into());
    let stores = ["site.db", "yard.db"].map(|name| scratch.path(name));
    let best = framepipe::search(&stores, &query, &Default::default()).unwrap().hits.remove(0);
    assert_eq!((&*best.source, best.object), ("yard", 1));
    assert!(image::load_from_memory(&best.jpeg).unwrap().into_rgb8().get_pixel(9, 9)[1] > 200);
}

#[test]
fn reid_has_its_say_in_a_search_by_example() {
    let scratch = scratch();
    // It takes everything for the same, whatever the colour.
    let graph = onnx::GraphWriter::default();
    let images = graph.input("images", onnx::proto::FLOAT, &[1, 3, 2, 2]);
    let nothing = graph.op("Mul", &[graph.reshape(images, &[1, 12]), graph.floats(&[], &[0.0])]);
    let ones = graph.op("Add", &[nothing, graph.floats(&[], &[1.0])]);
    graph.output("embedding", ones, onnx::proto::FLOAT, &[1, 12]);
    scratch.write("reid.onnx", graph.finish(&[]));
    walks(&scratch, "door.mp4", &["red", "blue"]);
    photo(&scratch, "green.png", "lime", "0:0:96:96");
    let best = |args| search(&scratch, args).success().results()[0]["score"].as_f64().unwrap();

    scratch.run(&format!("{RUN} door.mp4 --store a.db {AT_EIGHT}")).success();
    scratch.run(&format!("{RUN} door.mp4 --store b.db {AT_EIGHT} --reid reid.onnx")).success();
    assert!(best("a.db --like 1") < 0.0 && best("a.db --like green.png") < 0.0);
    assert!(best("b.db --like 1") > 0.3 && best("b.db --like green.png") > 0.3);
    assert!(best("b.db green") < 0.0);
    std::fs::remove_file(scratch.path("reid.onnx")).unwrap();
    search(&scratch, "b.db --like green.png").ends(0, &["reid vectors were not used", "reid.onnx"]);
}

#[test]
fn a_folder_of_photos_is_searched_with_a_hit_for_each() {
    let scratch = scratch();
    scratch.sh("mkdir photos");
    for (name, colour) in [("a", "red"), ("b", "lime"), ("c", "lime"), ("d", "blue")] {
        photo(&scratch, &format!("photos/{name}.png"), colour, "20:20:30:50");
    }
    scratch.run(&format!("{RUN} photos --store site.db")).success();
    let hits = search(&scratch, "site.db green").success().results();
    let names = hits.iter().map(|hit| hit["file"].as_str().unwrap().rsplit('/').next().unwrap());
    assert_eq!((hits.len(), Vec::from_iter(names.take(2))), (4, vec!["b.png", "c.png"]));
}

#[test]
fn what_one_run_leaves_without_a_vector_is_said_and_the_next_one_does() {
    let scratch = with_store();
    walks(&scratch, "yard.mp4", &["lime", "lime"]);
    let plain = "run -m model.onnx --family yolov8 --backend cpu yard.mp4 --store site.db";
    scratch.run(&format!("{plain} --thumbnails {AT_EIGHT}")).success();
    search(&scratch, "site.db green").ends(0, &["lags by 2 objects", "nothing matches well"]);

    let store = Connection::open(scratch.path("site.db")).unwrap();
    store.execute("UPDATE views SET jpeg = x'00' WHERE object = 4", []).unwrap();
    drop(store);
    let again = scratch.run(&format!("{RUN} yard.mp4 --store site.db --resume {AT_EIGHT}"));
    again.ends(0, &["the thumbnail of object 4"]);
    let found = search(&scratch, "site.db green").success();
    assert_eq!((&found.results()[0]["object"], &*found.stderr), (&json!(5), ""));
}

#[test]
fn vectors_are_of_the_blurred_picture_and_go_with_keep_days() {
    let scratch = scratch();
    walks(&scratch, "door.mp4", &["red"]);
    let run = format!("{RUN} door.mp4 --store site.db --blur person {AT_EIGHT}");
    scratch.run(&run).success();
    let count = |sql| {
        let store = Connection::open(scratch.path("site.db")).unwrap();
        store.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap()
    };
    assert_eq!(count("SELECT count(*) FROM vectors JOIN views ON id = view AND is_blurred"), 1);
    scratch.run(&format!("{run} --resume --keep-days 0.000000001")).success();
    assert_eq!(count("SELECT count(*) FROM vectors"), 0);
    search(&scratch, "site.db red").ends(2, &["has no vectors"]);
}

#[test]
fn what_cannot_be_searched_gets_a_clear_error() {
    let scratch = with_store();
    model::write(&scratch, "other", 2.0);
    let run = "run -m model.onnx --family yolov8 --backend cpu door.mp4";
    scratch.run(&format!("{run} --store plain.db {AT_EIGHT}")).success();
    let other = format!("{run} {AT_EIGHT} --search --search-model other");
    scratch.run(&format!("{other} --store other.db")).success();
    scratch.write("bad.jpg", "not a photo");
    scratch.sh("cp -r tiny cut; truncate -s -9 cut/model.safetensors");
    for (args, code, words) in [
        ("search plain.db red", 2, "plain.db has no vectors"),
        ("search none.db red", 1, "none.db"),
        ("search site.db other.db red", 2, "other.db has the vectors of another model"),
        ("search site.db red --search-model other", 2, "the vectors of another model"),
        ("search site.db red --search-model cut", 1, "truncated"),
        ("search site.db --like bad.jpg", 1, "cannot read the photo bad.jpg"),
        ("search site.db --like none.jpg", 1, "cannot read the photo none.jpg"),
        ("search site.db --like 99", 2, "no object 99"),
        ("search site.db", 2, "say what to look for"),
        ("search site.db a red coat", 2, "words go in quotes"),
        ("search site.db red --source dor", 2, "no source `dor`; the sources are: door"),
        ("search site.db red --top 0", 2, "top must be"),
        ("search site.db red --sheet plain.db", 2, "plain.db"),
        (&format!("search site.db {}", "red".repeat(99)), 2, "too long"),
        (&format!("{other} --store site.db --resume"), 2, "the vectors of another model"),
        (&format!("{run} --search"), 2, "search needs a store"),
        (&format!("{run} --search --search-model no --store new.db"), 2, "a folder with SigLIP"),
    ] {
        scratch.run(args).ends(code, &[words]);
    }
    scratch.start(scratch.command("search site.db").arg(" ")).wait().ends(2, &["query is empty"]);
    scratch.sh("mv tiny moved");
    scratch.run("search site.db red").ends(2, &["tiny, which is not there"]);
    scratch.run("search site.db red --search-model moved").success();
}

#[test]
fn no_answer_is_written_over_what_it_is_made_from() {
    let scratch = scratch();
    walks(&scratch, "door.mp4", &["red"]);
    scratch.sh("mkdir photos hits");
    photo(&scratch, "photos/a.png", "red", "32:16:32:64");
    scratch.run(&format!("{RUN} door.mp4 --store a.db --save o.mp4 {AT_EIGHT}")).success();
    scratch.run(&format!("{RUN} photos --store a.db")).success();
    scratch.write("rules.toml", "");
    scratch.write("hand.csv", "name,count\nline1,1\n");
    scratch.sh("mv o.mp4 o-00001.mp4; ln door.mp4 door.png; ln door.mp4 hits/01_object1.mp4");
    scratch.sh("ln rules.toml rules.html; cp photos/a.png like.png");
    let sums = || scratch.sh("cksum *.mp4 *.png photos/* rules.* hand.csv");
    let before = sums();
    let report = "report a.db -c rules.toml --line 0.5,0,0.5,1 --against hand.csv";
    for (command, words) in [
        (format!("{report} --csv door.mp4"), "door.mp4 is footage of a.db"),
        (format!("{report} --html o-00001.mp4"), "is footage"),
        (format!("{report} --heatmap photos/a.png"), "is footage"),
        (format!("{report} --paths door.png"), "is footage"),
        (format!("{report} --html rules.html"), "reads or writes it already"),
        (format!("{report} --csv hand.csv"), "reads or writes it already"),
        (format!("{report} --csv a.db"), "a.db"),
        ("search a.db red --sheet photos/a.png".into(), "is footage"),
        ("search a.db red --jsonl door.mp4".into(), "is footage"),
        ("search a.db red --jsonl new.png --sheet new.png".into(), "reads or writes it already"),
        ("search a.db --like like.png --sheet like.png".into(), "reads or writes it already"),
        ("clip a.db --object 1 -o o-00001.mp4".into(), "is footage"),
    ] {
        scratch.run(&command).ends(2, &[words]);
    }
    scratch.run("search a.db red --source door --clips hits").ends(1, &["is footage"]);
    assert_eq!(sums(), before);
}
