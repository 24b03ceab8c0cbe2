//! The check of a new FP16 or INT8 engine. Some models overflow in half precision and then find
//! nothing, so the first frames go through the CPU as well, and an engine that disagrees is replaced
//! by a more precise one before any of its results is used.

use std::time::Duration;

use super::reference::CpuReference;
use crate::backend::{Backend, Capacity, Crop, Done};
use crate::base::error::{Context, Error, Result};
use crate::telemetry::Heartbeat;

const FRAMES: u64 = 5;

pub struct Fp16Check {
    pub reference: CpuReference,
    /// The engine's, and its replacement's.
    pub precisions: [&'static str; 2],
    /// Notes in the cache whether the engines agreed.
    pub record: Box<dyn Fn(bool) -> Result<()> + Send>,
    /// Opens the back end again, heeding what was noted.
    pub rebuild: Box<dyn FnOnce() -> Result<Box<dyn Backend>> + Send>,
    pub heartbeat: Heartbeat,
}

/// A back end with the check in front of its first jobs.
pub struct CheckedBackend {
    /// After a rebuild that failed, every job gets its error.
    backend: Result<Box<dyn Backend>>,
    capacity: Capacity,
    check: Option<Fp16Check>,
    is_idle: bool,
}

impl CheckedBackend {
    pub fn new(backend: Box<dyn Backend>, check: Fp16Check) -> Self {
        Self {
            capacity: backend.capacity(),
            backend: Ok(backend),
            check: Some(check),
            is_idle: true,
        }
    }

    fn backend(&mut self) -> Result<&mut (dyn Backend + 'static)> {
        self.backend.as_deref_mut().map_err(|error| error.clone())
    }

    fn check_on(&mut self, mut check: Fp16Check, crop: &Crop) -> Result<()> {
        check.heartbeat.pause();
        let compared = check.reference.compare(self.backend()?, crop).map(drop);
        let (agreement, [tested, next]) = (&check.reference.agreement, check.precisions);
        if compared.is_err() || (agreement.agrees() && agreement.frames() < FRAMES) {
            self.check = Some(check);
            return compared;
        }
        let Some(agrees) = agreement.verdict() else {
            log::info!(
                "the first {FRAMES} frames show nothing to check the {tested} engine on; \
                 `framepipe verify` can use other footage"
            );
            return Ok(());
        };
        let recorded = (check.record)(agrees);
        if agrees {
            log::info!("the {tested} engine agrees with the CPU on the first {FRAMES} frames");
            return recorded;
        }
        log::warn!(
            "the {tested} engine disagrees with the CPU ({}); rebuilding it as {next}",
            agreement.reason()
        );
        // The build needs the memory.
        drop(check.reference);
        self.backend = Err(Error::failure(format!("the {tested} engine disagrees with the CPU")));
        self.backend =
            recorded.and_then(|()| (check.rebuild)()).context(format!("rebuilding as {next}"));
        Ok(())
    }
}

impl Backend for CheckedBackend {
    fn capacity(&self) -> Capacity {
        self.capacity.clone()
    }

    /// The check needs the back end to itself, so until it is over this takes one crop at a time.
    fn room(&self) -> usize {
        match &self.backend {
            Ok(backend) if self.check.is_none() => backend.room(),
            Ok(_) => self.is_idle.into(),
            Err(_) => 1,
        }
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        if let Some(check) = self.check.take() {
            self.check_on(check, &crops[0])?;
        }
        self.backend()?.submit(crops).map(|()| self.is_idle = false)
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        let polled = self.backend()?.poll(wait);
        self.is_idle = !matches!(polled, Ok(None));
        polled
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu::CpuBackend;
    use crate::backend::{BackendOptions, Executor, Request};
    use crate::base::geometry::Size;
    use crate::base::pool::{Pool, heap};
    use crate::config::{Config, ModelConfig};
    use crate::frame::Image;
    use crate::model::ModelSet;
    use crate::model::onnx::{GraphWriter, proto::FLOAT};

    #[test]
    fn a_rebuild_that_fails_is_the_error_of_every_request() {
        let folder = tempfile::tempdir().unwrap();
        // A black pixel's logarithm is infinite, as an overflow would be.
        let [(config, right), (_, wrong)] = ["Exp", "Log"].map(|operator| {
            let (graph, shape) = (GraphWriter::default(), [1, 3, 2, 2]);
            graph.output(
                "out",
                graph.op(operator, &[graph.input("in", FLOAT, &shape)]),
                FLOAT,
                &shape,
            );
            let path = folder.path().join(format!("{operator}.onnx"));
            std::fs::write(&path, graph.finish(&[])).unwrap();
            let (models, family) = (vec![ModelConfig::new(path)], Some("raw".into()));
            let config = Config { models, family, ..Config::default() };
            (config.clone(), ModelSet::open(&config, None).unwrap())
        });
        let (backend, specs) =
            CpuBackend::open(&wrong, &config, BackendOptions::default()).unwrap();
        let check = Fp16Check {
            reference: CpuReference::new(&right, &config, &specs).unwrap(),
            precisions: ["FP16", "FP32"],
            record: Box::new(|_| Ok(())),
            rebuild: Box::new(|| Err(Error::failure("out of memory"))),
            heartbeat: Heartbeat::default(),
        };
        let backend: Box<dyn Backend> = Box::new(CheckedBackend::new(Box::new(backend), check));
        let mut executor = Executor::new([backend]);
        for _ in 0..3 {
            let (black, lease) =
                (Image::rgb(Size::new(1, 1), 3, &[0; 3]), Pool::new(1, heap()).try_take());
            let crop = Crop::of(black.unwrap().copy(lease.unwrap(), None).unwrap().0, None);
            let error = executor.answer(Request { crop, model: 0, tag: () }).unwrap_err();
            assert_eq!(error.to_string(), "rebuilding as FP32: out of memory");
        }
    }
}
