//! Classifiers: one logit or score for each class, in one output or in one for each head.

use super::{Family, Fit, Interpretation, ModelOutline, Output, Style, embedding};
use crate::base::error::Result;
use crate::base::geometry::Resize;
use crate::base::report::ClassScore;
use crate::frame::preprocess::Channels;
use crate::model::decode::{
    Decoder, FrameOutputs, Head, Yields, is_distribution, sigmoid, softmax, written_score,
};
use crate::model::labels::ClassCount;
use crate::model::metadata::Ending;

pub const FAMILY: Family =
    Family { name: "classify", expects: EXPECTS, read: |it| read(it, false) };

/// For logits of which any number may hold, as nothing in them shows that.
pub const MULTI_LABEL: Family =
    Family { name: "multi-label", expects: EXPECTS, read: |it| read(it, true) };

const EXPECTS: &str = "[batch, classes], or several such outputs with a line of labels for each";

/// How many classes of each head are reported, besides the labels that may hold.
const TOP: usize = 5;

fn read(outline: &ModelOutline, is_multi_label: bool) -> Option<Interpretation> {
    let outputs = heads(outline)?;
    let is_several = outputs.len() > 1;
    let (mut classifier, mut count, mut is_unsure) = (Classifier::default(), 0, false);
    for &(output, length) in &outputs {
        let declared = outline.metadata.endings.get(&output.info.name).copied();
        let may_ask = outline.task().is_none() && !embedding::is_likely(outline);
        let mut ending = declared.or_else(|| may_ask.then(|| shown_ending(outline, output))?);
        // One or two logits may lie between 0 and 1 by chance.
        if declared.is_none() && ending == Some(Ending::Sigmoid) && length <= 2 && !is_multi_label {
            (is_unsure, ending) = (true, None);
        }
        classifier.outputs.push((output.index, ending.is_some_and(|it| it != Ending::Logits)));
        classifier.heads.push(Head {
            name: is_several.then(|| output.info.name.as_str().into()),
            classes: count..count + length,
            is_multi_label: is_multi_label || length == 1 || ending == Some(Ending::Sigmoid),
        });
        count += length;
    }
    let are_scores = classifier.outputs.iter().all(|&(_, is_scores)| is_scores);
    let fit = match outline.task() {
        _ if is_multi_label || is_unsure => Fit::OnRequest,
        Some("classify") => Fit::Metadata,
        None if embedding::is_likely(outline) => Fit::OnRequest,
        None if outline.outputs.len() == 1 && outputs[0].0.sides.len() != 2 => Fit::Shapes,
        None if is_several && (are_scores || outline.labels.is_some()) => Fit::Shapes,
        _ => Fit::OnRequest,
    };
    let outputs = outputs.iter().map(|(output, _)| output.index);
    Some(Interpretation::whole(
        outputs,
        classifier,
        ClassCount::Exactly(count),
        fit,
        style(outline),
    ))
}

/// The outputs that are classes, each with its length, in the order of the labels.
fn heads<'a>(outline: &'a ModelOutline) -> Option<Vec<(&'a Output<'a>, usize)>> {
    let first = outline.vector()?;
    let vectors = outline.outputs.iter().map(|output| Some((output, output.length()?)));
    let mut all = vectors.collect::<Option<Vec<_>>>().unwrap_or_default();
    let total = |all: &[(_, usize)]| Some(all.iter().map(|(_, length)| length).sum());
    if outline.label_count != total(&all) {
        all.retain(|&(output, length)| !embedding::is_usual(outline, output, length));
    }
    if all.is_empty() || outline.outputs.len() == 1 || outline.label_count == Some(first.1) {
        return Some(vec![first]);
    }
    // The labels may be for some of the outputs only.
    let lines = match outline.labels {
        Some(labels) if labels.lines.len() > 1 => labels.lines.clone(),
        Some(labels) if outline.label_count != total(&all) => vec![labels.names.len()],
        _ => return Some(all),
    };
    let mut rest = all.clone();
    let head = |line| Some(rest.remove(rest.iter().position(|&(_, length)| length == line)?));
    let matched = lines.into_iter().map(head).collect::<Option<_>>();
    // Too many or too few labels are refused later, with both numbers.
    matched.or((outline.label_count != total(&all)).then_some(all))
}

/// Where the last layer does not show that an output holds scores, its values do.
fn shown_ending(outline: &ModelOutline, output: &Output) -> Option<Ending> {
    let both = outline.sampled(output)?;
    both.iter().flatten().all(|value| (0.0..=1.0).contains(value)).then(|| {
        let sums_to_one = both.iter().all(|values| (values.iter().sum::<f32>() - 1.0).abs() < 0.05);
        if sums_to_one && both[0].len() > 1 { Ending::Softmax } else { Ending::Sigmoid }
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

#[derive(Default)]
struct Classifier {
    heads: Vec<Head>,
    /// Each head's output, and whether that is known to hold scores.
    outputs: Vec<(usize, bool)>,
}

impl Decoder for Classifier {
    fn yields(&self) -> Yields {
        Yields::Attribute
    }

    fn heads(&self) -> &[Head] {
        &self.heads
    }

    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        let best_first = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        let mut top = Vec::new();
        for (head, &(output, is_scores)) in self.heads.iter().zip(&self.outputs) {
            let mut scores = frame.scores(output)?;
            match head.is_multi_label {
                _ if is_scores || is_distribution(&scores) => {}
                true => scores.iter_mut().for_each(|logit| *logit = sigmoid(*logit)),
                false => softmax(&mut scores),
            }
            let classes = (head.classes.start as u32..).zip(scores);
            let mut ranked =
                Vec::from_iter(classes.filter(|(class, _)| frame.limits.keeps(*class)));
            let least = if head.is_multi_label { frame.limits.conf.min(Head::HOLDS) } else { 1.0 };
            let count = ranked.iter().filter(|(_, score)| *score >= least).count().max(TOP);
            if ranked.len() > count {
                ranked.select_nth_unstable_by(count, best_first);
                ranked.truncate(count);
            }
            top.append(&mut ranked);
        }
        top.sort_unstable_by(best_first);
        for (class, score) in top {
            let (label, model) = (frame.label(class), frame.model.cloned());
            let score = written_score(score);
            frame.report.top.push(ClassScore { class, label, score, model, symbols: Vec::new() });
        }
        Ok(())
    }
}
