//! The files of the engine cache, and what its engines are made from.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::backend::BackendPlan;
use crate::backend::cuda::machine::Machine;
use crate::base::error::{Context, Result};
use crate::model::{ModelFile, ModelSet, sha256_hex};

/// One of `models`, to be built for `machine`.
#[derive(Clone, Copy)]
pub struct EngineOrder<'a> {
    pub machine: &'a Machine,
    pub plan: &'a BackendPlan,
    pub models: &'a ModelSet,
    pub file: &'a ModelFile,
}

pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).context(path.display()),
    }
}

pub fn short_hash(text: &str) -> String {
    sha256_hex(text.as_bytes())[..24].to_owned()
}
