//! A config file as it is on disk now, and replacing it in one step.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use super::change::Edit;
use super::{document, merge};
use crate::base::error::{Context, Error, Result};
use crate::base::files::{MAX_TEXT_BYTES, read_text};
use crate::config::Config;
use crate::config::parse::parse;

/// A config file's text, and what it says.
pub struct ConfigFile {
    path: PathBuf,
    pub text: String,
    /// Its sources have the names that they have in the run.
    pub config: Config,
}

impl ConfigFile {
    /// The text of the file that `config` came from, if edits may be saved there.
    pub fn text_of(config: &Config) -> Option<String> {
        read_text(config.reloadable_file().filter(|_| config.has_control())?).ok()
    }

    pub fn read(path: &Path, running: &Config) -> Result<Self> {
        Self::with_text(path, read_text(path)?, running)
    }

    /// What the file would be with `edit`, or `None` if that would undo what was done by hand since
    /// the run `loaded` it.
    pub fn edited(&self, edit: &Edit, loaded: &Self, running: &Config) -> Result<Option<Self>> {
        edit.check(&self.config)?;
        let [then, now] = [loaded, self].map(|it| merge::written(&it.text, &it.config, edit));
        let Some(kept) = merge::untouched(edit, then.as_ref(), now.as_ref()) else {
            return Ok(None);
        };
        let text = document::edited(&self.text, &self.config, edit, &kept);
        let text = text.context(self.path.display())?;
        if text.len() as u64 > MAX_TEXT_BYTES {
            let path = self.path.display();
            return Err(Error::usage(format!("{path} would be larger than the limit of 1 MiB")));
        }
        Self::with_text(&self.path, text, running).map(Some)
    }

    pub fn with_text(path: &Path, text: String, running: &Config) -> Result<Self> {
        let mut config = parse(&text).context(path.display())?;
        config.name_sources_like(running);
        Ok(Self { path: path.to_owned(), text, config })
    }

    /// Replaces the file, or what it links to, whole or not at all. It keeps its mode, and its owner
    /// where this user may give files away.
    pub fn write(&self) -> Result<()> {
        let write = || -> io::Result<()> {
            let path = self.path.canonicalize()?;
            // A rename would replace even a file that is marked read-only.
            let old = File::options().write(true).open(&path)?.metadata()?;
            let mut new = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
            let _ = fchown(&new, None, Some(old.gid()));
            let _ = fchown(&new, Some(old.uid()), None);
            new.as_file().set_permissions(old.permissions())?;
            new.write_all(self.text.as_bytes())?;
            new.as_file().sync_all()?;
            new.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot replace {}", self.path.display()))
    }
}
