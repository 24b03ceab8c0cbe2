//! The check that a model answers every row of a batch. Some exports claim an open batch, and fill
//! only its first row. So a model gets one crop at a time until it has shown that a picture gives the
//! same outputs in every row, and for good if it does not.

use std::collections::VecDeque;
use std::time::Duration;

use crate::backend::{Backend, Capacity, Crop, Done, run_alone};
use crate::base::error::{Error, Result};
use crate::model::ModelSpec;
use crate::model::reduce::{Fetch, Fetched, ModelOutputs};
use crate::telemetry::Heartbeat;

/// Rounding may differ from row to row, by this share of a value.
const TOLERANCE: f32 = 0.02;
const SCORE_TOLERANCE: f32 = 0.05;

/// `backend` behind the check, if it takes batches.
pub fn with_batch_check(
    backend: impl Backend + 'static,
    specs: &[ModelSpec],
    heartbeat: &Heartbeat,
) -> Box<dyn Backend> {
    if backend.capacity().batch == 1 {
        return Box::new(backend);
    }
    let proof = Proof {
        specs: specs.to_vec(),
        unproved: (0..specs.len()).collect(),
        first: None,
        due: None,
        running: VecDeque::new(),
        heartbeat: heartbeat.clone(),
    };
    Box::new(BatchCheck { backend: Box::new(backend), takes_batches: false, proof: Some(proof) })
}

struct BatchCheck {
    backend: Box<dyn Backend>,
    takes_batches: bool,
    /// `None` once there is a verdict.
    proof: Option<Proof>,
}

/// The first crop is tried in every row, and then again with the first crop that gives other outputs.
struct Proof {
    specs: Vec<ModelSpec>,
    /// The positions of the models whose outputs have yet to change.
    unproved: Vec<usize>,
    first: Option<(Crop, Vec<ModelOutputs>)>,
    /// To be tried as soon as the back end is idle.
    due: Option<Crop>,
    /// The crops of the jobs under way, oldest first.
    running: VecDeque<Vec<Crop>>,
    heartbeat: Heartbeat,
}

impl Proof {
    fn note(&mut self, crop: &Crop, outputs: &[ModelOutputs]) -> Result<()> {
        let kept = || Ok::<_, Error>(Crop { frame: crop.frame.keepable()?, ..crop.clone() });
        let Some((_, first)) = &self.first else {
            self.due = Some(self.first.insert((kept()?, outputs.to_vec())).0.clone());
            return Ok(());
        };
        let has_changed = |&model: &usize| {
            let (first, now) = (&first[model].fetched, &outputs[model].fetched);
            let is_full = first.iter().all(is_dense);
            first.iter().zip(now).any(|(first, now)| first != now && (is_full || !is_dense(first)))
        };
        if self.unproved.iter().any(has_changed) {
            self.due = Some(kept()?);
            self.unproved.retain(|model| !has_changed(model));
        }
        Ok(())
    }

    /// Whether the outputs so far are enough to tell an empty scene from a row that was left out.
    fn is_telling(&self) -> bool {
        self.first.as_ref().is_some_and(|(_, first)| {
            self.unproved.iter().all(|&model| first[model].fetched.iter().all(is_dense))
        })
    }

    /// Runs a full batch with each of two crops in its first row, and the other in the rest.
    fn try_rows(&self, backend: &mut dyn Backend, crop: &Crop) -> Result<()> {
        self.heartbeat.pause();
        let first = self.first.as_ref().map_or(crop, |(first, _)| first);
        let mut run = |head: &Crop, rest: &Crop| {
            let mut crops = vec![rest.clone(); backend.room()];
            crops[0] = head.clone();
            run_alone(backend, crops)
        };
        let one = run(first, crop)?;
        let is_first = first.frame.is_same(&crop.frame) && first.region == crop.region;
        let other = if is_first { None } else { Some(run(crop, first)?) };
        let jobs = [&one, other.as_ref().unwrap_or(&one)];
        for (model, spec) in self.specs.iter().enumerate() {
            for (output, (_, fetch)) in spec.outputs.iter().enumerate() {
                let at = |job: usize, row: usize| &jobs[job][row][model].fetched[output];
                let mut later =
                    (0..2).flat_map(|job| (1..jobs[job].len()).map(move |row| (job, row)));
                let repeats_first_row = !is_same(at(0, 0), at(1, 0))
                    && later.clone().all(|(job, row)| is_same(at(job, row), at(job, 0)));
                if repeats_first_row
                    || !later.all(|(job, row)| is_near(fetch, at(job, row), at(1 - job, 0)))
                {
                    return Err(Error::failure(format!(
                        "model {} does not give a picture the same results in every row of a batch",
                        spec.name
                    )));
                }
            }
        }
        Ok(())
    }
}

impl BatchCheck {
    fn queue(
        &mut self,
        crops: Vec<Crop>,
        submit: impl Fn(&mut (dyn Backend + 'static), Vec<Crop>) -> Result<()>,
    ) -> Result<()> {
        let Some(proof) = &mut self.proof else { return submit(&mut *self.backend, crops) };
        submit(&mut *self.backend, crops.clone()).map(|()| proof.running.push_back(crops))
    }
}

impl Backend for BatchCheck {
    fn capacity(&self) -> Capacity {
        self.backend.capacity()
    }

    fn room(&self) -> usize {
        match &self.proof {
            Some(Proof { due: Some(_), .. }) => 0,
            _ if self.takes_batches => self.backend.room(),
            _ => self.backend.room().min(1),
        }
    }

    fn submit(&mut self, crops: Vec<Crop>) -> Result<()> {
        self.queue(crops, Backend::submit)
    }

    fn submit_trial(&mut self, crops: Vec<Crop>) -> Result<()> {
        self.queue(crops, Backend::submit_trial)
    }

    fn poll(&mut self, wait: Duration) -> Result<Option<Done>> {
        let polled = self.backend.poll(wait);
        let Some(proof) = self.proof.as_mut().filter(|_| !matches!(polled, Ok(None))) else {
            return polled;
        };
        let crops = proof.running.pop_front().unwrap_or_default();
        let outputs = polled.iter().flatten().flat_map(|done| &done.outputs);
        let mut noted = crops.iter().zip(outputs);
        let mut outcome = noted.try_for_each(|(crop, outputs)| proof.note(crop, outputs));
        if let Some(crop) = proof.due.take_if(|_| proof.running.is_empty()) {
            outcome = outcome.and_then(|()| proof.try_rows(&mut *self.backend, &crop));
            self.takes_batches = proof.is_telling();
        }
        if let Err(why) = outcome {
            log::warn!("running one picture at a time, which is slower: {why}");
            (self.takes_batches, self.proof) = (false, None);
        } else if proof.unproved.is_empty() && proof.due.is_none() {
            self.proof = None;
        }
        polled
    }
}

/// Whether an output is full of values even where nothing is found, unlike a padded list of objects.
fn is_dense(output: &Fetched) -> bool {
    match output {
        Fetched::Skipped => true,
        Fetched::Candidates(_, health) | Fetched::Classes(_, health) => health.non_zero,
        Fetched::Whole(tensor) => {
            let values = tensor.to_f32();
            2 * values.windows(2).filter(|pair| pair[0] != pair[1]).count() + 1 >= values.len()
        }
    }
}

fn sorted(mut values: Vec<f32>) -> Vec<f32> {
    values.sort_unstable_by(f32::total_cmp);
    values
}

fn is_same(a: &Fetched, b: &Fetched) -> bool {
    match (a, b) {
        (Fetched::Candidates(a, _), Fetched::Candidates(b, _)) => {
            sorted(a.clone()) == sorted(b.clone())
        }
        _ => a == b,
    }
}

/// Whether rounding explains the difference. It can move a candidate over the threshold, and change
/// the order of a list.
fn is_near(fetch: &Fetch, a: &Fetched, b: &Fetched) -> bool {
    match (fetch, a, b) {
        _ if a == b => true,
        (Fetch::Candidates(filter), Fetched::Candidates(a, one), Fetched::Candidates(b, other)) => {
            let best = |records: &[f32]| {
                let scores = records.chunks(filter.record_len()).map(|record| record[2]);
                scores.fold(filter.threshold, f32::max)
            };
            one == other && (best(a) - best(b)).abs() <= SCORE_TOLERANCE
        }
        (_, Fetched::Classes(a, one), Fetched::Classes(b, other)) => {
            one == other && 10 * a.iter().zip(b).filter(|(a, b)| a != b).count() <= a.len()
        }
        (_, Fetched::Whole(a), Fetched::Whole(b)) => {
            share_values(&sorted(a.to_f32()), &sorted(b.to_f32()))
        }
        _ => false,
    }
}

/// Whether nine tenths of the values that are not next to zero have a twin in the other sorted list.
fn share_values(a: &[f32], b: &[f32]) -> bool {
    let all = || a.iter().chain(b).map(|value| value.abs());
    let floor = TOLERANCE * all().fold(0.0, f32::max).min(1.0);
    let (mut left, mut right, mut missed) = (a, b, 0);
    while let ([x, ..], [y, ..]) = (left, right) {
        if x.to_bits() == y.to_bits() || (x - y).abs() <= floor + TOLERANCE * x.abs() {
            (left, right) = (&left[1..], &right[1..]);
        } else {
            let lower = if x.total_cmp(y).is_lt() { &mut left } else { &mut right };
            missed += usize::from(lower[0].abs() > floor);
            *lower = &lower[1..];
        }
    }
    missed += left.iter().chain(right).filter(|value| value.abs() > floor).count();
    10 * missed <= all().filter(|&value| value > floor).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::launch::fixtures::{Answered, answers, on_cpu};

    /// The batch that the model gets after each of these frames.
    fn rooms(rows: Answered, idle_score: f32, frames: &[u8]) -> Vec<usize> {
        let (backend, specs) = on_cpu(1.0, idle_score, rows);
        let mut backend = with_batch_check(backend, &specs, &Heartbeat::default());
        let room_after = |&frame| {
            answers(&mut *backend, frame).unwrap();
            backend.room()
        };
        frames.iter().map(room_after).collect()
    }

    #[test]
    fn batches_wait_for_an_object_only_where_an_empty_scene_gives_zeros() {
        let frames = [0, 0, 200, 0];
        assert_eq!(rooms(Answered::All, 0.01, &frames), [4; 4]);
        assert_eq!(rooms(Answered::All, 0.0, &frames), [1, 1, 4, 4]);
        assert_eq!(rooms(Answered::First(1), 0.0, &frames), [1; 4]);
        assert_eq!(rooms(Answered::First(3), 0.01, &frames), [1; 4]);
        assert_eq!(rooms(Answered::CopiesOfFirst, 0.01, &[200, 201, 200]), [4, 1, 1]);
    }

    #[test]
    fn rounding_is_forgiven_and_an_empty_row_is_not() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let table = Vec::from_iter((0..6 * rng.usize(1..50)).map(|at| match at % 6 {
                4 => 0.3 + 0.6 * rng.f32(),
                _ => 5.0 + 600.0 * rng.f32(),
            }));
            let changed = |change: &mut dyn FnMut(usize, f32) -> f32| {
                let other = table.iter().enumerate().map(|(at, &value)| change(at, value));
                share_values(&sorted(table.clone()), &sorted(other.collect()))
            };
            assert!(changed(&mut |_, value| value * (0.99 + 0.02 * rng.f32())));
            assert!(!changed(&mut |_, _| 0.0));
        }
    }
}
