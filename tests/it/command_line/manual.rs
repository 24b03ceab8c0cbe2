//! The commands that the manual shows.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::support::Scratch;

/// The arguments of each command that starts a line of a code block, or stands in backquotes.
fn commands(page: &str) -> Vec<Vec<OsString>> {
    let page = page.replace("\\\n", " ");
    let parts = page.split("```").enumerate().flat_map(|(at, part)| match at % 2 {
        0 => Vec::from_iter(part.split('`').skip(1).step_by(2)),
        _ => Vec::from_iter(part.lines().map(str::trim)),
    });
    let lines = parts.filter_map(|part| part.strip_prefix("framepipe "));
    lines.map(|line| gst::glib::shell_parse_argv(line.trim_end_matches('&')).unwrap()).collect()
}

#[test]
fn every_command_in_the_manual_has_only_flags_that_exist() {
    let (scratch, root) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain([root.join("README.md")]).map(|page| fs::read_to_string(page).unwrap());
    let commands = Vec::from_iter(pages.flat_map(|page| commands(&page)));
    assert!(commands.len() > 50, "only {} were found", commands.len());
    for arguments in commands {
        // The help comes once all before it has been read.
        let outcome = scratch.command("").args(&arguments).arg("--help").output().unwrap();
        let said = String::from_utf8_lossy(&outcome.stderr);
        assert!(outcome.status.success(), "{arguments:?}: {said}");
    }
}
