//! Fixes the batch of a model that leaves it open.

use prost::Message;

use super::proto;
use super::rewrite::{GRAPH, INPUT, OUTPUT, rewrite};
use crate::base::error::{Context, Result};

/// The encoded `model`, whose inputs and outputs begin with a side of `batch`.
pub fn with_batch(model: &[u8], batch: i64) -> Result<Vec<u8>> {
    let fix = |encoded: &[u8]| {
        let mut value = proto::ValueInfo::decode(encoded).context("damaged")?;
        let tensor = value.kind.as_mut().and_then(|kind| kind.tensor_type.as_mut());
        if let Some(first) = tensor.and_then(|tensor| tensor.shape.as_mut()?.dim.first_mut()) {
            *first = proto::Dimension { dim_value: Some(batch), dim_param: None };
        }
        Ok(value.encode_to_vec())
    };
    rewrite(model, GRAPH, |graph| rewrite(&rewrite(graph, INPUT, fix)?, OUTPUT, fix))
}
