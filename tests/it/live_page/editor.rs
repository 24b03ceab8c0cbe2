//! The editor gives only what the program accepts.

use super::Served;
use super::browser::Browser;
use crate::outputs::{RUN, walk};

const TOML: &str = "$('#toml').value";

fn click_points(tab: &mut Browser, points: &[[f64; 2]]) -> String {
    points.iter().for_each(|&[x, y]| tab.click_at("#sheet", x, y));
    tab.text(TOML)
}

#[test]
fn whatever_the_editor_gives_is_accepted_after_a_restart() {
    let scratch = walk();
    scratch.sh("ffmpeg -v error -f lavfi -i testsrc2=s=540x960:r=2:d=2 -pix_fmt yuv420p tall.mp4");
    let mut config = r#"
        [[source]]
        uri = "tall.mp4"
        name = "it's \"é\" \\ #1"
        [[zone]]
        name = "new-line"
        points = [[0.1, 0.1], [0.2, 0.1], [0.2, 0.2]]
        "#
    .to_owned();
    scratch.write("c.toml", &config);
    let served = Served::start(&scratch, "-c c.toml --realtime --loop", &[]);
    let mut tab = Browser::open(&scratch, &served.url(), 1280, 1000);
    let open = |tab: &mut Browser, kind| {
        tab.wait_until("!$('[data-draw]').disabled");
        tab.click(&format!("[data-draw={kind}]"));
    };

    // Three lines under the names that are offered, with a reload before the last.
    for reload in [false, false, true] {
        if reload {
            tab.visit(&served.url());
        }
        open(&mut tab, "line");
        let line = click_points(&mut tab, &[[0.5, 0.2], [0.5, 0.8]]);
        assert!(line.starts_with("[[line]]"));
        assert_eq!(click_points(&mut tab, &[[0.9, 0.5]]), line, "a stray click");
        config += &line;
        tab.click("#close");
    }

    open(&mut tab, "zone");
    tab.wait_until("$('#sheet img').naturalHeight >= $('#sheet').clientHeight");
    assert_eq!(click_points(&mut tab, &[[0.2, 0.2], [0.8, 0.8], [0.8, 0.2], [0.2, 0.7]]), "");
    assert!(tab.text("$('#rule-problem').innerText").contains("sides cross"));
    tab.screenshot("editor-crossed");
    tab.click("#undo");
    for taken in ["new-line", " new-line-2 "] {
        tab.fill("#rule-name", taken);
        assert_eq!(tab.text(TOML), "", "{taken}");
    }
    tab.fill("#rule-name", "\u{85} ");
    assert!(tab.text(TOML).contains("\"new-zone\""));
    tab.fill("#rule-name", "a\\\"\u{7f}🚪");
    config += &tab.text(TOML);

    // Seeded shapes on a coarse grid, where corners often touch sides or lie in a row.
    let mut rng = fastrand::Rng::with_seed(5);
    let mut corner = || [(); 2].map(|()| rng.u32(1..6) * 170);
    let shapes: Vec<Vec<_>> =
        (0..600).map(|n| (0..3 + n % 4).map(|_| corner()).collect()).collect();
    let accepted = tab.value(&format!(
        "import('./shapes.js').then((m) => {shapes:?}.filter((s) => !m.shapeProblem('zone', s)))"
    ));
    let accepted: Vec<Vec<[f64; 2]>> = serde_json::from_value(accepted).unwrap();
    assert!((100..500).contains(&accepted.len()), "{}", accepted.len());
    for (number, corners) in accepted.iter().enumerate() {
        let points: Vec<_> = corners.iter().map(|corner| corner.map(|part| part / 1e3)).collect();
        config += &format!("[[zone]]\nname = 'z{number}'\npoints = {points:?}\n");
    }

    scratch.write("drawn.toml", config);
    scratch.run(&format!("{RUN} -c drawn.toml --summary s.json")).success();
    let summary = scratch.json("s.json");
    assert_eq!(summary["sources"][0]["counts"].as_object().unwrap().len(), 5 + accepted.len());
}
