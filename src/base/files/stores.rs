//! Keeps every output off a store, and off the files that SQLite has beside one.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{destination, resolve};
use crate::base::error::{Error, Result};

/// What SQLite adds to a database's name for its other files.
const SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// The files that SQLite may keep beside `store`.
pub fn beside_store(store: &Path) -> [PathBuf; 3] {
    SUFFIXES.map(|suffix| {
        let mut name = resolve(store).into_os_string();
        name.push(suffix);
        name.into()
    })
}

/// Refuses the output `path` if it is a database or a part of one; `-` is stdout.
pub fn spare_store(path: &Path) -> Result<()> {
    let path = if path == Path::new("-") { Path::new("/dev/stdout") } else { path };
    if is_database(&destination(path)) {
        return Err(Error::usage(format!("{} is a database; choose another path", path.display())));
    }
    spare_store_parts(path)
}

/// Refuses `path` if SQLite uses that name for a database beside it.
pub fn spare_store_parts(path: &Path) -> Result<()> {
    let name = resolve(path).into_os_string();
    let stem = SUFFIXES.iter().find_map(|suffix| name.as_bytes().strip_suffix(suffix.as_bytes()));
    match stem.map(|stem| Path::new(OsStr::from_bytes(stem))).filter(|it| is_database(it)) {
        Some(store) => Err(Error::usage(format!(
            "{} is a part of {}, which is a database; choose another path",
            path.display(),
            store.display()
        ))),
        None => Ok(()),
    }
}

/// It goes by the header, as SQLite cannot say while the file is locked or damaged.
fn is_database(path: &Path) -> bool {
    let mut header = [0; 16];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header == *b"SQLite format 3\0"
}
