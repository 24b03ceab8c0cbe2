//! Keys and flags in the forms that people type them.

use framepipe::Config;

use super::*;
use crate::support::Outcome;

fn load(text: &str) -> framepipe::Result<Config> {
    let scratch = Scratch::new();
    scratch.write("run.toml", text);
    Config::load(&scratch.path("run.toml"))
}

fn run_at_home(scratch: &Scratch, args: &str) -> Outcome {
    // The cache stays where it is, with the runtime in it.
    let mut command = scratch.command(args);
    command.env("XDG_CACHE_HOME", dirs::cache_dir().unwrap()).env("HOME", scratch.path("home"));
    scratch.start(&mut command).wait()
}

#[test]
fn a_tilde_is_the_home_folder_in_a_config_and_in_flags() {
    let scratch = with_pictures();
    scratch.write("names.txt", "cat\ndog");
    scratch.write(
        "run.toml",
        "model = '~/model.onnx'\nlabels = '$HOME/names.txt'\nsave = '~/rec'\njsonl = '~/a.jsonl'\n\
         [[source]]\nuri = '~/lit.png'",
    );
    scratch.sh("mkdir home && mv *.* home");
    run_at_home(&scratch, "run --backend cpu --config=~/run.toml").success();
    let flags =
        "~/lit.png --model=~/model.onnx --labels=~/names.txt --jsonl=~/b.jsonl --save=~/out/";
    run_at_home(&scratch, &format!("run --backend cpu {flags}")).success();
    for name in ["a", "b"] {
        assert_eq!(scratch.json(&format!("home/{name}.jsonl"))["detections"][0]["label"], "cat");
    }
    assert_eq!(scratch.sh("ls; ls home/rec home/out | grep -c lit"), b"home\n2\n");
}

#[test]
fn every_path_key_knows_the_home_folder() {
    let keys =
        |keys: &str| String::from_iter(keys.split(' ').map(|key| format!("{key} = '~/{key}'\n")));
    let config = load(&format!(
        "{}[model]\n{}[source]\n{}[mqtt]\n{}",
        keys("labels timing_cache jsonl save summary trace mot"),
        keys("path labels"),
        keys("uri ca_file"),
        keys("ca_file cert_file key_file"),
    ));
    let Config {
        labels,
        timing_cache,
        jsonl,
        save,
        summary,
        trace,
        mot,
        models,
        sources,
        mqtt,
        ..
    } = config.unwrap();
    let (model, source, mqtt) = (models[0].clone(), sources[0].clone(), mqtt.unwrap());
    let top = [labels, timing_cache, jsonl, save, summary, trace, mot];
    let own = [Some(model.path), model.labels, Some(source.uri.into()), source.ca_file];
    for path in top.into_iter().chain(own).chain([mqtt.ca_file, mqtt.cert_file, mqtt.key_file]) {
        assert_eq!(path.unwrap().parent(), dirs::home_dir().as_deref());
    }
    assert_eq!(load("save = '~take1.mp4'").unwrap().save, Some("~take1.mp4".into()));
}

#[test]
fn short_forms_mean_what_the_long_ones_do() {
    const LINE: &str = "name = 'a'\nfrom = [0, 1]\nto = [1, 0]\n";
    const ZONE: &str = "name = 'a'\npoints = []\n";
    let pairs = [
        ("classes = 'person'", "classes = ['person']"),
        ("classes = 'person, stop sign,2'", "classes = ['person', 'stop sign', 2]"),
        ("classes = 0", "classes = [0]"),
        ("[model]\npath = 'a'\nclasses = 'b, c'", "[[model]]\npath = 'a'\nclasses = ['b', 'c']"),
        (&format!("[line]\n{LINE}classes = 'b'"), &format!("[[line]]\n{LINE}classes = ['b']")),
        (&format!("[zone]\n{ZONE}classes = 'b'"), &format!("[[zone]]\n{ZONE}classes = ['b']")),
        ("serve = 8080", "serve = '8080'"),
        ("[serve]\naddress = 8080", "serve = '8080'"),
        ("model = ['a', 'b']", "[[model]]\npath = 'a'\n[[model]]\npath = 'b'"),
        ("[source]\nuri = 0\nname = 1", "[[source]]\nuri = '0'\nname = '1'"),
        (
            "conf = 1\nduration = 5\nroi = [0, 0, 1, 1]",
            "conf = 1.0\nduration = 5.0\nroi = [0.0, 0.0, 1.0, 1.0]",
        ),
        (
            "[preprocess]\nmean = 0.5\nstd = [1, 2, 3]",
            "[preprocess]\nmean = [0.5]\nstd = [1.0, 2.0, 3.0]",
        ),
        ("device = '1'\rtrack = true\r", "device = 1\ntrack = true"),
    ];
    for (short, long) in pairs {
        let [short, long] = [short, long].map(|text| {
            let described = format!("{:?}", load(text).expect(text));
            described.split_once("origin").unwrap().0.to_owned()
        });
        assert_eq!(short, long);
    }
    let sources = load("source = ['a.mp4', 'b.mp4']").unwrap().sources;
    assert_eq!(Vec::from_iter(sources.iter().map(|source| &source.uri)), ["a.mp4", "b.mp4"]);
}

#[test]
fn a_mistake_is_answered_with_what_was_meant_and_never_with_a_password() {
    let cases = [
        ("[[line]]\nname = 'a'\nfrom = [0,1, 0,2]\nto = [1, 1]", "line 3: from: expected a point"),
        ("[[line]]\nname = 'a'\nfrom = [0, 1]\nto = [1]", "2 numbers and not 1"),
        ("[[zone]]\nname = 'a'\npoints = [[0, 0], [0,5, 1], [1, 1]]", "decimal mark is a dot"),
        ("[[zone]]\nname = 'a'\npoints = [0, 0, 1, 0, 1, 1]", "expected a point"),
        ("roi = [0, 0,5, 1, 1]", "4 numbers and not 5"),
        ("[[source]]\nuri = 'a'\nroi = [0, 0, 1, 1, 1]", "4 numbers and not 5"),
        ("roi = [0, 0, 640, 480]", "not pixels"),
        ("[[source]]\nuri = 'a'\nroi = [0.5, 0, 0.5, 1]", "x1 < x2"),
        ("roi = [nan, 0, 1, 1]", "from 0 to 1"),
        ("model = “a.onnx”", "curly quotes"),
        ("conf =\u{a0}0.5", "no-break spaces"),
        ("save_size = 8", "from 16 to 8192"),
        ("iuo = 0.5", "did you mean `iou`"),
        ("confidence = 0.5", "did you mean `conf`"),
        ("max-det = 5", "did you mean `max_det`"),
        ("[[sources]]\nuri = 'a'", "did you mean `source`"),
        ("[[source]]\nurl = 'rtsp://me:secret@a'", "did you mean `uri`"),
        ("[model]\npath = 'a'\npreprocess = { resise = 'stretch' }", "did you mean `resize`"),
        (
            "[[source]]\nuri = 'a'\nconf = 0.5",
            "line 3: unknown field `conf`; it is a top-level key",
        ),
        (
            "[[alert]]\nname = 'a'\non = 'b'\nclip = { after = 1 }",
            "line 4: unknown field `after`; did you mean `after_seconds`",
        ),
        (
            "conf = 0.5\n\n[mqtt]\nurl = 'a'\nuser = 'me'",
            "line 5: unknown field `user`; did you mean `username`",
        ),
        ("[serve]\nzzz = 1", "the keys here are address, token"),
        ("conf = '0.5'", "conf: invalid type: string \"0.5\", expected a number, without quotes"),
        ("device = 'cpu'", "backend = \"cpu\""),
        ("device = 'cuda:1'", "device = 1"),
        ("save = 'rtmp://me:secret@a/b'", "not a URL"),
        ("model = 'https://me:secret@a/b.onnx'", "not a URL"),
        ("line = 'rtsp://me:secret@a/b'", "[[line]] tables"),
        ("[[source]]\nuri = 'a'\npassword = 987654", "quoted string"),
        ("save = '~me/rec'", "in full"),
        ("save = '$DATA/rec'", "in full"),
    ];
    for (text, words) in cases {
        let error = load(text).expect_err(text).to_string();
        assert!(error.contains(words), "{error}");
        assert!(!error.contains("secret") && !error.contains("987654"), "{error}");
    }
}

#[test]
fn a_mistaken_flag_is_answered_with_what_was_meant() {
    let scratch = with_pictures();
    scratch.write("run.toml", "[line]\nname = 'a'\nfrom = [0, 1]\nto = [1, 0]\nclasses = 'cars'");
    let cases = [
        ("--device cpu", "--backend cpu"),
        ("--device cuda:0", "--device 0"),
        ("--classes people", "did you mean `person`"),
        ("--classes car,Person", "did you mean `person`"),
        ("-c run.toml", "did you mean `car`"),
        ("--roi 0,0,1", "four fractions"),
        ("--roi 0,0,640,480", "not pixels"),
    ];
    for (flags, words) in cases {
        scratch.run(&format!("{RUN} lit.png {flags}")).ends(2, &[words]);
    }
    let unlike = scratch.run(&format!("{RUN} lit.png --classes zebra")).ends(2, &["zebra"]);
    assert!(!unlike.stderr.contains("did you mean"), "{}", unlike.stderr);
}

#[test]
fn a_url_is_no_output_path() {
    let scratch = with_pictures();
    let before = scratch.sh("ls");
    let runs =
        ["save", "jsonl", "mot", "summary", "trace"].map(|key| format!("{RUN} lit.png --{key}"));
    for command in runs.into_iter().chain(["bench lit.png --json".into(), "build a.onnx -o".into()])
    {
        let outcome = scratch.run(&format!("{command} rtmp://me:secret@127.0.0.1/out"));
        assert!(!outcome.ends(2, &["not a URL"]).stderr.contains("secret"));
    }
    assert_eq!(scratch.sh("ls"), before);

    let mut config = Config::default();
    config.save = Some("rtmp://127.0.0.1/out".into());
    assert!(framepipe::Inferencer::new(&config).err().unwrap().to_string().contains("not a URL"));
}

#[test]
fn a_key_without_effect_gets_a_warning() {
    let scratch = with_pictures();
    let flags = "--rotate-seconds 5 --save-size 64 --dla 0";
    let words = ["rotate_seconds has no effect", "save_size has no effect", "dla has no effect"];
    scratch.run(&format!("{RUN} lit.png {flags}")).ends(0, &words);
    assert!(
        load("save = 'a'\nsave_size = 64\nrotate_seconds = 5\ndla = 0")
            .unwrap()
            .warnings()
            .is_empty()
    );
}

#[test]
fn the_short_help_leaves_out_the_tuning_flags() {
    let scratch = Scratch::new();
    let [short, long] =
        ["-h", "--help"].map(|it| scratch.run(&format!("run {it}")).success().stdout);
    for flag in ["--model ", "--conf ", "--track ", "--save ", "--serve "] {
        assert!(short.contains(flag) && long.replace('\n', " ").contains(flag), "{flag}");
    }
    for flag in ["--workspace-mib", "--no-graphs", "--split", "--every-frame"] {
        assert!(!short.contains(flag) && long.contains(flag), "{flag}");
    }
}

#[test]
fn a_flag_wins_over_a_sources_and_a_models_own_key() {
    let scratch = with_pictures();
    let found = |tables: &str, flags: &str| {
        scratch.write("run.toml", format!("[model]\npath = 'model.onnx'\n{tables}"));
        let run = scratch.run(&format!("run -c run.toml --backend cpu --jsonl - {flags}"));
        run.success().results()[0]["detections"].as_array().map_or(0, Vec::len)
    };
    for (tables, flag) in [
        ("[source]\nuri = 'lit.png'\nmin_size = 999", "--min-size 1"),
        ("classes = 'car'\n[source]\nuri = 'lit.png'", "--classes person"),
    ] {
        assert_eq!((found(tables, ""), found(tables, flag)), (0, 1), "{flag}");
    }
}
