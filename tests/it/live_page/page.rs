//! The page as a person uses it.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::browser::Browser;
use super::{CAMERA, HOSTILE, Served, write_hostile_config};
use crate::outputs::{RUN, walk};

const FITS: &str =
    "[document.documentElement, $('dialog')].every((e) => e.scrollWidth <= e.clientWidth)";

/// Draws on the first source, and returns the TOML.
fn draw(tab: &mut Browser, kind: &str, points: &[[f64; 2]]) -> String {
    tab.click(&format!("[data-draw={kind}]"));
    tab.wait_until("$('#sheet img').naturalWidth > 0");
    points.iter().for_each(|&[x, y]| tab.click_at("#sheet", x, y));
    tab.fill("#rule-name", &format!("my \"{kind}\""));
    tab.screenshot(&format!("editor-{kind}"));
    assert_eq!(tab.value(FITS), true);
    let toml = tab.value("$('#toml').value").as_str().unwrap().to_owned();
    tab.click("#close");
    toml
}

fn use_the_page(width: u32, height: u32, side_by_side: bool) {
    let scratch = walk();
    write_hostile_config(&scratch);
    let served = Served::start(&scratch, "-c c.toml", &[("FRAMEPIPE_TOKEN", "s3cret")]);
    let mut tab = Browser::open(&scratch, &format!("http://{}/", served.address), width, height);

    tab.wait_until("!$('#sign-in').hidden");
    tab.fill("#token", "s3cret");
    tab.click("#sign-in button");
    tab.wait_until("!$('[data-draw]').disabled && $('.source img').naturalWidth === 160");
    let first = tab.value("$('.source img').src");
    tab.wait_until(&format!("$('.source img').src !== {first}"));
    tab.wait_until("$('.state').textContent === 'running' && $('.fps').textContent > 0");
    tab.wait_until("$('.counts .line b').textContent > 0 && $('#events .line') !== null");

    for selector in [".source h2", ".counts .line .name", "#events .line .name"] {
        let text = tab.value(&format!("$('{selector}').textContent"));
        assert!(text.as_str().unwrap().starts_with(HOSTILE), "{selector}: {text}");
    }
    assert_eq!(tab.value("[window.hacked, $('img[src=x]')]"), serde_json::json!([null, null]));
    assert_eq!(tab.value("$('#events time').textContent.includes(new Date().getFullYear())"), true);
    tab.screenshot("healthy");
    assert_eq!(tab.value(FITS), true);
    let same_row = "$('.source').offsetTop === $('.source + .source').offsetTop";
    assert_eq!(tab.value(same_row), side_by_side);

    let line = draw(&mut tab, "line", &[[0.5, 0.05], [0.5, 0.95]]);
    let zone = draw(&mut tab, "zone", &[[0.7, 0.5], [0.98, 0.5], [0.98, 0.98], [0.7, 0.98]]);
    assert_eq!(tab.complaints, Vec::<Value>::new());
    served.stop();
    tab.wait_until("$('#overview').textContent.includes('has ended')");

    // In its first second the square goes from left to right, which is `out`.
    let source = format!("[[source]]\nuri = 'walk.mp4'\nname = '{HOSTILE}'\n");
    scratch.write("drawn.toml", source + &line + &zone);
    scratch.run(&format!("{RUN} -c drawn.toml --max-frames 17 --summary s.json")).success();
    let counts = &scratch.json("s.json")["sources"][0]["counts"];
    assert_eq!([&counts["my \"line\""]["in"], &counts["my \"line\""]["out"]], [0, 1], "{line}");
    assert_eq!(counts["my \"zone\""]["in"], 1, "{zone}");
}

#[test]
fn at_desktop_width() {
    use_the_page(1280, 800, true);
}

#[test]
fn at_phone_width() {
    use_the_page(375, 700, false);
}

#[test]
fn any_token_opens_the_page_pasted_or_encoded() {
    let scratch = walk();
    let mut tab = Browser::open(&scratch, "about:blank", 800, 600);
    for token in ["a+b&c=d#e%f", r#"%41"<'>\`{|}#"#] {
        let served = Served::start(&scratch, CAMERA, &[("FRAMEPIPE_TOKEN", token)]);
        let encoded = utf8_percent_encode(token, NON_ALPHANUMERIC).to_string();
        for written in [token, &encoded] {
            tab.visit(&format!("{}?token=wrong", served.url()));
            tab.wait_until("!$('#sign-in').hidden && !$('#wrong-token').hidden");
            tab.visit(&format!("{}?token={written}", served.url()));
            tab.wait_until("$('.source img').naturalWidth > 0");
            assert_eq!(tab.text("location.href"), served.url());
        }
        assert_eq!(served.get(&format!("/state?token={encoded}")).status, 200);
        for scheme in ["bearer", "BEARER "] {
            let header = format!("Authorization: {scheme} {token}\r\n");
            assert_eq!(served.get_with("/state", &header).status, 200);
        }
    }
}
