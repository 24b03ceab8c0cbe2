//! The pool's threads, which take the runs in order and give their frames back in order.

use std::iter::Flatten;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crossbeam_channel::{IntoIter, Receiver, Sender, bounded, unbounded};

use super::budget::{Budget, Position};
use super::run::{Output, Run, Stream};
use super::worker::{Outlet, Worker};
use crate::base::error::Result;
use crate::base::sync::{catch_panic, join, lock, spawn};
use crate::source::SourceContext;
use crate::source::bus::{BusEvent, permanent};

/// When it is dropped, it waits for the last run, so no more recordings may come.
pub struct Line {
    pub budget: Arc<Budget>,
    threads: Vec<JoinHandle<()>>,
}

/// What the workers take their runs from.
struct Queue {
    runs: Flatten<IntoIter<Receiver<Run>>>,
    /// Where the last run started, and its length.
    last: Option<(Position, Arc<AtomicU64>)>,
    started: Sender<StartedRun>,
}

struct StartedRun {
    stream: Arc<Stream>,
    start: Position,
    outputs: Receiver<Output>,
    _pending: Sender<()>,
}

impl Line {
    /// A software decoder gets `threads_each`.
    pub fn start(
        recordings: Receiver<Receiver<Run>>,
        context: &SourceContext,
        decoders: usize,
        threads_each: usize,
        budget: Budget,
    ) -> Result<Self> {
        // Runs differ in length, so a decoder may have to go on before its last run's turn has come.
        let (started, in_order) = bounded(decoders + decoders / 2);
        let queue = Queue { runs: recordings.into_iter().flatten(), last: None, started };
        let (queue, budget, index) = (Arc::new(Mutex::new(queue)), Arc::new(budget), context.index);
        let spent = budget.clone();
        let mut threads =
            vec![spawn(&format!("frames-{index}"), move || hand_back(&in_order, &spent))?];
        for _ in 0..decoders {
            let (mut worker, queue) =
                (Worker::new(context, threads_each, budget.clone()), queue.clone());
            let runs = std::iter::from_fn(move || lock(&queue).next());
            let work = move || runs.for_each(|(run, outlet)| worker.decode(&run, outlet));
            threads.push(spawn(&format!("decoder-{index}"), work)?);
        }
        Ok(Self { budget, threads })
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.threads.drain(..).for_each(join);
        log::debug!("up to {} MiB of frames waited for their turn", self.budget.most_held() >> 20);
    }
}

impl Queue {
    /// Waits for the next run, and for room among those that are not yet handed back.
    fn next(&mut self) -> Option<(Run, Outlet)> {
        let (run, (outlet, outputs)) = (self.runs.next()?, unbounded());
        let start = self.last.take().map_or(Position::default(), |(last, length)| Position {
            run: last.run + 1,
            frame: last.frame + length.load(Relaxed),
        });
        self.last = Some((start, run.length.clone()));
        let (stream, _pending) = (run.stream.clone(), run.pending.clone());
        self.started.send(StartedRun { stream, start, outputs, _pending }).ok()?;
        Some((run, Outlet::new(outlet, start)))
    }
}

fn hand_back(runs: &Receiver<StartedRun>, budget: &Budget) {
    for StartedRun { stream, start: mut next, outputs, _pending } in runs {
        budget.advance(next, 0);
        for output in outputs {
            let bytes = if let Output::Frame(_, bytes) = output { Some(bytes) } else { None };
            let taken = catch_panic("a source", || {
                stream.take(output);
                Ok(())
            });
            if let Err(panic) = taken {
                stream.take(Output::Event(BusEvent::Failed(permanent(panic))));
            }
            if let Some(bytes) = bytes {
                next.frame += 1;
                budget.advance(next, bytes);
            }
        }
    }
}
