//! Ready engines, which show their tensors and their values, and nothing else.

use super::*;
use crate::base::geometry::Size;
use crate::base::report::FrameReport;
use crate::base::tensor::{DType, Tensor};
use crate::frame::layout::Layout;
use crate::model::Interpreter;
use crate::model::reduce::Fetched;

/// The spec of an engine that always gives `values`, and how many pictures it was shown.
fn settled(prefix: &str, shape: &[i64], values: &[f32]) -> Result<(ModelSpec, usize)> {
    let file = tempfile::Builder::new().suffix(".engine").tempfile().unwrap();
    let length = (prefix.len() as u32).to_le_bytes();
    std::fs::write(&file, [&length, prefix.as_bytes(), b"ptrt"].concat()).unwrap();
    let info = |shape: &[i64]| {
        vec![TensorInfo { name: "x".into(), dtype: DType::Float32, shape: shape.into() }]
    };
    let signature = Signature { inputs: info(&[1, 3, 32, 32]), outputs: info(shape) };
    let (models, mut shown) = (ModelSet::of_file(file.path(), None, None)?, 0);
    let mut load = || {
        let (specs, _) = models.load(|_, _| Ok(((), signature.clone())))?;
        let run = |_| Ok(outputs(values)).inspect(|_| shown += 1);
        models.settle(specs, || Ok(run))
    };
    // A second back end is spared the pictures.
    let spec = load().and_then(|_| load())?.remove(0);
    Ok((spec, shown))
}

fn outputs(values: &[f32]) -> Vec<ModelOutputs> {
    let tensor = Tensor { dtype: DType::Float32, bytes: DType::Float32.encode(values) };
    vec![ModelOutputs { fetched: vec![Fetched::Whole(tensor)], whole: Vec::new() }]
}

#[test]
fn only_an_engine_in_doubt_is_shown_the_pictures_and_only_once() {
    let row = |at: u8| [f32::from(at) * 1.5, 20.0, 4.0, 4.0, 1.0, 0.0, 0.01];
    let yolov6 = Vec::from_iter((0..21).flat_map(row));
    let (spec, shown) = settled("{}", &[1, 21, 7], &yolov6).unwrap();
    assert_eq!((spec.notes.family, shown), ("yolov5", 2));
    let (spec, shown) = settled(r#"{"task": "detect"}"#, &[1, 7, 21], &yolov6).unwrap();
    assert_eq!((spec.notes.family, shown), ("yolov8", 0));
}

#[test]
fn an_engines_sigmoid_shows_in_its_values() {
    let best = |values: &[f32]| {
        let (spec, _) = settled("{}", &[1, values.len() as i64], values)?;
        let is_multi_label = spec.decoder.heads()[0].is_multi_label;
        let (layout, mut report) = (Layout::rgb(Size::new(1, 1)), FrameReport::default());
        let interpreter = Interpreter::new(&[spec], false);
        interpreter.fill(&layout, layout.size.into(), &outputs(values), &mut report)?;
        Ok::<_, Error>((report.top[0].score, is_multi_label))
    };
    assert_eq!(best(&[0.9, 0.8, 0.1]).unwrap(), (0.9, true));
    assert_eq!(best(&[0.7, 0.2, 0.1]).unwrap(), (0.7, false));
    assert_eq!(best(&[0.0, 3f32.ln()]).unwrap(), (0.75, false));
    assert!(best(&[0.9, 0.8]).unwrap_err().to_string().contains("classify, multi-label"));
}
