//! The model that framepipe can fetch by name. Its weights are downloaded once, and an ONNX file is
//! written from them for each input size.

mod detr;
mod download;

use std::fs;
use std::path::{Path, PathBuf};

pub use download::sha256_hex;

use crate::base::error::{Context, Error, Result};
use crate::base::files::{cache_dir, lock_file, write_atomically};
use crate::base::geometry::Size;

/// The file for `model`: itself, unless it is the name of a downloadable model.
pub fn locate(model: &Path, size: Option<Size>) -> Result<PathBuf> {
    if model.is_file() {
        Ok(model.to_owned())
    } else if model == Path::new(detr::NAME) {
        cached_detr(size.unwrap_or(detr::DEFAULT_SIZE)).context(detr::NAME)
    } else if model.exists() {
        Ok(model.to_owned())
    } else {
        Err(Error::failure(format!(
            "{}: no such file; a model is an .onnx or .engine file, or the downloadable {}",
            model.display(),
            detr::NAME
        )))
    }
}

fn cached_detr(size: Size) -> Result<PathBuf> {
    if size.width.max(size.height) > detr::MAX_SIDE {
        return Err(Error::usage(format!(
            "imgsz is {size}; the limit is {} a side",
            detr::MAX_SIDE
        )));
    }
    let folder = cache_dir("models")?;
    let path = folder.join(format!("{}-v{}-{size}.onnx", detr::NAME, detr::GRAPH_VERSION));
    if path.exists() {
        return Ok(path);
    }
    let _turn = lock_file(&folder.join("lock"))?;
    if !path.exists() {
        let weights = weights(&folder.join(format!("{}.safetensors", detr::NAME)))?;
        write_atomically(&path, &detr::write(&weights, size)?)?;
    }
    Ok(path)
}

fn weights(path: &Path) -> Result<Vec<u8>> {
    let file = detr::WEIGHTS;
    if let Some(cached) = fs::read(path).ok().filter(|bytes| sha256_hex(bytes) == file.sha256) {
        return Ok(cached);
    }
    let endpoint = std::env::var("HF_ENDPOINT").ok().filter(|endpoint| !endpoint.is_empty());
    log::info!(
        "downloading {} ({} MB, once) to {}",
        file.repository,
        file.bytes / 1_000_000,
        path.display()
    );
    let bytes = file.download(endpoint.as_deref().unwrap_or(download::HUB)).map_err(|error| {
        // A mirror's address may hold a password, so it is named and not shown.
        Error::failure(format!(
            "cannot download it from {}: {error}\nSet HF_ENDPOINT to a mirror, save {} as {}, or pass a \
             model of your own with --model",
            if endpoint.is_some() { "HF_ENDPOINT" } else { download::HUB },
            file.url(download::HUB),
            path.display()
        ))
    })?;
    write_atomically(path, &bytes)?;
    Ok(bytes)
}
