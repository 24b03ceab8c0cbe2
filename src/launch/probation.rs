//! A new FP16 engine on probation. Some models overflow in half precision and then find nothing,
//! so the first frames go through the CPU as well, and an engine that disagrees is replaced by an
//! FP32 one before any of its results is used.

use std::time::Duration;

use super::referee::Referee;
use crate::backend::cuda::{CachedPlan, CudaBackend, Machine, pixels_on_host};
use crate::backend::{Backend, Capacity, Done};
use crate::error::Result;
use crate::frame::Staged;
use crate::telemetry::Heartbeat;

const FRAMES: u64 = 5;

/// The GPU back end, with a trial in front of its first jobs.
pub struct Probation {
    /// Absent only while it is being replaced.
    pub backend: Option<CudaBackend>,
    pub trial: Option<Trial>,
}

pub struct Trial {
    pub referee: Referee,
    /// The engines that the verdict is about.
    pub plans: Vec<CachedPlan>,
    pub machine: Machine,
    /// Opens the back end again, heeding the verdict.
    pub reopen: Box<dyn FnOnce() -> Result<CudaBackend> + Send>,
    pub heartbeat: Heartbeat,
}

impl Probation {
    fn backend(&self) -> &CudaBackend {
        self.backend.as_ref().expect("a failed replacement ends the run")
    }

    fn backend_mut(&mut self) -> &mut CudaBackend {
        self.backend.as_mut().expect("a failed replacement ends the run")
    }

    fn try_on(&mut self, mut trial: Trial, frame: &Staged) -> Result<()> {
        trial.heartbeat.pause();
        let pixels = pixels_on_host(&trial.machine.gpu, frame)?;
        trial.referee.judge(self.backend_mut(), frame.meta.layout, &pixels)?;
        let agreement = &trial.referee.agreement;
        if agreement.agrees() && agreement.frames() < FRAMES {
            self.trial = Some(trial);
            return Ok(());
        }
        let Some(agrees) = agreement.verdict() else {
            log::info!(
                "the first {FRAMES} frames show nothing to check the FP16 engine on; `framepipe \
                 verify` can use other footage"
            );
            return Ok(());
        };
        trial.plans.iter().try_for_each(|plan| plan.record_check(agrees))?;
        if agrees {
            log::info!("the FP16 engine agrees with the CPU on the first {FRAMES} frames");
            return Ok(());
        }
        log::warn!(
            "the FP16 engine disagrees with the CPU ({}); rebuilding it as FP32",
            agreement.reason()
        );
        // The build needs the memory.
        drop((trial.referee, self.backend.take()));
        self.backend = Some((trial.reopen)()?);
        Ok(())
    }
}

impl Backend for Probation {
    fn capacity(&self) -> Capacity {
        self.backend().capacity()
    }

    /// A trial needs the back end to itself, so until the verdict it takes one frame at a time.
    fn room(&self) -> usize {
        match self.trial {
            Some(_) => self.backend().is_idle().into(),
            None => self.backend().room(),
        }
    }

    fn submit(&mut self, frames: Vec<Staged>) -> Result<()> {
        if let Some(trial) = self.trial.take() {
            self.try_on(trial, &frames[0])?;
        }
        self.backend_mut().submit(frames)
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        self.backend_mut().poll(wait)
    }
}
