//! A source's pool of decoders. A GPU has several, and a stream keeps only one busy.
//!
//! Each of the source's recordings has a [`Ticket`], which is its place in line. Its `dealer` stands
//! where its packets would enter a decoder, and `cut`s them into runs that decode on their own. Each
//! `worker` takes the next run in line, and one thread hands the frames back to their recordings, in
//! order. Until then they wait, within the `budget`.

mod budget;
mod cut;
mod entries;
mod run;

mod worker;

mod line;

mod dealer;

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use crate::config::DecoderChoice;
use crate::source::SourceContext;
use crate::source::plan::SourcePlan;
pub use dealer::Dealer;
use line::Line;
pub use line::Ticket;
use run::Run;

/// Its threads start with the first recording that they suit. They end when this is dropped, which
/// must be after its tickets are.
pub struct DecoderPool {
    // Dropped first, which ends the threads.
    recordings: Sender<Receiver<Run>>,
    line: Joining,
}

struct Joining(Arc<Line>);

impl Drop for Joining {
    fn drop(&mut self) {
        self.0.join();
    }
}

impl DecoderPool {
    pub fn new(plan: &SourcePlan, context: &SourceContext) -> Self {
        let (recordings, in_line) = crossbeam_channel::unbounded();
        Self { recordings, line: Joining(Arc::new(Line::new(plan, context, in_line))) }
    }

    /// The next place in line. Unless it is the source's `only` recording, it is played once.
    pub fn ticket(&self, only: bool) -> Arc<Ticket> {
        let (runs, dealt) = crossbeam_channel::bounded(1);
        let _ = self.recordings.send(dealt);
        Arc::new(Ticket::new(self.line.0.clone(), runs, only))
    }

    /// How many short recordings must be open at once, so that no decoder waits for one.
    pub fn appetite(&self) -> usize {
        let Line { plan, context, .. } = &*self.line.0;
        let is_hardware = context.gpu.is_some() && plan.decoder != DecoderChoice::Software;
        match self.line.0.decoders(is_hardware, false) {
            // A second hides the pause between two.
            1 => plan.split.decoders.clamp(1, 2),
            decoders => 2 * decoders,
        }
    }

    /// The most bytes that have waited at once.
    #[cfg(test)]
    pub fn most_held(&self) -> usize {
        self.line.0.budget.get().map_or(0, |budget| budget.most_held())
    }
}
