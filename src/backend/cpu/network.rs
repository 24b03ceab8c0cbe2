//! One model in ONNX Runtime, and the way between its tensors and ours.

use std::fmt::Debug;

use bytemuck::{NoUninit, Pod};
use half::f16;
use ort::session::{Session, SessionInputValue};
use ort::value::{DynValue, PrimitiveTensorElementType, Tensor};

use super::library::environment;
use crate::base::error::{Context, Error, Result};
use crate::base::tensor::{DType, DYNAMIC, Signature};
use crate::model::{FixInputs, Format, ModelFile};

pub struct OrtNetwork {
    session: Session,
    signature: Signature,
}

impl OrtNetwork {
    pub fn load(
        file: &ModelFile,
        fix_inputs: &FixInputs,
        threads: usize,
    ) -> Result<(Self, Signature)> {
        let (Format::Onnx, Some(declared)) = (file.format, &file.declared) else {
            return Err(Error::failure(
                "a TensorRT engine runs only on the GPU back end; for the CPU, pass the ONNX model \
                 that it was built from",
            ));
        };
        let signature =
            Signature { inputs: fix_inputs(&declared.inputs)?, outputs: declared.outputs.clone() };
        let edited = file.is_edited().then(|| file.bytes()).transpose()?;
        let mut network = Self::open(file, edited.as_deref(), signature, threads)?;
        network.measure_outputs(declared)?;
        let signature = network.signature.clone();
        Ok((network, signature))
    }

    /// Runs the `edited` model, if there is one, in place of the file's.
    pub fn open(
        file: &ModelFile,
        edited: Option<&[u8]>,
        signature: Signature,
        threads: usize,
    ) -> Result<Self> {
        let environment = environment()?;
        let open = || -> ort::Result<Session> {
            let builder = Session::builder(&environment)?.with_intra_threads(threads)?;
            // Left to themselves, its idle threads spin.
            let mut builder = builder.with_intra_op_spinning(false)?;
            match edited {
                Some(bytes) => builder.commit_from_memory(bytes),
                None => builder.commit_from_file(&file.path),
            }
        };
        let session = open().map_err(|error| {
            Error::failure(format!(
                "ONNX Runtime cannot load it ({error}); if it lacks an operator or the opset, export \
                 the model with an older opset, or set ORT_DYLIB_PATH to a newer libonnxruntime.so"
            ))
        })?;
        Ok(Self { session, signature })
    }

    /// Where the file leaves shapes open, learns them by running the model once.
    fn measure_outputs(&mut self, declared: &Signature) -> Result<()> {
        let batch = self.signature.inputs[0].shape[0];
        let tensors = declared.inputs.iter().chain(&declared.outputs);
        let mut open_sides = tensors
            .flat_map(|info| info.shape.iter().enumerate())
            .filter(|(_, side)| **side == DYNAMIC);
        if !open_sides.any(|(axis, _)| axis > 0 || batch != DYNAMIC) {
            return Ok(());
        }
        let ones = self.signature.inputs.iter().map(|info| {
            to_value(
                info.dtype,
                info.shape_for(1),
                vec![1.0; info.bytes_for(1) / info.dtype.size()],
            )
        });
        let ones = ones.collect::<Result<Vec<_>>>()?;
        let values =
            self.run(ones.iter()).context("it does not run at this input size (see --imgsz)")?;
        for (info, value) in self.signature.outputs.iter_mut().zip(values) {
            info.shape = value.shape().to_vec();
            if let (DYNAMIC, Some(side @ 1)) = (batch, info.shape.first_mut()) {
                *side = DYNAMIC;
            }
        }
        Ok(())
    }

    /// Both inputs and outputs are in the signature's order.
    pub fn run<'v>(&mut self, inputs: impl Iterator<Item = &'v DynValue>) -> Result<Vec<DynValue>> {
        let names = self.signature.inputs.iter().map(|info| info.name.as_str());
        let inputs: Vec<_> = names.zip(inputs.map(SessionInputValue::from)).collect();
        let mut outputs = self.session.run(inputs).context("ONNX Runtime")?;
        let take = |name: &str| {
            outputs
                .remove(name)
                .ok_or_else(|| Error::failure(format!("no output `{name}` came back")))
        };
        self.signature.outputs.iter().map(|info| info.name.as_str()).map(take).collect()
    }
}

/// `values` as a tensor of `dtype`.
pub fn to_value(dtype: DType, shape: Vec<i64>, values: Vec<f32>) -> Result<DynValue> {
    fn own<T: PrimitiveTensorElementType + Debug + Clone + 'static>(
        shape: Vec<i64>,
        values: Vec<T>,
    ) -> Result<DynValue> {
        Ok(Tensor::from_array((shape, values)).context("ONNX Runtime")?.into_dyn())
    }
    fn encoded<T: Pod>(dtype: DType, values: &[f32]) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&dtype.encode(values))
    }
    match dtype {
        DType::Float32 => own(shape, values),
        DType::Float16 => own::<f16>(shape, encoded(dtype, &values)),
        DType::Uint8 => own(shape, dtype.encode(&values)),
        DType::Int8 => own::<i8>(shape, encoded(dtype, &values)),
        DType::Int32 => own::<i32>(shape, encoded(dtype, &values)),
        DType::Int64 => own::<i64>(shape, encoded(dtype, &values)),
        DType::Bool => own(shape, values.iter().map(|&value| value != 0.0).collect()),
    }
}

pub fn bytes_of(value: &DynValue, dtype: DType) -> Result<&[u8]> {
    fn view<T: PrimitiveTensorElementType + NoUninit>(value: &DynValue) -> Result<&[u8]> {
        Ok(bytemuck::cast_slice(value.try_extract_tensor::<T>().context("ONNX Runtime")?.1))
    }
    match dtype {
        DType::Float32 => view::<f32>(value),
        DType::Float16 => view::<f16>(value),
        DType::Uint8 => view::<u8>(value),
        DType::Int8 => view::<i8>(value),
        DType::Int32 => view::<i32>(value),
        DType::Int64 => view::<i64>(value),
        DType::Bool => view::<bool>(value),
    }
}
