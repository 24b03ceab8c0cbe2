//! The check of a new engine. Some models overflow in half precision, and TensorRT gets some wrong in
//! any. So the first frames go through the CPU as well, and an engine that disagrees is replaced by a
//! more precise one, or ends the run. An empty scene proves nothing, so there the check goes on now
//! and then.

use std::time::{Duration, Instant};

use super::reference::CpuReference;
use crate::backend::{Backend, Capacity, Crop, Done};
use crate::base::error::{Context, Error, Result};
use crate::telemetry::Heartbeat;

/// So many frames are compared at once, and so many with results prove an engine.
const FRAMES: u64 = 5;
/// After a further frame without results, the check rests for this many times as long as it took.
const REST: u32 = 50;

pub struct EngineCheck {
    pub reference: CpuReference,
    pub precision: &'static str,
    /// That of the engine which replaces it, if there is one.
    pub next: Option<&'static str>,
    /// Then the run ends if the engine disagrees after it has given results that were not compared.
    pub has_recordings: bool,
    /// Notes in the cache whether the engines agreed.
    pub record: Box<dyn Fn(bool) -> Result<()> + Send>,
    /// Opens the back end again, heeding what was noted.
    pub rebuild: Box<dyn FnOnce() -> Result<Box<dyn Backend>> + Send>,
    pub heartbeat: Heartbeat,
}

/// A back end with the check in front of some of its jobs.
pub struct CheckedBackend {
    /// Without a replacement for an engine that disagreed, every job gets the error.
    backend: Result<Box<dyn Backend>>,
    capacity: Capacity,
    check: Option<EngineCheck>,
    /// `None` while the next crop is to be compared.
    rests_until: Option<Instant>,
    running: usize,
    /// How many crops were compared, and how many answered without that.
    checked: u64,
    unchecked: usize,
}

impl CheckedBackend {
    pub fn new(backend: Box<dyn Backend>, check: EngineCheck) -> Self {
        Self {
            capacity: backend.capacity(),
            backend: Ok(backend),
            check: Some(check),
            rests_until: None,
            running: 0,
            checked: 0,
            unchecked: 0,
        }
    }

    fn backend(&mut self) -> Result<&mut (dyn Backend + 'static)> {
        self.backend.as_deref_mut().map_err(|error| error.clone())
    }

    fn check_on(&mut self, mut check: EngineCheck, crop: &Crop) -> Result<()> {
        check.heartbeat.pause();
        let (start, before) = (Instant::now(), check.reference.agreement.telling_frames());
        let compared = check.reference.compare(self.backend()?, crop).map(drop);
        self.checked += 1;
        let (agreement, precision) = (&check.reference.agreement, check.precision);
        let telling = agreement.telling_frames();
        if compared.is_err() || (agreement.agrees() && telling < FRAMES) {
            if self.checked >= FRAMES && telling == before {
                self.rests_until = Some(Instant::now() + REST * start.elapsed());
            }
            self.check = Some(check);
            return compared;
        }
        let recorded = (check.record)(agreement.agrees());
        if agreement.agrees() {
            log::info!(
                "the {precision} engine agrees with the CPU on {} frames",
                agreement.frames()
            );
            return recorded;
        }
        let mut verdict =
            format!("the {precision} engine disagrees with the CPU ({})", agreement.reason());
        if self.unchecked > 0 {
            verdict += &format!(", and may have missed objects in {} pictures", self.unchecked);
        }
        // A build needs the memory.
        drop(check.reference);
        let must_end = check.has_recordings && self.unchecked > 0;
        let remedy = check
            .next
            .map_or("pass --backend cpu".into(), |next| format!("run again to use {next}"));
        self.backend = Err(Error::failure(format!("{verdict}; {remedy}")));
        if let Some(next) = check.next.filter(|_| !must_end) {
            log::warn!("{verdict}; rebuilding it as {next}");
            self.backend =
                recorded.and_then(|()| (check.rebuild)()).context(format!("rebuilding as {next}"));
        }
        Ok(())
    }
}

impl Backend for CheckedBackend {
    fn capacity(&self) -> Capacity {
        self.capacity.clone()
    }

    /// The check needs the back end to itself, so while it is due this takes one crop at a time.
    fn room(&self) -> usize {
        match &self.backend {
            Ok(backend) if self.check.is_none() || self.rests_until.is_some() => backend.room(),
            Ok(_) => (self.running == 0).into(),
            Err(_) => 1,
        }
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        match self.check.take_if(|_| self.rests_until.is_none()) {
            Some(check) => self.check_on(check, &crops[0])?,
            None => self.unchecked = self.unchecked.saturating_add(crops.len()),
        }
        self.backend()?.submit(crops).map(|()| self.running += 1)
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        let polled = self.backend()?.poll(wait);
        if !matches!(polled, Ok(None)) {
            self.running = self.running.saturating_sub(1);
            self.rests_until.take_if(|time| *time <= Instant::now());
        }
        polled
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;
    use crate::backend::launch::fixtures::{Answered, answers, detector, on_cpu};

    /// What each check recorded.
    type Verdicts = Arc<Mutex<Vec<bool>>>;

    /// The first of `engines`, which the others replace in turn. One whose gain is 0 finds nothing.
    fn open(
        has_recordings: bool,
        engines: &'static [(f32, Answered)],
        verdicts: &Verdicts,
    ) -> Box<dyn Backend> {
        let (right, (gain, rows)) = (detector(1.0, 0.01, Answered::All), engines[0]);
        let (backend, specs) = on_cpu(gain, 0.01, rows);
        let (noted, verdicts) = (verdicts.clone(), verdicts.clone());
        let check = EngineCheck {
            reference: CpuReference::new(&right.0, &Default::default(), &specs).unwrap(),
            precision: if engines.len() > 1 { "FP16" } else { "FP32" },
            next: (engines.len() > 1).then_some("FP32"),
            has_recordings,
            record: Box::new(move |agrees| {
                noted.lock().unwrap().push(agrees);
                Ok(())
            }),
            rebuild: Box::new(move || match engines[1].0.is_nan() {
                true => Err(Error::failure("out of memory")),
                false => Ok(open(false, &engines[1..], &verdicts)),
            }),
            heartbeat: Heartbeat::default(),
        };
        Box::new(CheckedBackend::new(Box::new(backend), check))
    }

    const RIGHT: (f32, Answered) = (1.0, Answered::All);
    const BLIND: (f32, Answered) = (0.0, Answered::All);

    #[test]
    fn an_engine_that_disagrees_is_replaced_before_its_first_result() {
        for engines in [&[BLIND, RIGHT], &[(1.0, Answered::First(3)), RIGHT]] {
            let verdicts = Verdicts::default();
            let mut backend = open(false, engines, &verdicts);
            assert!((0..8).all(|_| answers(&mut *backend, 200).unwrap()));
            assert_eq!((&*verdicts.lock().unwrap(), backend.room()), (&vec![false, true], 4));
        }
    }

    #[test]
    fn without_a_replacement_that_agrees_every_request_fails() {
        for (engines, words) in [
            (&[BLIND][..], ["the FP32 engine disagrees", "--backend cpu"]),
            (&[BLIND, BLIND], ["the FP32 engine disagrees", "--backend cpu"]),
            (&[BLIND, (f32::NAN, Answered::All)], ["rebuilding as FP32", "out of memory"]),
        ] {
            let mut backend = open(false, engines, &Verdicts::default());
            for _ in 0..3 {
                let error = answers(&mut *backend, 200).unwrap_err().to_string();
                assert!(words.iter().all(|word| error.contains(word)), "{error}");
            }
        }
    }

    #[test]
    fn a_recording_ends_if_its_engine_disagrees_after_unchecked_frames() {
        let verdicts = Verdicts::default();
        let (mut backend, start) = (open(true, &[BLIND, RIGHT], &verdicts), Instant::now());
        assert!((0..50).all(|_| !answers(&mut *backend, 0).unwrap()));
        let error = loop {
            match answers(&mut *backend, 200) {
                Ok(found) => assert!(!found && start.elapsed().as_secs() < 300),
                Err(error) => break error.to_string(),
            }
        };
        assert!(error.contains("may have missed") && error.ends_with("use FP32"), "{error}");
        assert_eq!(*verdicts.lock().unwrap(), [false]);
    }

    #[test]
    fn after_an_empty_scene_the_check_goes_on_until_it_has_a_verdict() {
        for (engines, expected) in [(&[RIGHT][..], &[true][..]), (&[BLIND, RIGHT], &[false, true])]
        {
            let verdicts = Verdicts::default();
            let mut backend = open(false, engines, &verdicts);
            assert!((0..20).all(|_| !answers(&mut *backend, 0).unwrap()));
            assert!(verdicts.lock().unwrap().is_empty());
            let start = Instant::now();
            while verdicts.lock().unwrap().last() != Some(&true) {
                assert!(start.elapsed().as_secs() < 300);
                answers(&mut *backend, 200).unwrap();
            }
            assert_eq!(*verdicts.lock().unwrap(), expected);
        }
    }
}
