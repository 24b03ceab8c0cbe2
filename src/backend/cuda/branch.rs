//! FFI: one model within a lane: its stream, its context and its tensors.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::after::{AfterInference, DeviceBatch, DeviceTensor};
use super::driver::{DeviceBuffer, Event, Graph, PinnedBuffer, Stream};
use super::kernels::{DeviceRows, FrameView, Kernels};
use super::machine::Machine;
use super::network::Network;
use super::output::OutputBinding;
use super::tensorrt::Execution;
use crate::backend::Crop;
use crate::base::error::{Error, Result};
use crate::base::tensor::TensorInfo;
use crate::frame::Place;
use crate::frame::preprocess::Preprocess;
use crate::model::{InputSource, ModelSpec};

/// The unsafe methods queue work on this branch's own buffers. Their one condition is that the
/// branch, its producers and the frames are left alone until the stream has passed that work.
pub struct Branch {
    // The graph refers to the context, and both to the buffers, so they are dropped in this order.
    graph: Option<Graph>,
    context: Execution,
    addresses: Vec<u64>,
    images: Vec<ImageBinding>,
    constants: Vec<(DeviceBuffer, Vec<u8>)>,
    pub outputs: Vec<OutputBinding>,
    exposed: Vec<DeviceTensor>,
    name: Arc<str>,
    kernels: Arc<Kernels>,
    /// The earlier branches whose outputs are inputs here.
    pub producers: Vec<usize>,
    pub stream: Stream,
    pub begun: Event,
    pub prepared: Event,
    pub computed: Event,
    pub ended: Event,
}

struct ImageBinding {
    how: Preprocess,
    info: TensorInfo,
    tensor: DeviceBuffer,
    host_views: PinnedBuffer,
    views: DeviceBuffer,
}

/// What all branches of a lane have in common.
#[derive(Clone, Copy)]
pub struct LaneSettings {
    pub batch: usize,
    pub timed: bool,
    pub keep_tensors: bool,
}

impl Branch {
    /// Allocates, and queues nothing.
    pub fn new(
        machine: &Machine,
        network: &Network,
        spec: &ModelSpec,
        earlier: &[Self],
        settings: LaneSettings,
    ) -> Result<Self> {
        let (gpu, batch) = (&machine.gpu, settings.batch);
        let (mut images, mut constants, mut producers) = (Vec::new(), Vec::new(), Vec::new());
        let mut bound = Vec::new();
        for (info, feed) in &spec.inputs {
            let bytes = info.bytes_for(batch);
            let (address, fed_bytes) = match feed {
                InputSource::Image(how) => {
                    let (tensor, views) =
                        (DeviceBuffer::new(gpu, bytes)?, batch * size_of::<FrameView>());
                    let fed = (
                        tensor.address(),
                        batch * how.size.area() * how.mixer().len() * info.dtype.size(),
                    );
                    let (host_views, views) =
                        (PinnedBuffer::new(gpu, views)?, DeviceBuffer::new(gpu, views)?);
                    images.push(ImageBinding {
                        how: how.clone(),
                        info: info.clone(),
                        tensor,
                        host_views,
                        views,
                    });
                    fed
                }
                InputSource::Constant(values) => {
                    let (tensor, values) =
                        (DeviceBuffer::new(gpu, bytes)?, info.dtype.encode(values).repeat(batch));
                    let fed = (tensor.address(), values.len());
                    constants.push((tensor, values));
                    fed
                }
                &InputSource::Output { model, output } => {
                    producers.push(model);
                    let DeviceTensor { info, address } = &earlier[model].exposed[output];
                    (*address, info.bytes_for(batch))
                }
            };
            if fed_bytes != bytes {
                return Err(Error::failure(format!(
                    "{}: input {info} would be fed {fed_bytes} bytes, not {bytes}",
                    spec.name
                )));
            }
            bound.push((&info.name, address));
        }

        let (mut outputs, mut exposed) = (Vec::new(), Vec::new());
        for (info, fetch) in &spec.outputs {
            let output = OutputBinding::new(gpu, info, fetch, batch, settings.keep_tensors)?;
            let address = output.tensor.address();
            bound.push((&info.name, address));
            exposed.push(DeviceTensor {
                info: TensorInfo { shape: info.shape_for(batch), ..info.clone() },
                address,
            });
            outputs.push(output);
        }

        let context = network.context(batch)?;
        let address_of = |name: &String| {
            let address =
                bound.iter().find(|(bound, _)| *bound == name).map(|&(_, address)| address);
            address.ok_or_else(|| {
                Error::failure(format!("{}: nothing feeds tensor {name}", spec.name))
            })
        };
        let event = || Event::new(gpu, settings.timed);
        Ok(Self {
            graph: None,
            addresses: context
                .ports()
                .iter()
                .map(|port| address_of(&port.info.name))
                .collect::<Result<_>>()?,
            context,
            images,
            constants,
            outputs,
            exposed,
            name: spec.name.clone(),
            kernels: machine.kernels.clone(),
            producers,
            stream: Stream::new(gpu)?,
            begun: event()?,
            prepared: event()?,
            computed: event()?,
            ended: event()?,
        })
    }

    /// Sets the constant inputs, blanks the rows that no frame may ever fill, and runs the engine
    /// once, which TensorRT needs before a capture.
    ///
    /// # Safety
    /// See the type.
    pub unsafe fn warm_up(&mut self, batch: usize) -> Result<()> {
        // SAFETY: `new` checked the sizes; the rest is the caller's promise.
        unsafe {
            for (tensor, values) in &self.constants {
                self.stream.upload(values, tensor.address())?;
            }
            for image in &self.images {
                self.stream.clear(image.tensor.address(), image.info.bytes_for(batch))?;
            }
            self.enqueue_engine()
        }
    }

    /// Records the engine's work as a graph, which `enqueue_engine` then replays.
    pub fn capture(&mut self) -> Result<()> {
        // SAFETY: a capture runs nothing, and the graph never outlives the buffers.
        let record = || unsafe { self.context.enqueue(&self.addresses, &self.stream) };
        self.graph = Some(self.stream.capture(record)?);
        Ok(())
    }

    /// Tells the GPU, on the `upload` stream, where each crop's pixels are.
    ///
    /// # Safety
    /// See the type.
    pub unsafe fn enqueue_views(
        &mut self,
        upload: &Stream,
        crops: &[Crop],
        pixels: &[Place],
    ) -> Result<()> {
        for image in &mut self.images {
            let views = &mut image.host_views[..crops.len() * size_of::<FrameView>()];
            for ((view, Crop { frame, region }), &pixels) in
                bytemuck::cast_slice_mut(views).iter_mut().zip(crops).zip(pixels)
            {
                let placement = image.how.placement(frame.layout(), *region);
                *view = FrameView::new(pixels, frame.layout(), &placement);
            }
            // SAFETY: both buffers hold a view for each row; the rest is the caller's promise.
            unsafe { upload.upload(views, image.views.address())? };
        }
        Ok(())
    }

    /// # Safety
    /// See the type. The stream must be behind the upload of as many views.
    pub unsafe fn enqueue_preprocess(&self, frames: usize) -> Result<()> {
        self.images.iter().try_for_each(|image| {
            let input = DeviceRows {
                address: image.tensor.address(),
                dtype: image.info.dtype,
                frames: frames as u32,
            };
            // SAFETY: `new` checked the tensor's size, and sources check each layout against its pixels.
            unsafe {
                self.kernels.preprocess(&self.stream, image.views.address(), &image.how, input)
            }
        })
    }

    /// # Safety
    /// See the type.
    pub unsafe fn enqueue_engine(&mut self) -> Result<()> {
        // SAFETY: `new` bound every port to a buffer of its size; the rest is the caller's promise.
        unsafe {
            match &self.graph {
                Some(graph) => self.stream.replay(graph),
                None => self.context.enqueue(&self.addresses, &self.stream),
            }
        }
    }

    pub fn enqueue_users_work(&self, work: &dyn AfterInference, frames: usize) -> Result<()> {
        work.enqueue(&DeviceBatch {
            model: &self.name,
            stream: self.stream.raw(),
            frames,
            outputs: &self.exposed,
        })
    }

    /// # Safety
    /// See the type. `frames` must not exceed the batch.
    pub unsafe fn enqueue_download(&mut self, frames: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.outputs
            .iter_mut()
            .try_for_each(|output| unsafe { output.enqueue(&self.stream, &self.kernels, frames) })
    }
}
