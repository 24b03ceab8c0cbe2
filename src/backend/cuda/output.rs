//! FFI: one output tensor on the GPU, and its way to the host.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::driver::{DeviceBuffer, Gpu, PinnedBuffer, Stream, mapped_address};
use super::kernels::{DeviceRows, Kernels, ReductionCounters};
use crate::base::error::{Error, Result};
use crate::base::tensor::{DType, Tensor, TensorInfo};
use crate::model::reduce::{Fetch, Fetched};

/// An output of one lane.
pub struct OutputBinding {
    pub tensor: DeviceBuffer,
    dtype: DType,
    frame_bytes: usize,
    fetch: Fetch,
    whole: Option<PinnedBuffer>,
    reduced: Option<Reduced>,
}

/// Where a kernel leaves its answer.
struct Reduced {
    /// The kernel writes here directly.
    results: PinnedBuffer,
    results_address: u64,
    frame_bytes: usize,
    /// Counters stay on the device, where atomics work, and are then copied.
    tallies: DeviceBuffer,
    host_tallies: PinnedBuffer,
}

impl OutputBinding {
    /// With `keep`, the whole tensor is downloaded whatever `fetch` says.
    pub fn new(
        gpu: &Arc<Gpu>,
        info: &TensorInfo,
        fetch: &Fetch,
        batch: usize,
        keep: bool,
    ) -> Result<Self> {
        let bytes = info.bytes_for(batch);
        let frame_bytes = bytes / batch;
        let reduce = |elements_read: usize, result_bytes: usize| {
            if elements_read * info.dtype.size() != frame_bytes {
                return Err(Error::failure(format!(
                    "output {info} is not of the size that its family reads"
                )));
            }
            let results = PinnedBuffer::new(gpu, result_bytes * batch)?;
            Ok(Reduced {
                results_address: mapped_address(&results)?,
                results,
                frame_bytes: result_bytes,
                tallies: DeviceBuffer::new(gpu, batch * size_of::<ReductionCounters>())?,
                host_tallies: PinnedBuffer::new(gpu, batch * size_of::<ReductionCounters>())?,
            })
        };
        let reduced = match fetch {
            Fetch::Skip | Fetch::Whole => None,
            Fetch::Candidates(filter) => Some(reduce(
                filter.rows * filter.columns,
                filter.rows * filter.record_len() * size_of::<f32>(),
            )?),
            Fetch::Classes(shape) => {
                Some(reduce(shape.classes * shape.from.area(), shape.to.area())?)
            }
        };
        Ok(Self {
            tensor: DeviceBuffer::new(gpu, bytes)?,
            dtype: info.dtype,
            frame_bytes,
            fetch: fetch.clone(),
            whole: (keep || *fetch == Fetch::Whole)
                .then(|| PinnedBuffer::new(gpu, bytes))
                .transpose()?,
            reduced,
        })
    }

    /// Queues the reduction and the download of the first `frames` frames.
    ///
    /// # Safety
    /// `frames` must not exceed the batch, and `self` must be left alone until the stream has
    /// passed this.
    pub unsafe fn enqueue(
        &mut self,
        stream: &Stream,
        kernels: &Kernels,
        frames: usize,
    ) -> Result<()> {
        let batch =
            DeviceRows { address: self.tensor.address(), dtype: self.dtype, frames: frames as u32 };
        // SAFETY: `new` sized every buffer for the batch; the rest is the caller's promise.
        unsafe {
            if let Some(whole) = &mut self.whole {
                stream.download(batch.address, &mut whole[..frames * self.frame_bytes])?;
            }
            let Some(reduced) = &mut self.reduced else { return Ok(()) };
            let (results, tallies) = (reduced.results_address, reduced.tallies.address());
            let host_tallies = &mut reduced.host_tallies[..frames * size_of::<ReductionCounters>()];
            stream.clear(tallies, host_tallies.len())?;
            match &self.fetch {
                Fetch::Candidates(filter) => {
                    kernels.filter(stream, batch, filter, results, tallies)?
                }
                Fetch::Classes(shape) => kernels.arg_max(stream, batch, shape, results, tallies)?,
                Fetch::Skip | Fetch::Whole => {}
            }
            stream.download(tallies, host_tallies)
        }
    }

    /// One frame's share of the tensor, if it was downloaded.
    pub fn whole(&self, frame: usize) -> Option<Tensor> {
        let bytes = &self.whole.as_ref()?[frame * self.frame_bytes..][..self.frame_bytes];
        Some(Tensor { dtype: self.dtype, bytes: bytes.to_vec() })
    }

    /// One frame's answer. It is copied out in one piece, since the original Nano reads pinned
    /// memory uncached.
    pub fn fetched(&self, frame: usize) -> Fetched {
        let Some(reduced) = &self.reduced else {
            return self
                .whole(frame)
                .filter(|_| self.fetch == Fetch::Whole)
                .map_or(Fetched::Skipped, Fetched::Whole);
        };
        let tally = bytemuck::cast_slice::<u8, ReductionCounters>(&reduced.host_tallies)[frame];
        let results = &reduced.results[frame * reduced.frame_bytes..][..reduced.frame_bytes];
        match &self.fetch {
            Fetch::Candidates(filter) => {
                let records =
                    &bytemuck::cast_slice(results)[..tally.count as usize * filter.record_len()];
                Fetched::Candidates(records.to_vec(), tally.health())
            }
            _ => Fetched::Classes(results.to_vec(), tally.health()),
        }
    }
}
