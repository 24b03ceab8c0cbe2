//! One round of a frame's questions, from when they are asked until all are answered.

use crate::backend::{Crop, Request};
use crate::frame::Frame;
use crate::model::Question;
use crate::model::reduce::ModelOutputs;

#[derive(Default)]
pub struct Round {
    /// 0 for the frame and its tiles, and from 1 for objects.
    pub depth: usize,
    pub questions: Vec<Question>,
    pub answers: Vec<Vec<ModelOutputs>>,
    missing: usize,
}

impl Round {
    pub fn new(depth: usize, questions: Vec<Question>) -> Self {
        let missing = questions.len();
        Self { depth, questions, answers: vec![Vec::new(); missing], missing }
    }

    /// `tag` marks each request, given its question's position.
    pub fn requests<T>(
        &self,
        frame: &Frame,
        tag: impl Fn(usize) -> T,
    ) -> impl Iterator<Item = Request<T>> {
        self.questions.iter().enumerate().map(move |(index, question)| Request {
            crop: Crop { frame: frame.clone(), region: question.region },
            model: question.group,
            tag: tag(index),
        })
    }

    pub fn answer(&mut self, index: usize, outputs: Vec<ModelOutputs>) {
        self.answers[index] = outputs;
        self.missing -= 1;
    }

    pub fn is_answered(&self) -> bool {
        self.missing == 0
    }
}

/// Says which question of which frame a stage's request is.
#[derive(Debug, Clone, Copy)]
pub struct QuestionId {
    pub depth: usize,
    /// The frame's place in the count of the queue that holds it.
    pub entry: u64,
    pub index: usize,
}
