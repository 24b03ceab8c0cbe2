//! Sorts pictures by words: an embedding model's vector is compared with those of some texts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::decode::{Decoder, FrameOutputs, Yields, softmax, written_score};
use crate::base::error::Result;
use crate::base::report::ClassScore;
use crate::base::sync::lock;

/// One model's, which a reload may change. Clones share them.
#[derive(Clone)]
pub struct Prompts {
    pub model: Arc<str>,
    /// With the number of times that they were set.
    current: Arc<Mutex<(Arc<PromptVectors>, u64)>>,
}

/// What the text tower made of a model's `prompts`.
#[derive(Default)]
pub struct PromptVectors {
    /// By label.
    pub texts: BTreeMap<String, String>,
    /// In that order, each so long that its product with a picture's vector is a logit.
    pub vectors: Vec<Vec<f32>>,
}

impl Prompts {
    /// There are none until they are set.
    pub(super) fn new(model: Arc<str>) -> Self {
        Self { model, current: Arc::default() }
    }

    pub fn get(&self) -> Arc<PromptVectors> {
        lock(&self.current).0.clone()
    }

    pub fn set(&self, vectors: PromptVectors) {
        let mut current = lock(&self.current);
        *current = (vectors.into(), current.1 + 1);
    }

    /// It differs after each change.
    pub fn version(&self) -> u64 {
        lock(&self.current).1
    }

    /// A classifier, made of an embedding model's decoder.
    pub(super) fn after(&self, embedder: Arc<dyn Decoder>) -> Arc<dyn Decoder> {
        Arc::new(PromptClassifier { embedder, prompts: self.clone() })
    }
}

struct PromptClassifier {
    embedder: Arc<dyn Decoder>,
    prompts: Prompts,
}

impl Decoder for PromptClassifier {
    fn yields(&self) -> Yields {
        Yields::Attribute
    }

    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        // Another model on the frame may have put its own there.
        let other = std::mem::take(&mut frame.report.embedding);
        self.embedder.decode(frame)?;
        let picture = std::mem::replace(&mut frame.report.embedding, other);
        let prompts = self.prompts.get();
        let logit = |text: &Vec<f32>| text.iter().zip(&picture).map(|(a, b)| a * b).sum::<f32>();
        let mut scores = Vec::from_iter(prompts.vectors.iter().map(logit));
        softmax(&mut scores);
        let mut ranked = Vec::from_iter((0..).zip(prompts.texts.keys()).zip(scores));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        for ((class, label), score) in ranked {
            let (label, score) = (label.as_str().into(), written_score(score));
            let model = frame.model.cloned();
            frame.report.top.push(ClassScore { class, label, score, model, symbols: Vec::new() });
        }
        Ok(())
    }
}
