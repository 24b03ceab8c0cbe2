//! One frame's way through all of the models, without tracking.

use super::round::Round;
use crate::analytics::Filter;
use crate::backend::Request;
use crate::base::error::Result;
use crate::base::report::FrameReport;
use crate::config::SourceSettings;
use crate::frame::Frame;
use crate::model::Chain;
use crate::model::reduce::ModelOutputs;

pub struct Pass {
    frame: Frame,
    pub round: Round,
    pub report: FrameReport,
}

impl Pass {
    /// Starts the first round. `report` says which frame it is.
    pub fn new(frame: Frame, report: FrameReport, settings: &SourceSettings) -> Result<Self> {
        let round = Round::new(0, Chain::ask_frame(frame.size(), settings)?);
        Ok(Self { frame, round, report })
    }

    pub fn requests<T>(&self, tag: impl Fn(usize) -> T) -> impl Iterator<Item = Request<T>> {
        self.round.requests(&self.frame, tag)
    }

    /// Reads a round that is answered, and starts the next, which asks nothing if all is done.
    pub fn advance(&mut self, chain: &Chain, filter: &Filter) -> Result<()> {
        let Self { frame, round, report } = self;
        if round.depth == 0 {
            chain.read_frame(frame.layout(), &round.questions, &round.answers, report)?;
            filter.apply(report);
        } else {
            chain.read_objects(frame.layout(), &round.questions, &round.answers, report)?;
        }
        *round = Round::new(round.depth + 1, chain.ask_objects(round.depth + 1, report));
        Ok(())
    }

    /// Goes through all of the rounds. `answer` answers one round's requests, in their order.
    pub fn run(
        &mut self,
        chain: &Chain,
        filter: &Filter,
        mut answer: impl FnMut(Vec<Request<()>>) -> Result<Vec<Vec<ModelOutputs>>>,
    ) -> Result<()> {
        while !self.round.is_answered() {
            let answers = answer(self.requests(drop).collect())?;
            (0..).zip(answers).for_each(|(index, outputs)| self.round.answer(index, outputs));
            self.advance(chain, filter)?;
        }
        Ok(())
    }
}
