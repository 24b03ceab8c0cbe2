//! Which model made a store's vectors. Those of two models cannot be compared.

use std::path::{Path, PathBuf};

use crate::base::error::{Context, Error, Result};
use crate::model::{Siglip, file_sha256};

/// A model, as a store names the maker of its vectors.
#[derive(Debug, Clone, PartialEq)]
pub struct VectorModel {
    /// A name, or an absolute path.
    pub path: String,
    pub fingerprint: String,
}

/// `path` is what `siglip` was opened as.
pub fn of_siglip(path: &Path, siglip: &Siglip) -> Result<VectorModel> {
    Ok(VectorModel { path: recorded(path), fingerprint: siglip.fingerprint()? })
}

/// That of `reid`.
pub fn of_file(path: &Path) -> Result<VectorModel> {
    if Siglip::is_meant_by(path) {
        return of_siglip(path, &Siglip::open(path)?);
    }
    let fingerprint = file_sha256(path).context(path.display())?;
    Ok(VectorModel { path: recorded(path), fingerprint })
}

fn recorded(path: &Path) -> String {
    path.canonicalize().unwrap_or(path.to_owned()).to_string_lossy().into_owned()
}

/// Refuses a `store` whose vectors were `made_by` another model than `ours`.
pub fn check_same(store: &Path, made_by: Option<VectorModel>, ours: &VectorModel) -> Result<()> {
    let Some(theirs) = made_by.filter(|it| it.fingerprint != ours.fingerprint) else {
        return Ok(());
    };
    let name = |it: &VectorModel| format!("{} ({})", it.path, it.fingerprint);
    Err(Error::usage(format!(
        "{} has the vectors of another model, {}, which cannot be compared with those of {}; give \
         that one as search_model, or use another store",
        store.display(),
        name(&theirs),
        name(ours)
    )))
}

/// Where the model is that the store's vectors were `made_by`, which may be on another machine.
pub fn locate(store: &Path, made_by: &VectorModel) -> Result<PathBuf> {
    let path = PathBuf::from(&made_by.path);
    if Siglip::is_meant_by(&path) {
        Ok(path)
    } else if made_by.fingerprint == Siglip::FINGERPRINT {
        Ok(Siglip::NAME.into())
    } else {
        Err(Error::usage(format!(
            "{} has the vectors of the model {}, which is not there; give its folder as search_model",
            store.display(),
            path.display()
        )))
    }
}
