//! Tensor types and shapes, and what a back end hands over for each output.

use std::fmt;

use half::f16;
use serde::Serialize;

/// The type of a tensor's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    Float32,
    Float16,
    Uint8,
    Int8,
    Int32,
    Int64,
    Bool,
}

impl DType {
    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::Uint8 | Self::Int8 | Self::Bool => 1,
            Self::Float16 => 2,
            Self::Float32 | Self::Int32 => 4,
            Self::Int64 => 8,
        }
    }

    /// `values` as elements of this type, rounded to the nearest.
    pub(crate) fn encode(self, values: &[f32]) -> Vec<u8> {
        fn each<const N: usize>(values: &[f32], to: impl Fn(f32) -> [u8; N]) -> Vec<u8> {
            values.iter().map(|&value| to(value)).collect::<Vec<_>>().into_flattened()
        }
        match self {
            Self::Float32 => bytemuck::cast_slice(values).to_vec(),
            Self::Float16 => each(values, |v| f16::from_f32(v).to_ne_bytes()),
            Self::Uint8 => each(values, |v| [v.round_ties_even() as u8]),
            Self::Int8 => each(values, |v| (v.round_ties_even() as i8).to_ne_bytes()),
            Self::Int32 => each(values, |v| (v.round_ties_even() as i32).to_ne_bytes()),
            Self::Int64 => each(values, |v| (v.round_ties_even() as i64).to_ne_bytes()),
            Self::Bool => each(values, |v| [u8::from(v != 0.0)]),
        }
    }

    /// Elements of this type as floats.
    pub(crate) fn decode(self, bytes: &[u8]) -> Vec<f32> {
        fn each<const N: usize>(bytes: &[u8], from: impl Fn([u8; N]) -> f32) -> Vec<f32> {
            bytes.as_chunks().0.iter().map(|&element| from(element)).collect()
        }
        match self {
            Self::Float32 => each(bytes, f32::from_ne_bytes),
            Self::Float16 => each(bytes, |b| f16::from_ne_bytes(b).to_f32()),
            Self::Uint8 | Self::Bool => each(bytes, |[b]| f32::from(b)),
            Self::Int8 => each(bytes, |b| f32::from(i8::from_ne_bytes(b))),
            Self::Int32 => each(bytes, |b| i32::from_ne_bytes(b) as f32),
            Self::Int64 => each(bytes, |b| i64::from_ne_bytes(b) as f32),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A dimension that the model leaves open.
pub const DYNAMIC: i64 = -1;

/// One of a model's inputs or outputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its name in the model.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// The batch comes first; -1 marks an open dimension. In a loaded model only the batch is open.
    pub shape: Vec<i64>,
}

impl TensorInfo {
    /// The shape for a batch of `frames`.
    pub(crate) fn shape_for(&self, frames: usize) -> Vec<i64> {
        self.shape.iter().map(|&side| if side == DYNAMIC { frames as i64 } else { side }).collect()
    }

    /// The size in bytes for a batch of `frames`.
    pub(crate) fn bytes_for(&self, frames: usize) -> usize {
        self.shape_for(frames).iter().product::<i64>() as usize * self.dtype.size()
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:?}", self.name, self.dtype, self.shape)
    }
}

/// A model's inputs and outputs, in its own order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Signature {
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
}

/// One frame's share of an output tensor, on the host.
#[derive(Debug, Clone, PartialEq)]
pub struct Tensor {
    pub dtype: DType,
    pub bytes: Vec<u8>,
}

impl Tensor {
    pub fn to_f32(&self) -> Vec<f32> {
        self.dtype.decode(&self.bytes)
    }
}
