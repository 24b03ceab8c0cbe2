//! Reads a safetensors file a tensor, or a part of one, at a time.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use half::bf16;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::base::error::{Context, Error, Result};
use crate::base::tensor::DType;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub struct Weights {
    file: File,
    header: Metadata,
    /// Where the values begin.
    start: u64,
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let damaged = || {
            let fault = "not a safetensors file, or a truncated one; copy it again";
            Error::failure(format!("{}: {fault}", path.display()))
        };
        let file = File::open(path).context(path.display())?;
        let size = file.metadata().context(path.display())?.len();
        let mut length = [0; 8];
        file.read_exact_at(&mut length, 0).map_err(|_| damaged())?;
        let length = u64::from_le_bytes(length);
        let mut json = vec![0; length.min(MAX_HEADER_BYTES) as usize];
        file.read_exact_at(&mut json, 8).map_err(|_| damaged())?;
        let header: Metadata = serde_json::from_slice(&json).map_err(|_| damaged())?;
        let start = length.saturating_add(8);
        let is_whole = start.checked_add(header.data_len() as u64) == Some(size);
        is_whole.then_some(Self { file, header, start }).ok_or_else(damaged)
    }

    /// The tensors' names, in the alphabet's order.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.header.offset_keys();
        names.sort();
        names
    }

    pub fn has(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    /// The shape of a tensor that must have `N` sides.
    pub fn sides<const N: usize>(&self, name: &str) -> Result<[i64; N]> {
        let wrong = |shape| Error::failure(format!("its weight {name} has the shape {shape:?}"));
        match self.shape(name)? {
            shape if shape.contains(&0) => Err(wrong(shape)),
            shape => shape.try_into().map_err(wrong),
        }
    }

    /// Its shape and its values.
    pub fn tensor(&self, name: &str) -> Result<(Vec<i64>, Vec<f32>)> {
        Ok((self.shape(name)?, self.values(name, 0..usize::MAX)?))
    }

    /// Those of its values that lie in `part`.
    pub fn values(&self, name: &str, part: Range<usize>) -> Result<Vec<f32>> {
        let TensorInfo { dtype, data_offsets: (first, last), .. } = *self.info(name)?;
        let [from, to] = [part.start, part.end]
            .map(|at| first + at.saturating_mul(dtype.bitsize() / 8).min(last - first));
        let mut bytes = vec![0; to - from];
        self.file.read_exact_at(&mut bytes, self.start + from as u64).context(name)?;
        let widen = |&bytes| bf16::from_le_bytes(bytes).to_f32();
        match dtype {
            Dtype::F32 => Ok(bytemuck::pod_collect_to_vec(&bytes)),
            Dtype::F16 => Ok(DType::Float16.decode(&bytes)),
            Dtype::BF16 => Ok(bytes.as_chunks().0.iter().map(widen).collect()),
            _ => Err(Error::failure(format!("its weight {name} is {dtype:?}, and not a float"))),
        }
    }

    fn shape(&self, name: &str) -> Result<Vec<i64>> {
        Ok(self.info(name)?.shape.iter().map(|&side| side as i64).collect())
    }

    fn info(&self, name: &str) -> Result<&TensorInfo> {
        self.header.info(name).ok_or_else(|| Error::failure(format!("its weights lack {name}")))
    }
}
