//! Keeps the answer to a question off all that it is made from.

use std::path::{Path, PathBuf};

use super::{file, videos};
use crate::base::error::{Context, Result, require};
use crate::base::files::{Identity, spare_store};

/// What a report, a search or a clip reads.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inputs {
    stores: Vec<PathBuf>,
    others: Vec<PathBuf>,
}

impl Inputs {
    pub fn new<'a>(
        stores: &[impl AsRef<Path>],
        others: impl IntoIterator<Item = &'a Path>,
    ) -> Self {
        Self {
            stores: stores.iter().map(|store| store.as_ref().to_owned()).collect(),
            others: others.into_iter().map(Path::to_owned).collect(),
        }
    }

    /// Refuses an output that is named twice, or is one of these, or footage that a store knows.
    pub fn spare<'a>(&self, outputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        let mut taken = Vec::from_iter(self.others.iter().filter_map(|it| Identity::of(it)));
        for output in outputs {
            spare_store(output)?;
            let (Some(identity), shown) = (Identity::of(output), output.display()) else {
                continue;
            };
            require(
                !taken.contains(&identity),
                format_args!("{shown}: this command reads or writes it already; name another file"),
            )?;
            taken.push(identity);
            for path in self.stores.iter().filter(|_| output.is_file()) {
                let Some(store) = file::snapshot(path)? else { continue };
                let is_footage = videos::is_known(&store, &path.with_file_name(""), output);
                require(
                    !is_footage.context(path.display())?,
                    format_args!("{shown} is footage of {}; choose another path", path.display()),
                )?;
            }
        }
        Ok(())
    }
}
