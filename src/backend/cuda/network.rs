//! One model as a loaded engine: its real tensors, its range of batches, and contexts for it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::machine::Machine;
use super::plans::{CachedPlan, EngineOrder};
use super::tensorrt::{Engine, Execution, Port};
use crate::backend::BackendPlan;
use crate::base::error::{Error, Result};
use crate::base::tensor::{DYNAMIC, Signature, TensorInfo};
use crate::model::{FixInputs, Format, ModelFile, ModelSet};

/// An engine, ready to be given lanes.
pub struct Network {
    pub cached: Option<CachedPlan>,
    pub batches: RangeInclusive<usize>,
    machine: Machine,
    dla: Option<u32>,
    /// The engine as it is stored.
    bytes: Vec<u8>,
    engine: Arc<Engine>,
    /// Open in their batch at most.
    inputs: Vec<TensorInfo>,
}

impl Network {
    /// Loads an `.engine` file, or the cached engine of an ONNX file, which it builds if need be.
    pub fn load(
        machine: &Machine,
        plan: &BackendPlan,
        models: &ModelSet,
        file: &ModelFile,
        fix: &FixInputs<'_>,
    ) -> Result<(Self, Signature)> {
        let batch =
            file.largest_batch().into_iter().fold(machine.largest_batch(plan, models), usize::min);
        let file = &file.for_engine(batch, machine.gpu.integrated);
        let load =
            |bytes: Vec<u8>| Ok((machine.tensorrt.load(&machine.gpu, &bytes, plan.dla)?, bytes));
        let ((engine, bytes), cached) = match (file.format, &file.declared) {
            (Format::Onnx, Some(declared)) => {
                let order = EngineOrder { machine, plan, models, file };
                let cached = CachedPlan::find(order, &fix(&declared.inputs)?, batch)?;
                (cached.load(order, load)?, Some(cached))
            }
            _ => (load(file.bytes()?).map_err(|error| unreadable(machine, &error))?, None),
        };

        let ports: Vec<_> = engine.ports.iter().filter(|port| port.is_input).collect();
        let mut inputs = fix(&ports.iter().map(|port| port.info.clone()).collect::<Vec<_>>())?;
        let batches = batch_range(&ports, batch)?;
        if batches.start() == batches.end() {
            inputs.iter_mut().for_each(|input| input.shape = input.shape_for(*batches.end()));
        }
        let network = Self {
            cached,
            batches,
            machine: machine.clone(),
            dla: plan.dla,
            bytes,
            engine,
            inputs,
        };
        let outputs = network.outputs()?;
        let signature = Signature { inputs: network.inputs.clone(), outputs };
        Ok((network, signature))
    }

    /// The TensorRT call that runs it.
    pub fn interface(&self) -> &'static str {
        self.engine.interface()
    }

    /// A new context, set up for a batch of `frames`.
    pub fn context(&self, frames: usize) -> Result<Execution> {
        let on = |engine: &Arc<Engine>| {
            let mut context = engine.context()?;
            self.set_batch(&mut context, frames).map(|()| context)
        };
        if self.machine.tensorrt.library.major >= 10 || !self.engine.ports.iter().any(is_open_input)
        {
            return on(&self.engine);
        }
        // Before TensorRT 10, two contexts cannot share the profile of an engine with open shapes.
        // So each gets a copy, but for one that finds the profile free.
        let is_unused = Arc::strong_count(&self.engine) == 1;
        let copy = || on(&self.machine.tensorrt.load(&self.machine.gpu, &self.bytes, self.dla)?);
        is_unused.then(|| on(&self.engine).ok()).flatten().map_or_else(copy, Ok)
    }

    fn set_batch(&self, context: &mut Execution, frames: usize) -> Result<()> {
        let ports = self.engine.ports.iter().enumerate().filter(|(_, port)| port.is_input);
        for ((index, port), input) in
            ports.zip(&self.inputs).filter(|((_, port), _)| is_open_input(port))
        {
            let shape = input.shape_for(frames);
            context.set_shape(index, &shape).map_err(|_| {
                let Port { least, most, .. } = port;
                Error::usage(format!(
                    "input {} takes shapes from {least:?} to {most:?}, not {shape:?}; set --imgsz",
                    input.name
                ))
            })?;
        }
        Ok(())
    }

    /// The outputs' shapes, found by trying the smallest and the largest batch.
    fn outputs(&self) -> Result<Vec<TensorInfo>> {
        let (least, most) = (*self.batches.start(), *self.batches.end());
        let ports = || self.engine.ports.iter().enumerate().filter(|(_, port)| !port.is_input);
        let shapes = |context: &Execution| {
            ports().map(|(index, _)| context.shape(index)).collect::<Result<Vec<_>>>()
        };
        let mut context = self.engine.context()?;
        self.set_batch(&mut context, least)?;
        let smallest = shapes(&context)?;
        self.set_batch(&mut context, most)?;
        let output = |port: &Port, small: Vec<i64>, large: Vec<i64>| {
            let mut info = TensorInfo { shape: large.clone(), ..port.info.clone() };
            if large.contains(&DYNAMIC) {
                return Err(Error::failure(format!(
                    "the size of output {} depends on the picture; export the model without NMS, or pass --backend cpu",
                    info.name
                )));
            }
            if let Some(batch) = info.shape.first_mut().filter(|_| least != most) {
                *batch = DYNAMIC;
            }
            if info.shape_for(least) != small || info.shape_for(most) != large {
                return Err(Error::usage(format!(
                    "output {} does not start with the batch; pass --batch 1",
                    info.name
                )));
            }
            Ok(info)
        };
        let both = smallest.into_iter().zip(shapes(&context)?);
        ports().zip(both).map(|((_, port), (small, large))| output(port, small, large)).collect()
    }
}

fn is_open_input(port: &Port) -> bool {
    port.is_input && port.info.shape.contains(&DYNAMIC)
}

/// The batches, up to `largest`, that every input with an open batch allows.
fn batch_range(inputs: &[&Port], largest: usize) -> Result<RangeInclusive<usize>> {
    let open: Vec<_> =
        inputs.iter().filter(|port| port.info.shape.first() == Some(&DYNAMIC)).collect();
    let least = open.iter().map(|port| port.least[0].max(1) as usize).max();
    let most = open.iter().map(|port| port.most[0] as usize).min();
    match (least, most, inputs.first()) {
        (Some(least), Some(most), _) => Ok(least..=largest.min(most).max(least)),
        (.., Some(first)) => {
            let fixed = first.info.shape.first().map_or(1, |&batch| batch as usize);
            Ok(fixed..=fixed)
        }
        _ => Err(Error::failure("the engine has no inputs")),
    }
}

fn unreadable(machine: &Machine, error: &Error) -> Error {
    Error::failure(format!(
        "{machine} cannot load this: it is damaged, or was built by another TensorRT version or for \
         another GPU. Pass the .onnx file instead, to build an engine here. ({error})"
    ))
}
