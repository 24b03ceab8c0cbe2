//! Paths, and users' text as a part of one.

use std::fs;
use std::path::Path;

pub use crate::base::files::{cannot_write, is_stdout};
use crate::model::sha256_hex;

/// What memory cards and Windows shares do not take in a name.
pub const RESERVED: &str = r#"/\:*?"<>|"#;
/// File systems take 255 bytes, and endings are added.
const LONGEST_NAME: usize = 200;

/// Whether `path` is a folder or is written as one, with a slash at its end.
pub fn names_folder(path: &Path) -> bool {
    path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// Creates the folder that `path` lies in.
pub fn create_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// A source's name as one part of a path. Different names stay different.
pub fn file_name(source: &str) -> String {
    escape(source, if source.chars().all(|letter| letter == '.') { "." } else { "/" })
}

/// `name` with `reserved` letters, `%` and unprintable ones percent-encoded, and the rest kept.
pub fn escape(name: &str, reserved: &str) -> String {
    let escape = |letter: char| {
        let never_text = matches!(letter as u32, 0xFDD0..=0xFDEF) || letter as u16 >= 0xFFFE;
        match letter == '%' || letter.is_control() || never_text || reserved.contains(letter) {
            true => letter.to_string().bytes().map(percent_encoding::percent_encode_byte).collect(),
            false => letter.to_string(),
        }
    };
    name.chars().map(escape).collect()
}

/// `text` as a file's name that is not hidden, and that any disk takes. Different ones stay different.
pub fn portable_name(text: &str) -> String {
    let name = text.replace(|letter| RESERVED.contains(letter), "_");
    let name = name.replace(char::is_control, "_");
    let name = name.trim_start_matches('.');
    match &name[..name.floor_char_boundary(LONGEST_NAME)] {
        whole if whole == text && !text.is_empty() => whole.to_owned(),
        changed => format!("{changed}-{}", &sha256_hex(text.as_bytes())[..8]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_inside_its_folder() {
        assert_eq!(file_name("../a b/é%\n"), "..%2Fa b%2Fé%25%0A");
        assert_eq!(file_name(".."), "%2E%2E");
    }
}
