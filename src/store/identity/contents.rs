//! Tells files apart by a few small parts of them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::base::recording::Digests;
use crate::model::sha256_hex;

/// The start of a file, past the header that a recorder rewrites when it is done.
const START: Range<u64> = 32 << 10..48 << 10;
const PART_BYTES: u64 = 16 << 10;

/// 0 for what is no file.
pub fn length(path: &Path) -> u64 {
    path.metadata().ok().filter(|it| it.is_file()).map_or(0, |it| it.len())
}

/// Empty if it cannot be read.
fn read(path: &Path, part: Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; (part.end - part.start) as usize];
    // Opening a pipe would wait for its writer.
    let is_read = !part.is_empty()
        && File::open(path).and_then(|it| it.read_exact_at(&mut bytes, part.start)).is_ok();
    if is_read { bytes } else { Vec::new() }
}

/// A file as it was when it had `bytes`.
#[derive(Clone, Copy)]
pub struct FileVersion<'a> {
    path: &'a Path,
    pub bytes: u64,
}

impl<'a> FileVersion<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, bytes: length(path) }
    }

    /// As it was before it grew.
    pub fn cut_to(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// Its [`START`], or all of a shorter file.
    pub fn start(self) -> Vec<u8> {
        read(self.path, if self.bytes < START.end { 0..self.bytes } else { START })
    }

    pub fn digests(self, start: &[u8]) -> Digests {
        let end = read(self.path, self.bytes.saturating_sub(PART_BYTES)..self.bytes);
        Digests { ends: digest(&[&self.bytes.to_le_bytes(), start, &end]), middle: self.middle() }
    }

    pub fn middle(self) -> String {
        let (from, length) = (self.bytes / 2, PART_BYTES.min(self.bytes / 3));
        digest(&[&read(self.path, from..from + length)])
    }
}

pub struct OnDisk;

impl OnDisk {
    /// Whether two files have the same contents.
    pub fn are_copies(paths: [&Path; 2]) -> bool {
        let [a, b] = paths.map(FileVersion::new);
        a.bytes == b.bytes && a.digests(&a.start()) == b.digests(&b.start())
    }
}

pub fn digest(parts: &[&[u8]]) -> String {
    sha256_hex(&parts.concat())[..16].to_owned()
}
