//! Classifiers: one logit or score for each class.

use std::sync::Arc;

use super::{Family, Fit, Interpretation, ModelOutline, Style, embedding};
use crate::base::error::Result;
use crate::base::geometry::Resize;
use crate::base::report::ClassScore;
use crate::frame::preprocess::Channels;
use crate::model::decode::{
    Decoder, FrameOutputs, Yields, is_distribution, sigmoid, softmax, written_score,
};
use crate::model::labels::ClassCount;
use crate::model::reduce::Fetch;

pub const FAMILY: Family = Family { name: "classify", expects: "[batch, classes]", read };

/// How many classes are reported.
const TOP: usize = 5;

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (output, classes) = outline.vector()?;
    let fit = match outline.task() {
        Some("classify") => Fit::Metadata,
        None if embedding::is_likely(outline) => Fit::OnRequest,
        None if outline.outputs.len() == 1 && output.sides.len() != 2 => Fit::Shapes,
        _ => Fit::OnRequest,
    };
    Some(Interpretation {
        fit,
        style: style(outline),
        classes: ClassCount::Exactly(classes),
        fetches: vec![(output.index, Fetch::Whole)],
        decoder: Arc::new(Classifier {
            output: output.index,
            ends_in_scores: outline.metadata.ends_in_scores,
        }),
    })
}

fn style(outline: &ModelOutline) -> Style {
    let imagenet = Style { resize: Resize::CenterCrop, crop_fraction: 0.875, ..Style::IMAGENET };
    if outline.task() == Some("classify") {
        Style { resize: Resize::CenterCrop, ..Style::PLAIN }
    } else if outline.image.is_some_and(|image| image.is_grey()) {
        Style::PLAIN
    } else if outline.metadata.producer.contains("caffe") {
        Style { channels: Channels::Bgr, scale: 1.0, ..imagenet.unnormalised() }
    } else {
        imagenet
    }
}

struct Classifier {
    output: usize,
    ends_in_scores: bool,
}

impl Decoder for Classifier {
    fn yields(&self) -> Yields {
        Yields::Attribute
    }

    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        let mut scores = frame.scores(self.output)?;
        if !self.ends_in_scores && !is_distribution(&scores) {
            match &mut scores[..] {
                [only] => *only = sigmoid(*only),
                logits => softmax(logits),
            }
        }
        let mut ranked: Vec<_> =
            (0..).zip(scores).filter(|(class, _)| frame.limits.keeps(*class)).collect();
        let best_first = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if ranked.len() > TOP {
            ranked.select_nth_unstable_by(TOP, best_first);
            ranked.truncate(TOP);
        }
        ranked.sort_unstable_by(best_first);
        for (class, score) in ranked {
            let (label, model) = (frame.label(class), frame.model.cloned());
            frame.report.top.push(ClassScore {
                class,
                label,
                score: written_score(score),
                model,
                ..ClassScore::default()
            });
        }
        Ok(())
    }
}
