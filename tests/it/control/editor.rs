//! The page's editor, with control.

use serde_json::{Value, json};

use super::{STEADY, has_counted, wait_for_source};
use crate::live_page::browser::Browser;
use crate::live_page::{Served, TOKEN};
use crate::outputs::walk;

#[test]
fn lines_and_zones_are_drawn_moved_and_deleted_with_the_keys_that_they_have() {
    let scratch = walk();
    let keys = "anchor = 'center'\ndirections = ['west', '<b>east'] # named\nclasses = 0\n";
    scratch.write("c.toml", format!("{STEADY}{keys}"));
    let served = Served::with_token(&scratch, "-c c.toml --realtime --control", &[]);
    let mut tab = Browser::open(&scratch, &format!("{}?token={TOKEN}", served.url()), 1280, 800);
    tab.wait_until(
        "!$('.counts .edit').disabled && $('#events').innerText.includes('crossed <b>east')",
    );
    assert!(tab.text("$('.counts .figures').innerText").contains("west"));

    tab.click(".counts .edit");
    tab.wait_until("$('#editor').open && $('#sheet img').naturalWidth > 0");
    tab.click("#undo");
    tab.click_at("#sheet", 0.6, 0.9);
    tab.screenshot("edit");
    tab.click("#save");
    tab.wait_until("!$('#editor').open");
    let to = &served.json("/lines/gate")["to"];
    assert!((to[0].as_f64().unwrap() - 0.6).abs() < 0.01, "{to}");
    let saved = STEADY.replace("[0.50, 1]", &format!("[{}, {}]", to[0], to[1]));
    assert_eq!(scratch.read("c.toml"), saved + &keys.replace("= 0", "= [0]"));

    tab.resize(375, 700);
    tab.click("[data-draw=zone]");
    for [x, y] in [[0.05, 0.3], [0.4, 0.3], [0.4, 0.95], [0.05, 0.95]] {
        tab.click_at("#sheet", x, y);
    }
    tab.fill("#rule-name", "a/b?c#");
    let whole = scratch.read("c.toml");
    scratch.write("c.toml", "[[half typed");
    tab.click("#save");
    tab.wait_until("$('#rule-problem').innerText.includes('c.toml')");
    tab.screenshot("edit-refused");
    scratch.write("c.toml", &whole);
    tab.click("#save");
    let steady = wait_for_source(&served, "steady", has_counted("a/b?c#"));
    assert_eq!(steady["id"], 0);

    tab.wait_until("!$('#editor').open && !$('.counts .zone .edit').disabled");
    tab.screenshot("saved");
    tab.click(".counts .zone .edit");
    tab.wait_until("$('#editor').open");
    tab.value("window.confirm = () => true");
    tab.click("#delete");
    tab.wait_until("$('.counts .zone') === null");
    assert_eq!((served.json("/zones"), scratch.read("c.toml")), (json!([]), whole));
    assert_eq!(tab.complaints, Vec::<Value>::new());
}
