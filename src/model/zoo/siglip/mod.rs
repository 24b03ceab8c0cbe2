//! SigLIP 2, which gives pictures and texts vectors that can be compared. It is a folder as Hugging
//! Face has it, from which an ONNX file is written for each tower when that is first needed.

mod tokenizer;
mod towers;

use std::path::{Path, PathBuf};

pub use tokenizer::Tokenizer;

use super::download::{PinnedFile, sha256_hex};
use crate::base::error::{Context, Error, Result};
use crate::base::files::{cache_dir, lock_file, read_text, write_atomically};
use crate::base::tensor::DType;
use crate::model::onnx::Weights;

const WEIGHTS_FILE: &str = "model.safetensors";
const TOKENIZER_FILE: &str = "tokenizer.model";
const WEIGHTS: PinnedFile = PinnedFile {
    name: Siglip::NAME,
    site: "https://huggingface.co",
    mirror_variable: "HF_ENDPOINT",
    path: "google/siglip2-base-patch16-224/resolve/75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2/model.safetensors",
    bytes: 1_500_800_904,
    sha256: "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
};
const TOKENIZER: PinnedFile = PinnedFile {
    name: "siglip2's tokenizer",
    path: "google/siglip2-base-patch16-224/resolve/75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2/tokenizer.model",
    bytes: 4_241_003,
    sha256: "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
    ..WEIGHTS
};
const TOKEN_TABLE: &str = "text_model.embeddings.token_embedding.weight";
/// Unless config.json says otherwise.
const HEADS: i64 = 12;
/// So many values of each weight tell a model from any other, and from itself before fine-tuning.
const SAMPLED_VALUES: usize = 256;

pub struct Siglip {
    folder: PathBuf,
    weights: Weights,
}

impl Siglip {
    pub const NAME: &str = "siglip2";
    /// That of the model which [`Self::NAME`] stands for.
    pub const FINGERPRINT: &str = "66731ccac57009f5";

    /// Whether `model` is its name, or a folder of weights.
    pub fn is_meant_by(model: &Path) -> bool {
        model.join(WEIGHTS_FILE).exists() || model == Path::new(Self::NAME) && !model.is_file()
    }

    /// Whether [`Self::open`] would download it.
    pub fn needs_download(model: &Path) -> Result<bool> {
        let has_size = |path: PathBuf, size| path.metadata().is_ok_and(|it| it.len() == size);
        let is_cached = |folder: PathBuf| {
            has_size(folder.join(WEIGHTS_FILE), WEIGHTS.bytes)
                && has_size(folder.join(TOKENIZER_FILE), TOKENIZER.bytes)
        };
        Ok(!model.join(WEIGHTS_FILE).exists() && !is_cached(Self::downloads()?))
    }

    pub fn open(model: &Path) -> Result<Self> {
        if !Self::is_meant_by(model) {
            return Err(Error::usage(format!(
                "{}: expected `{}`, or a folder with SigLIP 2's {WEIGHTS_FILE}",
                model.display(),
                Self::NAME
            )));
        }
        let is_own = model.join(WEIGHTS_FILE).exists();
        let folder = if is_own { model.to_owned() } else { Self::downloads()? };
        if Self::needs_download(model)? {
            let _turn = lock_file(&folder.join("lock"))?;
            WEIGHTS.fetch(&folder.join(WEIGHTS_FILE)).context(Self::NAME)?;
            TOKENIZER.fetch(&folder.join(TOKENIZER_FILE)).context(Self::NAME)?;
        }
        Ok(Self { weights: Weights::open(&folder.join(WEIGHTS_FILE))?, folder })
    }

    fn downloads() -> Result<PathBuf> {
        cache_dir(&format!("models/{}", Self::NAME))
    }

    /// Models with the same one give pictures the same vectors. A float16 copy keeps it.
    pub fn fingerprint(&self) -> Result<String> {
        self.digest("vision_model.")
    }

    /// The ONNX file of the tower that sees pictures.
    pub fn picture_tower(&self) -> Result<PathBuf> {
        self.tower("vision", towers::picture_tower)
    }

    /// The ONNX file of the tower that takes [`Self::token_rows`].
    pub fn text_tower(&self) -> Result<PathBuf> {
        self.tower("text", towers::text_tower)
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        Tokenizer::open(&self.folder.join(TOKENIZER_FILE))
    }

    /// Each token's row of the table, one after another.
    pub fn token_rows(&self, tokens: &[usize]) -> Result<Vec<f32>> {
        let width = self.weights.sides::<2>(TOKEN_TABLE)?[1] as usize;
        let row =
            |token: &usize| self.weights.values(TOKEN_TABLE, token * width..(token + 1) * width);
        Ok(tokens.iter().map(row).collect::<Result<Vec<_>>>()?.concat())
    }

    /// What a cosine is multiplied by, to give the logit that a text fits a picture.
    pub fn logit_scale(&self) -> Result<f32> {
        Ok(self.weights.tensor("logit_scale")?.1.iter().sum::<f32>().exp())
    }

    fn tower(&self, kind: &str, write: fn(&Weights, i64) -> Result<Vec<u8>>) -> Result<PathBuf> {
        let (folder, heads) = (cache_dir("models")?, self.heads(kind)?);
        let size = self.folder.join(WEIGHTS_FILE).metadata().context(self.folder.display())?.len();
        let (digest, version) = (self.digest(&format!("{kind}_model."))?, towers::GRAPH_VERSION);
        let path = folder.join(format!("siglip-{kind}-v{version}-{digest}-{size}-{heads}.onnx"));
        if path.exists() {
            return Ok(path);
        }
        let _turn = lock_file(&folder.join("lock"))?;
        if !path.exists() {
            let graph = write(&self.weights, heads).context(self.folder.display())?;
            write_atomically(&path, &graph)?;
        }
        Ok(path)
    }

    /// The one size that the weights do not show.
    fn heads(&self, kind: &str) -> Result<i64> {
        let path = self.folder.join("config.json");
        if !path.exists() {
            return Ok(HEADS);
        }
        let config: serde_json::Value =
            serde_json::from_str(&read_text(&path)?).context(path.display())?;
        Ok(config[format!("{kind}_config")]["num_attention_heads"].as_i64().unwrap_or(HEADS))
    }

    fn digest(&self, prefix: &str) -> Result<String> {
        let mut sample = Vec::new();
        for name in self.weights.names().iter().filter(|name| name.starts_with(prefix)) {
            let values =
                self.weights.values(name, 0..SAMPLED_VALUES).context(self.folder.display());
            sample.extend(DType::Float16.encode(&values?));
        }
        Ok(sha256_hex(&sample)[..16].to_owned())
    }
}
