//! The two halves of a job on the CPU: making its input tensors, and running the models on them.

use std::time::Instant;

use ort::value::DynValue;

use super::network::{Network, bytes_of, to_value};
use crate::backend::{Done, Extras, Inferred, Phase, Span, Timing};
use crate::error::{Context, Error, Result};
use crate::frame::{FrameMeta, Staged};
use crate::model::{Feed, ModelSpec};
use crate::reduce::{Fetch, Fetched, ModelOutputs};
use crate::tensor::{Tensor, TensorInfo};

/// What both halves need to know.
#[derive(Clone)]
pub struct Plan {
    pub specs: Vec<ModelSpec>,
    /// Shorter jobs are padded to this.
    pub fixed_batch: Option<usize>,
    pub extras: Extras,
}

/// A job whose slots have gone home.
pub struct Prepared {
    frames: Vec<FrameMeta>,
    /// For each model and input.
    inputs: Vec<Vec<Input>>,
    span: Span,
}

enum Input {
    Ready(DynValue),
    Output { model: usize, output: usize },
}

impl Plan {
    pub fn prepare(&self, frames: Vec<Staged>) -> Result<Prepared> {
        let start = Instant::now();
        let batch = self.fixed_batch.unwrap_or(frames.len());
        let input = |(info, feed): &(TensorInfo, Feed)| {
            let values = match feed {
                &Feed::Output { model, output } => return Ok(Input::Output { model, output }),
                Feed::Constant(values) => values.repeat(batch),
                Feed::Image(preprocess) => {
                    // Padding repeats frames: a black one might make a model divide by zero.
                    let padded = frames.iter().cycle().take(batch);
                    let tensors = padded
                        .map(|frame| preprocess.apply(&frame.meta.layout, frame.slot.bytes()));
                    tensors
                        .reduce(|mut all, next| {
                            all.extend(next);
                            all
                        })
                        .unwrap_or_default()
                }
            };
            to_value(info.dtype, info.shape_for(batch), values).map(Input::Ready)
        };
        let inputs = self.specs.iter().map(|spec| spec.inputs.iter().map(input).collect());
        let inputs = inputs.collect::<Result<_>>()?;
        let frames = frames.into_iter().map(|frame| frame.meta).collect();
        Ok(Prepared { frames, inputs, span: span_since(start, Phase::Preprocess) })
    }

    pub fn infer(&self, networks: &mut [Network], job: Prepared) -> Result<Done> {
        let mut spans = vec![job.span];
        let mut results: Vec<Vec<DynValue>> = Vec::new();
        for (index, (network, inputs)) in networks.iter_mut().zip(&job.inputs).enumerate() {
            let start = Instant::now();
            let values = inputs.iter().map(|input| match input {
                Input::Ready(value) => value,
                Input::Output { model, output } => &results[*model][*output],
            });
            let outputs =
                network.run(values).with_context(|| format!("model {}", self.specs[index].name))?;
            results.push(outputs);
            spans.push(span_since(start, Phase::Engine(index)));
        }

        let start = Instant::now();
        let batch = self.fixed_batch.unwrap_or(job.frames.len());
        let frames = job.frames.into_iter().enumerate().map(|(frame, meta)| {
            let outputs = self.specs.iter().zip(&results).map(|(spec, values)| {
                self.share(spec, values, frame, batch)
                    .with_context(|| format!("model {}", spec.name))
            });
            Ok(Inferred { meta, outputs: outputs.collect::<Result<_>>()? })
        });
        let frames = frames.collect::<Result<_>>()?;
        spans.push(span_since(start, Phase::Download));
        spans.retain(|_| self.extras.timed);
        Ok(Done { frames, timing: Timing { spans, ..Timing::default() } })
    }

    /// One frame's part of a model's outputs, reduced as the spec asks.
    fn share(
        &self,
        spec: &ModelSpec,
        values: &[DynValue],
        frame: usize,
        batch: usize,
    ) -> Result<ModelOutputs> {
        let mut outputs = ModelOutputs::default();
        for ((info, fetch), value) in spec.outputs.iter().zip(values) {
            if *fetch == Fetch::Skip && !self.extras.keep_tensors {
                outputs.fetched.push(Fetched::Skipped);
                continue;
            }
            if **value.shape() != info.shape_for(batch) {
                return Err(Error::failure(format!(
                    "output {info} came out as {}; export the model with a fixed number of results",
                    value.shape()
                )));
            }
            let bytes = bytes_of(value, info.dtype)?;
            let share = bytes.len() / batch;
            let tensor =
                Tensor { dtype: info.dtype, bytes: bytes[frame * share..][..share].to_vec() };
            if self.extras.keep_tensors {
                outputs.whole.push(tensor.clone());
            }
            outputs.fetched.push(fetch.apply(tensor));
        }
        Ok(outputs)
    }
}

fn span_since(start: Instant, phase: Phase) -> Span {
    Span { phase, start, end: Instant::now() }
}
