//! FFI: everything that one job in flight needs, with nothing shared between jobs.
//!
//! The compiler cannot see the GPU read memory, so a lane carries that duty. It owns its frames
//! from before the first asynchronous call until its last event has passed, and when dropped it
//! waits for its streams. If that wait fails it leaks everything.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::after::AfterInference;
use super::branch::{Branch, LaneSettings};
use super::clock::Anchor;
use super::driver::{Event, Gpu, Scratch, Stream, mapped_address};
use super::machine::Machine;
use super::network::Network;
use super::wait::sleep_until;
use crate::backend::{Crop, Phase, Step};
use crate::base::error::Result;
use crate::frame::Pixels;
use crate::model::ModelSpec;
use crate::model::reduce::ModelOutputs;

/// How a lane runs its jobs.
#[derive(Clone)]
pub struct Routine {
    /// Kernels read frames from pinned memory, with no upload.
    pub mapped: bool,
    /// Each model waits for the one before.
    pub sequential: bool,
    pub after: Option<Arc<dyn AfterInference>>,
}

pub struct Lane {
    pub settings: LaneSettings,
    routine: Routine,
    gpu: Arc<Gpu>,
    upload: Arc<Stream>,
    begun: Event,
    uploaded: Event,
    held: ManuallyDrop<HeldFrames>,
    /// The GPU has faulted or hung, so there is no use in waiting for it.
    pub lost: bool,
}

/// What the GPU may be using.
#[derive(Default)]
struct HeldFrames {
    crops: Vec<Crop>,
    /// Device memory for as many uploaded frames as the batch has rows.
    uploads: Vec<Scratch>,
    branches: Vec<Branch>,
}

impl Lane {
    pub fn new(
        machine: &Machine,
        models: &[(&Network, &ModelSpec)],
        upload: &Arc<Stream>,
        settings: LaneSettings,
        routine: Routine,
    ) -> Result<Self> {
        let gpu = &machine.gpu;
        let mut lane = Self {
            settings,
            routine,
            gpu: gpu.clone(),
            upload: upload.clone(),
            begun: Event::new(gpu, settings.timed)?,
            uploaded: Event::new(gpu, settings.timed)?,
            held: ManuallyDrop::default(),
            lost: false,
        };
        lane.held.uploads.resize_with(settings.batch, Scratch::default);
        for (index, (network, spec)) in models.iter().enumerate() {
            let branch = Branch::new(machine, network, spec, &lane.held.branches, settings)?;
            lane.held.branches.push(branch);
            // SAFETY: the lane owns the branch, and waits for it here or when dropped.
            unsafe { lane.held.branches[index].warm_up(settings.batch)? };
            lane.drain()?;
        }
        Ok(lane)
    }

    /// Turns each engine's work into a graph. A branch that fails goes on without one.
    pub fn capture(&mut self) -> Result<()> {
        self.held.branches.iter_mut().map(Branch::capture).fold(Ok(()), Result::and)
    }

    /// Gives the lane other work after inference, and returns what it had.
    pub fn replace_after(
        &mut self,
        after: Option<Arc<dyn AfterInference>>,
    ) -> Option<Arc<dyn AfterInference>> {
        std::mem::replace(&mut self.routine.after, after)
    }

    pub fn is_free(&self) -> bool {
        self.held.crops.is_empty()
    }

    /// Queues a whole job. Events chain its steps, so the host waits for none of them.
    /// If that fails, the lane is free again, or lost.
    pub fn start(&mut self, crops: Vec<Crop>) -> Result<()> {
        assert!(self.is_free() && (1..=self.settings.batch).contains(&crops.len()));
        self.held.crops = crops;
        self.enqueue_job().inspect_err(|_| match self.drain() {
            Ok(()) => self.held.crops.clear(),
            Err(_) => self.lost = true,
        })
    }

    fn enqueue_job(&mut self) -> Result<()> {
        let count = self.held.crops.len();
        self.enqueue_upload()?;
        for index in 0..self.held.branches.len() {
            self.enqueue_waits(index)?;
            let branch = &mut self.held.branches[index];
            let timed = self.settings.timed;
            let mark = |stream: &Stream, event| if timed { stream.record(event) } else { Ok(()) };
            // SAFETY: the lane is not free again, nor dropped, until `ended` has passed.
            unsafe {
                mark(&branch.stream, &branch.begun)?;
                branch.enqueue_preprocess(count)?;
                mark(&branch.stream, &branch.prepared)?;
                branch.enqueue_engine()?;
                if let Some(work) = &self.routine.after {
                    branch.enqueue_users_work(work.as_ref(), count)?;
                }
                branch.stream.record(&branch.computed)?;
                branch.enqueue_download(count)?;
            }
            branch.stream.record(&branch.ended)?;
        }
        Ok(())
    }

    fn enqueue_waits(&self, index: usize) -> Result<()> {
        let (earlier, branch) = (&self.held.branches[..index], &self.held.branches[index]);
        branch.stream.wait_for(&self.uploaded)?;
        let before = earlier.last().filter(|_| self.routine.sequential);
        let mut awaited = branch.producers.iter().map(|&producer| &earlier[producer]).chain(before);
        awaited.try_for_each(|other| branch.stream.wait_for(&other.computed))
    }

    fn enqueue_upload(&mut self) -> Result<()> {
        let HeldFrames { crops, uploads, branches } = &mut *self.held;
        if self.settings.timed {
            self.upload.record(&self.begun)?;
        }
        let mut pixels = Vec::with_capacity(crops.len());
        // A frame's tiles and objects come one after another, and share one upload.
        for (crops, upload) in crops.chunk_by(|a, b| a.frame.is_same(&b.frame)).zip(uploads) {
            let place = match crops[0].frame.pixels() {
                Pixels::Cuda { place, .. } => *place,
                Pixels::Host(bytes) if self.routine.mapped => mapped_address(bytes)?.into(),
                Pixels::Host(bytes) => {
                    let address = upload.reserve(&self.gpu, bytes.len())?;
                    // SAFETY: there is room, and the lane holds that memory and the frame.
                    unsafe { self.upload.upload(bytes, address)? };
                    address.into()
                }
            };
            pixels.extend(std::iter::repeat_n(place, crops.len()));
        }
        for branch in branches {
            // SAFETY: the lane holds the branch and the frames.
            unsafe { branch.enqueue_views(&self.upload, crops, &pixels)? };
        }
        self.upload.record(&self.uploaded)
    }

    /// Takes the job's results and lets go of its frames, if the GPU has finished it.
    pub fn finish(&mut self) -> Result<Option<Vec<Vec<ModelOutputs>>>> {
        let HeldFrames { crops, branches, .. } = &mut *self.held;
        for branch in branches.iter().rev() {
            if !branch.ended.has_passed()? {
                return Ok(None);
            }
        }
        let keep = self.settings.keep_tensors;
        let outputs = |row: usize, branch: &Branch| ModelOutputs {
            fetched: branch.outputs.iter().map(|output| output.fetched(row)).collect(),
            whole: branch
                .outputs
                .iter()
                .filter(|_| keep)
                .filter_map(|output| output.whole(row))
                .collect(),
        };
        let of_row = |(row, _)| branches.iter().map(|branch| outputs(row, branch)).collect();
        Ok(Some(crops.drain(..).enumerate().map(of_row).collect()))
    }

    /// The steps of the job that has just finished, if the lane is timed.
    pub fn steps(&self, anchor: &Anchor) -> Result<Vec<Step>> {
        let step = |phase, start, end| {
            Ok(Step { phase, start: anchor.instant_of(start)?, end: anchor.instant_of(end)? })
        };
        let steps = self.held.branches.iter().enumerate().flat_map(|(model, branch)| {
            [
                step(Phase::Preprocess, &branch.begun, &branch.prepared),
                step(Phase::Engine(model), &branch.prepared, &branch.computed),
                step(Phase::Download, &branch.computed, &branch.ended),
            ]
        });
        std::iter::once(step(Phase::Upload, &self.begun, &self.uploaded)).chain(steps).collect()
    }

    /// Queues one step of the job that this lane holds again, for timing it alone. Every model's
    /// engine counts as the one step.
    pub fn repeat(&mut self, phase: Phase) -> Result<()> {
        let count = self.held.crops.len();
        assert!(count > 0);
        if phase == Phase::Upload {
            self.enqueue_upload()?;
        }
        // Like a job, a round starts after the last. Otherwise models in sequence would overlap
        // all the same, each a round ahead of the next.
        for (index, branch) in self.held.branches.iter().enumerate() {
            let mut others = self.held.branches.iter().enumerate().filter(|(at, _)| *at != index);
            others.try_for_each(|(_, other)| branch.stream.wait_for(&other.ended))?;
        }
        for index in 0..self.held.branches.len() {
            self.enqueue_waits(index)?;
            let branch = &mut self.held.branches[index];
            // SAFETY: as in `start`; whatever is overwritten gets the same values again.
            unsafe {
                match phase {
                    Phase::Upload => {}
                    Phase::Preprocess => branch.enqueue_preprocess(count)?,
                    Phase::Engine(_) => branch.enqueue_engine()?,
                    Phase::Download => branch.enqueue_download(count)?,
                }
            }
            branch.stream.record(&branch.computed)?;
            branch.stream.record(&branch.ended)?;
        }
        Ok(())
    }

    /// Records `event` behind all that the lane has queued.
    pub fn record_end(&self, event: &Event) -> Result<()> {
        let Some((last, others)) = self.held.branches.split_last() else { return Ok(()) };
        others.iter().try_for_each(|other| last.stream.wait_for(&other.ended))?;
        last.stream.record(event)
    }

    /// Waits until the GPU has nothing of this lane's left to do.
    pub fn drain(&self) -> Result<()> {
        let _bound = self.gpu.bind()?;
        let streams = self.held.branches.iter().map(|branch| &branch.stream);
        streams
            .chain([self.upload.as_ref()])
            .try_for_each(|stream| sleep_until(|| stream.is_idle()))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if !self.lost && self.drain().is_ok() {
            drop(std::mem::take(&mut *self.held));
        }
    }
}
