//! A job on the CPU: making its input tensors, running the models, and sharing out their outputs.

use std::time::Instant;

use ort::value::DynValue;

use super::network::{OrtNetwork, bytes_of, to_value};
use crate::backend::{BackendOptions, Crop, Done, Phase, Step, Timing};
use crate::base::error::{Context, Error, Result};
use crate::base::tensor::{Tensor, TensorInfo};
use crate::model::reduce::{Fetch, Fetched, ModelOutputs};
use crate::model::{InputSource, ModelSet, ModelSpec};

/// One lane's copy of the models.
pub struct Worker {
    pub lane: usize,
    pub specs: Vec<ModelSpec>,
    pub networks: Vec<OrtNetwork>,
    pub extras: BackendOptions,
}

impl Worker {
    pub fn load(
        models: &ModelSet,
        threads: usize,
        lane: usize,
        extras: BackendOptions,
    ) -> Result<Self> {
        let (specs, networks) = models.load(|file, fix| OrtNetwork::load(file, fix, threads))?;
        let mut worker = Self { lane, specs, networks, extras };
        worker.specs = models.settle(worker.specs.clone(), || {
            Ok(|frame| Ok(worker.run(vec![Crop::of(frame, None)])?.outputs.remove(0)))
        })?;
        Ok(worker)
    }

    pub fn run(&mut self, crops: Vec<Crop>) -> Result<Done> {
        // A job that is shorter than a model's fixed batch is padded.
        let batch = self.specs.iter().find_map(|spec| spec.batch).unwrap_or(crops.len());
        let start = Instant::now();
        let inputs = prepare(&self.specs, &crops, batch)?;
        let rows = 0..crops.len();
        drop(crops);
        let mut steps = vec![step_since(start, Phase::Preprocess)];

        let mut results: Vec<Vec<DynValue>> = Vec::new();
        for (index, (network, inputs)) in self.networks.iter_mut().zip(&inputs).enumerate() {
            let start = Instant::now();
            let mut made = inputs.iter();
            let values = self.specs[index].inputs.iter().filter_map(|(_, feed)| match *feed {
                InputSource::Output { model, output } => Some(&results[model][output]),
                _ => made.next(),
            });
            let outputs =
                network.run(values).with_context(|| format!("model {}", self.specs[index].name))?;
            results.push(outputs);
            steps.push(step_since(start, Phase::Engine(index)));
        }

        let start = Instant::now();
        let outputs = rows.map(|row| {
            let outputs = self.specs.iter().zip(&results).map(|(spec, values)| {
                self.share(spec, values, row, batch).with_context(|| format!("model {}", spec.name))
            });
            outputs.collect()
        });
        let outputs = outputs.collect::<Result<_>>()?;
        steps.push(step_since(start, Phase::Download));
        steps.retain(|_| self.extras.timed);
        Ok(Done { outputs, timing: Timing { lane: self.lane, steps } })
    }

    /// One crop's part of a model's outputs, reduced as the spec asks.
    fn share(
        &self,
        spec: &ModelSpec,
        values: &[DynValue],
        row: usize,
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
                Tensor { dtype: info.dtype, bytes: bytes[row * share..][..share].to_vec() };
            if self.extras.keep_tensors {
                outputs.whole.push(tensor.clone());
            }
            outputs.fetched.push(fetch.apply(tensor));
        }
        Ok(outputs)
    }
}

/// For each model, each of its inputs but those that another model feeds.
pub fn prepare(specs: &[ModelSpec], crops: &[Crop], batch: usize) -> Result<Vec<Vec<DynValue>>> {
    let pixels = crops.iter().map(|crop| crop.frame.bytes()).collect::<Result<Vec<_>>>()?;
    let input = |(info, feed): &(TensorInfo, InputSource)| {
        let values = match feed {
            InputSource::Output { .. } => return None,
            InputSource::Constant(values) => values.repeat(batch),
            InputSource::Image(preprocess) => {
                // Padding repeats frames: a black one might make a model divide by zero.
                let padded = crops.iter().zip(&pixels).cycle().take(batch);
                let tensors = padded
                    .map(|(crop, bytes)| preprocess.apply(crop.frame.layout(), bytes, crop.region));
                tensors
                    .reduce(|mut all, next| {
                        all.extend(next);
                        all
                    })
                    .unwrap_or_default()
            }
        };
        Some(to_value(info.dtype, info.shape_for(batch), values))
    };
    specs.iter().map(|spec| spec.inputs.iter().filter_map(input).collect()).collect()
}

fn step_since(start: Instant, phase: Phase) -> Step {
    Step { phase, start, end: Instant::now() }
}
