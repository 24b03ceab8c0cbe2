//! The last few clips that were made for the page. A player asks for one in many parts.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tokio::sync::Mutex;

use super::connections::Deadline;
use super::reply::{LONGEST, Refusal, giving_way};
use crate::base::error::{Context, Result};

const KEPT: usize = 6;

#[derive(Default)]
pub struct Clips(Arc<Mutex<VecDeque<(String, Clip)>>>);

/// A file that has no name, so that it goes with the program, however that ends.
#[derive(Clone)]
pub struct Clip(Arc<File>);

impl Clip {
    /// It holds for as long as this is kept.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

impl Clips {
    /// That of `key`, which `make` writes if there is none. One is made at a time.
    pub async fn get(
        &self,
        key: String,
        deadline: &Deadline,
        make: impl FnOnce(&Path) -> Result<()> + Send + 'static,
    ) -> Result<Clip, Refusal> {
        deadline.allow(LONGEST);
        let mut kept = self.0.clone().lock_owned().await;
        if let Some((_, clip)) = kept.iter().find(|(own, _)| *own == key) {
            return Ok(clip.clone());
        }
        giving_way(move || {
            let folder = TempDir::with_prefix("framepipe-").context("a folder for the clip")?;
            let path = folder.path().join("clip.mp4");
            make(&path)?;
            let clip = Clip(File::open(&path).context(path.display())?.into());
            kept.truncate(KEPT - 1);
            kept.push_front((key, clip.clone()));
            Ok(clip)
        })
        .await
    }
}
