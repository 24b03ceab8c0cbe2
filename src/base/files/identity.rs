//! Tells whether two paths lead to the same file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// What a path leads to, whatever its spelling.
#[derive(PartialEq, Eq, Hash)]
pub enum Identity {
    Existing { device: u64, inode: u64 },
    New(PathBuf),
}

impl Identity {
    /// `None` for pipes, terminals and devices, which hold nothing to overwrite.
    pub fn of(path: &Path) -> Option<Self> {
        match fs::metadata(path).or_else(|_| fs::metadata(resolve(path))) {
            Ok(found) if found.is_file() || found.is_dir() => {
                Some(Self::Existing { device: found.dev(), inode: found.ino() })
            }
            Ok(_) => None,
            Err(_) => Some(Self::New(resolve(path))),
        }
    }
}

/// Where `path` would be created: absolute, with links followed, also those that dangle.
pub fn resolve(path: &Path) -> PathBuf {
    fn walk(at: &mut PathBuf, path: &Path, links_left: &mut u32) {
        for part in path.components() {
            if part == Component::ParentDir {
                at.pop();
                continue;
            }
            at.push(part);
            if let Some(target) = fs::read_link(&at).ok().filter(|_| *links_left > 0) {
                *links_left -= 1;
                at.pop();
                walk(at, &target, links_left);
            }
        }
    }
    let mut at = std::env::current_dir().unwrap_or_default();
    // The kernel gives up on a loop of links at the same number.
    walk(&mut at, path, &mut 40);
    at
}
