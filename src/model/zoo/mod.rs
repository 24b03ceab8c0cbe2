//! The models that framepipe can fetch by name. Each is downloaded once. DETR comes as weights, from
//! which an ONNX file is written for each input size.

mod detr;
mod download;
mod siglip;
mod yolox;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use download::PinnedFile;
pub use download::{file_sha256, sha256_hex};
pub use siglip::{Siglip, Tokenizer};

use crate::base::error::{Context, Error, Result};
use crate::base::files::{cache_dir, lock_file, write_atomically};
use crate::base::geometry::Size;

/// The name that leaves the choice to us.
const AUTO: &str = "auto";

/// The scores from which a model's boxes are reported, and given to the tracker.
pub struct Thresholds {
    pub conf: f32,
    pub weak: f32,
}

/// `model`, or the one that `auto` stands for. A process chooses once.
pub fn chosen(model: &Path) -> &Path {
    static CHOICE: OnceLock<&str> = OnceLock::new();
    let choose = || match locate(yolox::NANO.name.as_ref(), None) {
        Ok(_) => yolox::NANO.name,
        Err(error) => {
            log::warn!("using {}, which is far slower, in place of {error}", detr::NAME);
            detr::NAME
        }
    };
    let is_auto = model == Path::new(AUTO) && !model.is_file();
    if is_auto { CHOICE.get_or_init(choose).as_ref() } else { model }
}

/// Those of a model that the usual ones do not suit. DETR is sure of nearly all that it proposes.
pub fn thresholds(model: &Path) -> Option<Thresholds> {
    (model == Path::new(detr::NAME)).then_some(Thresholds { conf: 0.8, weak: 0.4 })
}

/// The file for `model`: itself, unless it is the name of a downloadable model.
pub fn locate(model: &Path, size: Option<Size>) -> Result<PathBuf> {
    if model.is_file() {
        Ok(model.to_owned())
    } else if model == Path::new(detr::NAME) {
        cached_detr(size.unwrap_or(detr::DEFAULT_SIZE)).context(detr::NAME)
    } else if Siglip::is_meant_by(model) {
        Siglip::open(model)?.picture_tower()
    } else if let Some(file) = yolox::MODELS.iter().find(|it| model == Path::new(it.name)) {
        cached_onnx(file).context(file.name)
    } else if model.exists() {
        Ok(model.to_owned())
    } else {
        Err(Error::failure(format!(
            "{}: no such file; a model is an .onnx or .engine file, or the downloadable {}{}",
            model.display(),
            Vec::from_iter(names()).join(", "),
            did_you_mean(model)
        )))
    }
}

/// A line for those who run `model` on a CPU or a board, if it is too heavy for one.
pub fn lighter_choice(model: &Path) -> Option<String> {
    (model == Path::new(detr::NAME)).then(|| {
        format!("{} is slow on this machine; -m {} is far lighter", detr::NAME, yolox::NANO.name)
    })
}

fn names() -> impl Iterator<Item = &'static str> {
    [detr::NAME].into_iter().chain(yolox::MODELS.map(|it| it.name)).chain([Siglip::NAME])
}

/// The end of a message: the names that `model` is the start of, or another spelling of.
fn did_you_mean(model: &Path) -> String {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    let typed = plain(model.to_string_lossy().trim_end_matches(".onnx"));
    let is_meant = |name: &&str| match typed.len() {
        0..4 => false,
        // One letter is all that tells yolox-s from yolox-m.
        4..7 => plain(name).starts_with(&typed),
        _ => plain(name).starts_with(&typed) || strsim::osa_distance(&plain(name), &typed) == 1,
    };
    match Vec::from_iter(names().filter(is_meant)).join(" or ") {
        meant if meant.is_empty() => meant,
        meant => format!("; did you mean {meant}?"),
    }
}

fn cached_onnx(file: &PinnedFile) -> Result<PathBuf> {
    let path = cache_dir("models")?.join(file.path);
    let _turn = lock_file(&path.with_extension("lock"))?;
    file.fetch(&path).map(|_| path)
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
        let weights = folder.join(format!("{}.safetensors", detr::NAME));
        detr::WEIGHTS.fetch(&weights)?;
        write_atomically(&path, &detr::write(&weights, size)?)?;
    }
    Ok(path)
}
