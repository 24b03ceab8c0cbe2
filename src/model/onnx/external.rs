//! Puts weights that an export keeps in a separate file (`model.onnx.data`) back into the model,
//! so that a parser that is handed only bytes sees all of it.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path};

use prost::Message;

use super::proto;
use super::rewrite::{GRAPH, INITIALIZER, rewrite};
use crate::base::error::{Context, Error, Result};

/// `model` with its weights read in from `folder`.
pub fn inline_weights(model: &[u8], folder: &Path) -> Result<Vec<u8>> {
    rewrite(model, GRAPH, |graph| {
        rewrite(graph, INITIALIZER, |tensor| inline_tensor(tensor, folder))
    })
}

fn inline_tensor(encoded: &[u8], folder: &Path) -> Result<Vec<u8>> {
    let mut tensor = proto::Tensor::decode(encoded).context("a weight")?;
    let entries = std::mem::take(&mut tensor.external_data);
    let entry = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
    let Some(location) = entry("location").map(Path::new) else { return Ok(encoded.to_vec()) };
    if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(Error::failure(format!(
            "its weights file {} lies outside its folder",
            location.display()
        )));
    }
    let path = folder.join(location);
    let subject = || format!("its weights file {}", path.display());
    let number = |key| entry(key).map(|text| text.parse::<u64>()).transpose().with_context(subject);
    let offset = number("offset")?.unwrap_or(0);
    let available = fs::metadata(&path).with_context(subject)?.len().saturating_sub(offset);
    let length = number("length")?.unwrap_or(available);
    if length > available {
        return Err(Error::failure(format!("{} is truncated; copy it again", subject())));
    }
    let mut data = vec![0; length as usize];
    fs::File::open(&path)
        .and_then(|file| file.read_exact_at(&mut data, offset))
        .with_context(subject)?;
    tensor.raw_data = data.into();
    Ok(tensor.encode_to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::onnx::GraphWriter;

    #[test]
    fn a_model_with_outside_weights_becomes_the_model_with_them_inside() {
        let graph = GraphWriter::default();
        graph.output("out", graph.floats(&[2], &[1.5, 2.5]), proto::FLOAT, &[2]);
        let whole = graph.finish(&[("task", "detect")]);
        let mut model = proto::Model::decode(&whole[..]).unwrap();
        let weight = &mut model.graph.as_mut().unwrap().initializer[0];
        let data = [b"abc", &std::mem::take(&mut weight.raw_data)[..]].concat();
        let entries = [("location", "weights.data"), ("offset", "3"), ("length", "8")];
        weight.external_data = entries
            .map(|(key, value)| proto::Entry { key: key.into(), value: value.into() })
            .into();
        let (model, folder) = (model.encode_to_vec(), tempfile::tempdir().unwrap());

        let inlined = || inline_weights(&model, folder.path());
        assert!(inlined().unwrap_err().to_string().contains("weights.data"));
        fs::write(folder.path().join("weights.data"), &data[..9]).unwrap();
        assert!(inlined().unwrap_err().to_string().contains("truncated"));
        fs::write(folder.path().join("weights.data"), &data).unwrap();
        assert_eq!(inlined().unwrap(), whole);
    }
}
