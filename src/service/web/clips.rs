//! The last few clips that were made for the page. A player asks for one in many parts.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;
use tokio::sync::Mutex;

use super::connections::Deadline;
use super::reply::{LONGEST, Refusal, blocking};
use crate::base::error::{Context, Result};

const KEPT: usize = 6;
const NAME: &str = "clip.mp4";

#[derive(Default)]
pub struct Clips(Arc<Mutex<VecDeque<(String, TempDir)>>>);

impl Clips {
    /// The file of `key`, which `make` writes if there is none. One is made at a time.
    pub async fn get(
        &self,
        key: String,
        deadline: &Deadline,
        make: impl FnOnce(&Path) -> Result<()> + Send + 'static,
    ) -> Result<PathBuf, Refusal> {
        deadline.allow(LONGEST);
        let mut kept = self.0.clone().lock_owned().await;
        if let Some((_, folder)) = kept.iter().find(|(own, _)| *own == key) {
            return Ok(folder.path().join(NAME));
        }
        blocking(move || {
            let folder = TempDir::with_prefix("framepipe-").context("a folder for the clip")?;
            let path = folder.path().join(NAME);
            make(&path)?;
            kept.truncate(KEPT - 1);
            kept.push_front((key, folder));
            Ok(path)
        })
        .await
    }
}
