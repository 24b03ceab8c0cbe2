//! Small detectors, right and wrong, that stand in for engines in the tests.

use tempfile::NamedTempFile;

use crate::backend::cpu::CpuBackend;
use crate::backend::{Backend, BackendOptions, BackendPlan, Crop, run_alone};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::frame::Image;
use crate::model::onnx::{GraphWriter, proto::FLOAT};
use crate::model::reduce::{Fetched, ModelOutputs};
use crate::model::{ModelSet, ModelSpec};

/// Which rows of a batch a model answers.
#[derive(Clone, Copy)]
pub enum Answered {
    All,
    First(usize),
    CopiesOfFirst,
}

/// It finds one box, whose score is `idle_score` plus `gain` times the picture's brightness.
pub fn detector(gain: f32, idle_score: f32, rows: Answered) -> (ModelSet, NamedTempFile) {
    let graph = GraphWriter::default();
    let images = graph.input("images", FLOAT, &[-1, 3, 32, 32]);
    let means = graph.reshape(graph.op("GlobalAveragePool", &[images]), &[-1, 3]);
    let weights = [0.0, 0.0, 0.0, 0.0, gain / 3.0, 0.0].repeat(3);
    let scores = graph.op("MatMul", &[means, graph.floats(&[3, 6], &weights)]);
    let offsets = graph.floats(&[1, 6], &[16.0, 16.0, 8.0, 8.0, idle_score, 0.0]);
    let table = graph.op("Add", &[scores, offsets]);
    let [zero, one] = [0, 1].map(|value| graph.integers(&[1], &[value]));
    let keep = |count: usize| {
        let mask = Vec::from_iter((0..8).map(|row| f32::from(row < count)));
        let batch = graph.op("Slice", &[graph.op("Shape", &[images]), zero, one]);
        graph.op("Mul", &[table, graph.op("Slice", &[graph.floats(&[8, 1], &mask), zero, batch])])
    };
    let table = match rows {
        Answered::All => table,
        Answered::First(count) => keep(count),
        Answered::CopiesOfFirst => {
            graph.op("Add", &[keep(0), graph.op("Slice", &[table, zero, one])])
        }
    };
    graph.output("output0", graph.reshape(table, &[-1, 6, 1]), FLOAT, &[-1, 6, 1]);
    let metadata = [("task", "detect"), ("names", "{0: 'person', 1: 'car'}")];
    ModelSet::of_bytes(&graph.finish(&metadata), None)
}

/// Such a detector, in batches of 4.
pub fn on_cpu(gain: f32, idle_score: f32, rows: Answered) -> (CpuBackend, Vec<ModelSpec>) {
    let plan = BackendPlan { batch: Some(4), contexts: Some(1), ..BackendPlan::default() };
    CpuBackend::open(&detector(gain, idle_score, rows).0, &plan, BackendOptions::default()).unwrap()
}

/// Whether `backend` finds anything in a picture of that brightness.
pub fn answers(backend: &mut dyn Backend, brightness: u8) -> Result<bool> {
    let frame = Image::rgb(Size::new(1, 1), 3, &[brightness; 3])?.to_frame();
    let ModelOutputs { fetched, .. } = &run_alone(backend, vec![Crop::of(frame, None)])?[0][0];
    Ok(matches!(&fetched[0], Fetched::Candidates(records, _) if !records.is_empty()))
}
