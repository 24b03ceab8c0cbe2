//! How many frames a folder will give, taking the files that were opened so far for typical.

use std::collections::HashMap;
use std::sync::Mutex;

use super::entries::PlaylistItem;
use crate::base::sync::lock;

pub struct FolderProgress {
    /// The bytes of all files; `None` if they are repeated.
    pub bytes: Option<u64>,
    pub max_frames: Option<u64>,
    /// The frames of each file that has told them, and the sums of their frames and bytes.
    pub known: Mutex<(HashMap<usize, u64>, [u64; 2])>,
}

impl FolderProgress {
    /// The estimate, now that `file` is known to have about `frames`.
    pub fn expect(&self, file: &PlaylistItem, frames: u64) -> Option<u64> {
        let (files, [all_frames, bytes]) = &mut *lock(&self.known);
        let before = files.insert(file.number, frames);
        *all_frames = *all_frames + frames - before.unwrap_or(0);
        *bytes += if before.is_none() { file.bytes } else { 0 };
        let rate = *all_frames as f64 / (*bytes).max(1) as f64;
        let expected = self.bytes.map(|bytes| (rate * bytes as f64).round() as u64);
        expected.into_iter().chain(self.max_frames).min()
    }
}
