//! A model's file: an ONNX graph, or a TensorRT plan with or without Ultralytics' prefix.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::bytes::Bytes;

use super::metadata::Metadata;
use super::onnx::rows::Padding;
use super::onnx::{self, Declared};
use super::zoo::sha256_hex;
use crate::base::error::{Context, Error, Result};
use crate::base::tensor::Signature;

/// Protocol buffers end here, and so do the engines of vision models.
const MAX_MODEL_BYTES: u64 = 2 << 30;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Onnx,
    Engine,
}

/// A model's file, checked but not loaded.
#[derive(Debug, Clone, Default)]
pub struct ModelFile {
    pub name: Arc<str>,
    pub path: PathBuf,
    pub format: Format,
    /// The tensors of an ONNX file. Any of their dimensions may be open.
    pub declared: Option<Signature>,
    /// The ONNX graph has float16 weights or tensors.
    pub has_half: bool,
    /// The files beside it that hold its weights.
    pub(super) weight_files: Vec<PathBuf>,
    /// Set if the file's output has an open number of rows, which `declared` and `bytes` fix.
    padding: Option<Padding>,
    /// The batch that `declared` and `bytes` have in place of the file's open one.
    batch: Option<i64>,
    pub(super) metadata: Metadata,
}

impl ModelFile {
    /// With `gives_rows`, the user has said that its output has a row for each object.
    pub fn open(name: Arc<str>, path: PathBuf, gives_rows: bool) -> Result<Self> {
        Self::examine(name, path.clone(), gives_rows).context(path.display())
    }

    /// Whether the graph to run is not the file's, so that it must be loaded from [`Self::bytes`].
    pub fn is_edited(&self) -> bool {
        self.padding.is_some()
    }

    /// The most frames that it handles in one batch, if that is fewer than its shapes allow.
    pub fn largest_batch(&self) -> Option<usize> {
        self.metadata.largest_batch
    }

    /// What TensorRT is to build an engine of, for batches up to `batch`. Where the batch must be
    /// fixed, a single crop pays for all of it, so it is small, and smaller on a board.
    pub fn for_engine(&self, batch: usize, is_board: bool) -> Self {
        let mut file = self.clone();
        if let Some(declared) = file.declared.as_mut().filter(|_| self.metadata.fixed_engine_batch)
        {
            let batch = batch.min(if is_board { 4 } else { 32 });
            for info in declared.inputs.iter_mut().chain(&mut declared.outputs) {
                info.shape = info.shape_for(batch);
            }
            file.batch = Some(batch as i64);
        }
        file
    }

    /// What tells it from any other in the cache of engines, and its graph. SigLIP is too large to
    /// read at every start, and has nothing for INT8.
    pub fn digest_and_graph(&self) -> Result<(String, onnx::proto::Graph)> {
        let Some(batch) = self.batch else {
            let bytes = self.bytes()?;
            return Ok((sha256_hex(&bytes), onnx::graph_of(bytes.into())));
        };
        let about = fs::metadata(&self.path).context("cannot read the model")?;
        let text = format!("{:?} {} {} {batch}", self.path.file_name(), about.len(), about.mtime());
        Ok((sha256_hex(text.as_bytes()), onnx::proto::Graph::default()))
    }

    /// The ONNX model with all its weights and as `declared`, or the plan without any prefix.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let bytes = read(&self.path)?;
        let whole = match self.format {
            Format::Onnx if self.weight_files.is_empty() => bytes.into(),
            Format::Onnx => onnx::inline_weights(&bytes, &self.path.with_file_name(""))?,
            Format::Engine => split_prefix(&bytes).1.to_vec(),
        };
        match (&self.padding, self.batch) {
            (Some(padding), _) => padding.apply(&whole),
            (None, Some(batch)) => onnx::with_batch(&whole, batch),
            (None, None) => Ok(whole),
        }
    }

    fn examine(name: Arc<str>, path: PathBuf, gives_rows: bool) -> Result<Self> {
        let (format, bytes) = (format_of(&path), read(&path)?);
        let mut file = Self { name, path, format, ..Self::default() };
        if format == Format::Engine {
            let (keys, plan) = split_prefix(&bytes);
            if !is_plan(plan) || is_cut_short(plan) {
                return Err(not_a_model(&bytes, format));
            }
            return Ok(Self { metadata: Metadata::from_json(&keys)?, ..file });
        }
        let model = onnx::parse(bytes.clone()).ok_or_else(|| not_a_model(&bytes, format))?;
        let Declared { mut signature, metadata, has_half, weight_files, has_open_rows } =
            onnx::declared(model)?;
        file.padding = Padding::of(&signature).filter(|_| has_open_rows || gives_rows);
        if let Some(padding) = &file.padding {
            signature.outputs = vec![padding.output()];
        }
        let folder = file.path.with_file_name("");
        file.weight_files = weight_files.iter().map(|name| folder.join(name)).collect();
        Ok(Self { declared: Some(signature), has_half, metadata, ..file })
    }
}

fn format_of(path: &Path) -> Format {
    let extension = path.extension().unwrap_or_default();
    let is_engine =
        ["engine", "plan", "trt"].iter().any(|known| extension.eq_ignore_ascii_case(known));
    if is_engine { Format::Engine } else { Format::Onnx }
}

fn read(path: &Path) -> Result<Bytes> {
    let about = fs::metadata(path).context("cannot read the model")?;
    if !about.is_file() {
        return Err(Error::failure("not a file; a model is an .onnx or .engine file"));
    }
    if about.len() > MAX_MODEL_BYTES {
        return Err(Error::failure("larger than the limit of 2 GiB"));
    }
    fs::read(path).map(Bytes::from).context("cannot read the model")
}

/// Ultralytics puts a little-endian length and that much JSON before the plan.
fn split_prefix(bytes: &[u8]) -> (serde_json::Map<String, serde_json::Value>, &[u8]) {
    let prefixed = || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (json, plan) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((serde_json::from_slice(json).ok()?, plan))
    };
    prefixed().unwrap_or((serde_json::Map::new(), bytes))
}

/// Plans begin with `ptrt` or `ftrt`, depending on the version.
fn is_plan(bytes: &[u8]) -> bool {
    bytes.get(1..4) == Some(b"trt")
}

/// TensorRT 8.5's header ends with the length of the rest. Other versions are left to TensorRT.
fn is_cut_short(plan: &[u8]) -> bool {
    let header =
        plan.strip_prefix(b"ptrt\0\0\0\0\xe8\0\0\0\0\0\0\0").and_then(<[u8]>::split_first_chunk);
    header.is_some_and(|(length, rest)| u64::from_le_bytes(*length) > rest.len() as u64)
}

/// Says what the file is instead.
fn not_a_model(bytes: &Bytes, expected: Format) -> Error {
    Error::failure(match expected {
        _ if bytes.is_empty() => "the file is empty; copy or export the model again",
        _ if bytes.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"
        }
        _ if bytes.starts_with(b"PK\x03\x04") => {
            "this is a PyTorch checkpoint or another zip archive; export the model to ONNX, \
             as with `yolo export format=onnx`"
        }
        Format::Onnx if is_plan(split_prefix(bytes).1) => {
            "this is a TensorRT engine, not ONNX; rename it to end in .engine"
        }
        Format::Onnx => "not an ONNX model, or a truncated or damaged one; copy or export it again",
        Format::Engine if onnx::parse(bytes.clone()).is_some() => {
            "this is an ONNX model, not a TensorRT engine; rename it to end in .onnx"
        }
        Format::Engine => {
            "not a TensorRT engine, or a truncated or damaged one; copy it again, or pass the ONNX \
             model to have an engine built"
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_that_asks_for_it_gets_a_fixed_batch_for_its_engine() {
        for (asks, is_board, expected) in
            [("true", false, 32), ("true", true, 4), ("false", false, -1)]
        {
            let (graph, path) =
                (onnx::GraphWriter::default(), tempfile::NamedTempFile::new().unwrap());
            let input = graph.input("in", onnx::proto::FLOAT, &[-1, 5]);
            graph.output("out", input, onnx::proto::FLOAT, &[-1, 5]);
            fs::write(&path, graph.finish(&[("fixed_engine_batch", asks)])).unwrap();
            let open = || ModelFile::open("model".into(), path.path().into(), false).unwrap();
            let file = open().for_engine(64, is_board);
            fs::write(&path, file.bytes().unwrap()).unwrap();
            assert_eq!(open().declared, file.declared);
            let Signature { inputs, outputs } = file.declared.unwrap();
            assert_eq!([&inputs[0].shape[..], &outputs[0].shape], [[expected, 5]; 2]);
        }
    }

    #[test]
    fn an_ultralytics_prefix_gives_names_and_is_left_off_the_plan() {
        let folder = tempfile::tempdir().unwrap();
        let (json, plan) = (br#"{"task": "detect", "names": {"0": "bolt"}}"#, b"ptrt and the rest");
        let prefixed = [&(json.len() as u32).to_le_bytes()[..], json, plan].concat();
        for (contents, names) in [(&prefixed[..], Some(vec!["bolt".to_owned()])), (plan, None)] {
            let path = folder.path().join("model.engine");
            fs::write(&path, contents).unwrap();
            let file = ModelFile::open("model".into(), path, false).unwrap();
            assert_eq!(file.format, Format::Engine);
            assert_eq!(file.bytes().unwrap(), plan);
            assert_eq!(file.metadata.names, names);
        }
    }
}
