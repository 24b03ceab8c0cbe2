//! Work that is done side by side, ahead of a thread that takes the results in order.

use std::collections::VecDeque;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::error::{Error, Result};
use super::sync::{catch_panic, spawn};

type Job = Box<dyn FnOnce() + Send>;

/// Dropping it forgets the jobs that have not begun, and waits for the others.
pub struct Ahead<T> {
    name: &'static str,
    most_threads: usize,
    threads: Vec<JoinHandle<()>>,
    jobs: (Sender<Job>, Receiver<Job>),
    results: VecDeque<Receiver<Result<T>>>,
}

impl<T: Send + 'static> Ahead<T> {
    /// Threads of that `name` start as they are needed.
    pub fn new(name: &'static str, most_threads: usize) -> Self {
        let (threads, results) = Default::default();
        Self { name, most_threads, threads, jobs: unbounded(), results }
    }

    /// How many results are yet to be taken.
    pub fn count(&self) -> usize {
        self.results.len()
    }

    /// Never waits.
    pub fn add(&mut self, job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<()> {
        let (name, (done, result)) = (self.name, bounded(1));
        if self.threads.len() < self.most_threads.clamp(1, self.count() + 1) {
            let jobs = self.jobs.1.clone();
            self.threads.push(spawn(name, move || jobs.iter().for_each(|job| job()))?);
        }
        self.results.push_back(result);
        let job = move || drop(done.send(catch_panic(name, job)));
        self.jobs.0.send(Box::new(job)).map_err(Error::failure)
    }

    /// The oldest job's result, if it is there already, or if more than `left` are to be taken.
    pub fn take_ready(&mut self, left: usize) -> Option<Result<T>> {
        let is_due = !self.results.front()?.is_empty() || self.count() > left;
        is_due.then(|| self.take())?
    }

    /// Waits for the oldest job's result; `None` if there is no job.
    pub fn take(&mut self) -> Option<Result<T>> {
        self.results.pop_front()?.recv().ok()
    }
}

impl<T> Drop for Ahead<T> {
    fn drop(&mut self) {
        self.jobs.1.try_iter().for_each(drop);
        self.jobs = unbounded();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_though_the_first_job_ends_last() {
        let (mut ahead, (open, gate)) = (Ahead::new("test", 2), bounded(0));
        ahead.add(move || gate.recv().map_err(Error::failure)).unwrap();
        ahead.add(|| panic!("broken")).unwrap();
        assert!(ahead.take_ready(2).is_none());
        ahead.add(move || open.send(1).map(|()| 3).map_err(Error::failure)).unwrap();
        let results = std::iter::from_fn(|| ahead.take()).map(|it| it.map_err(|it| it.to_string()));
        assert_eq!(Vec::from_iter(results), [Ok(1), Err("test panicked: broken".into()), Ok(3)]);
    }
}
