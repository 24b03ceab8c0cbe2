//! What the DETR families share: a fixed number of queries, each with class logits in one output
//! and a box in another.

use super::grid::MOST_QUERIES;
use super::{Fit, Interpretation, ModelOutline, Style};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::model::decode::{Candidate, Decoder, Duplicates, FrameOutputs, Plane, sigmoid, softmax};
use crate::model::labels::ClassCount;
use crate::model::reduce::first_largest;

/// How logits become scores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scoring {
    /// A query has one class.
    Softmax,
    /// Each pair of a query and a class is a candidate.
    Sigmoid,
}

pub struct Queries {
    logits: usize,
    boxes: usize,
    pub count: usize,
    /// Logits for each query.
    pub slots: usize,
    /// The slots that are classes; any after them stand for "no object".
    pub classes: usize,
    scoring: Scoring,
    /// An output with a plane of mask logits for each query.
    pub masks: Option<(usize, Size)>,
}

impl Queries {
    pub fn find(outline: &ModelOutline, scoring: Scoring) -> Option<Self> {
        let tables: Vec<_> = outline.floats::<2>().collect();
        // With four classes both outputs have the same shape, and only the names tell them apart.
        let is_named = |name: &str, words: [&str; 2]| words.iter().any(|word| name.contains(word));
        let (boxes, [count, _]) = *tables
            .iter()
            .filter(|(_, [rows, columns])| *columns == 4 && *rows <= MOST_QUERIES)
            .max_by_key(|(output, _)| is_named(&output.info.name, ["box", "dets"]))?;
        let (logits, [_, slots]) = *tables
            .iter()
            .filter(|(output, [rows, _])| output.index != boxes.index && *rows == count)
            .find(|(output, _)| {
                tables.len() == 2 || is_named(&output.info.name, ["logits", "labels"])
            })?;
        Some(Self {
            logits: logits.index,
            boxes: boxes.index,
            count,
            slots,
            classes: slots,
            scoring,
            masks: None,
        })
    }

    pub(super) fn reading(self, fit: Fit, style: Style) -> Interpretation {
        let outputs =
            [self.logits, self.boxes].into_iter().chain(self.masks.map(|(output, _)| output));
        let classes = ClassCount::Exactly(self.classes);
        Interpretation::whole(outputs, self, classes, fit, style)
    }
}

impl Decoder for Queries {
    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        let (mut logits, boxes) = (frame.scores(self.logits)?, frame.floats(self.boxes)?);
        let threshold = frame.limits.threshold();
        // Comparing logits saves an exponential for nearly every pair.
        let least_logit = (threshold / (1.0 - threshold)).ln();
        let mut candidates = Vec::new();
        for (query, logits) in logits.chunks_exact_mut(self.slots).enumerate() {
            let bbox = frame.unit_box(&boxes[query * 4..]);
            let candidate = |(class, score)| Candidate {
                at: query,
                ..Candidate::new(query as u32, class as u32, score, bbox)
            };
            if self.scoring == Scoring::Softmax {
                softmax(logits);
                candidates.push(candidate(first_largest(logits[..self.classes].iter().copied())));
            } else {
                let likely = logits[..self.classes]
                    .iter()
                    .enumerate()
                    .filter(|(_, logit)| **logit > least_logit);
                candidates.extend(likely.map(|(class, &logit)| candidate((class, sigmoid(logit)))));
            }
        }
        // The original DETR often gives one object several boxes, and each would become a track.
        let repeats = self.scoring == Scoring::Softmax && frame.limits.one_box_each;
        let duplicates = if repeats { Duplicates::SuppressNested } else { Duplicates::None };
        let mut planes = Vec::new();
        frame.report_boxes(candidates, duplicates, |frame, candidate, detection| {
            if let Some((output, size)) = self.masks {
                if planes.is_empty() {
                    planes = frame.floats(output)?;
                }
                let plane = Plane { size, input: frame.input, placement: frame.placement };
                detection.mask =
                    Some(plane.mask_of(&planes[candidate.at * size.area()..], detection.bbox));
            }
            Ok(())
        })
    }
}
