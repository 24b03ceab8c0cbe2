//! Keeps a change that came over HTTP in the config file.

use super::roster::Roster;
use crate::base::error::{Context, Error, Result};
use crate::config::edit::{ConfigFile, Edit};
use crate::service::Saved;

impl Roster {
    /// Makes `edit` in the file as it is now. Whatever else was changed there waits for a reload.
    pub(super) fn save(&mut self, edit: &Edit) -> Result<Saved> {
        let Some(path) = self.config.reloadable_file() else { return Ok(Saved::NoFile) };
        let old = ConfigFile::read(path, &self.config)?;
        let loaded = self.loaded.as_ref().unwrap_or(&old.text).clone();
        let loaded = ConfigFile::with_text(path, loaded, &self.config)?;
        let edited = |file: &ConfigFile| file.edited(edit, &loaded, &self.config);
        let Some((new, loaded)) = edited(&old)?.zip(edited(&loaded)?) else {
            return Ok(Saved::EditedByHand);
        };
        let at_next_start = |file: &ConfigFile| {
            let mut config = (self.overrides)(file.config.clone())?;
            config.name_sources_like(&self.config);
            Ok::<_, Error>(config)
        };
        let next = at_next_start(&new)?;
        let is_overridden = match edit.is_delete() {
            true => !edit.targets(&next).is_empty(),
            false => old.config != new.config && at_next_start(&old)? == next,
        };
        if is_overridden {
            return Ok(Saved::Overridden);
        } else if edit.source.as_ref().is_some_and(|source| next.source(source).is_none()) {
            return Ok(Saved::SourceNotInFile);
        }
        let check = || self.check_rules(&next, &next.sources_of_rules());
        next.check().and_then(|()| check()).context(path.display())?;
        new.write()?;
        self.loaded = Some(loaded.text);
        Ok(Saved::Yes)
    }
}
