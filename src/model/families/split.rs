//! Detectors whose boxes and scores, before NMS, are outputs of their own: pytorch-ssd's and
//! Ultraface's, whose first class is the background; DeepStream-Yolo's, with the best class in a
//! third output; and YOLO-NAS's and DAMO-YOLO's.

use std::ops::Range;

use super::contents::{BoxForm, Boxes};
use super::grid::is_dense;
use super::survey::Values;
use super::{Family, Fit, Interpretation, ModelOutline, Output, Style, yolox};
use crate::base::error::Result;
use crate::model::decode::{Candidate, Decoder, Duplicates, FrameOutputs, class_number};
use crate::model::labels::ClassCount;
use crate::model::reduce::first_largest;

pub const SSD: Family = Family {
    name: "ssd",
    expects: "scores [batch, rows, 1 + classes] and boxes [batch, rows, 4]",
    read: ssd,
};

pub const YOLO: Family = Family {
    name: "yolo-split",
    expects: "boxes [batch, rows, 4], with scores [batch, rows, classes] or with scores and classes \
              [batch, rows, 1]",
    read: yolo,
};

const MOBILENET: Style = Style { scale: 1.0, mean: [127.0; 3], std: [128.0; 3], ..Style::PLAIN };
const VGG: Style = Style { scale: 1.0, mean: [123.0, 117.0, 104.0], ..Style::PLAIN };
const VGG_ROWS: usize = 8732;

fn ssd(outline: &ModelOutline) -> Option<Interpretation> {
    let (split, seen) = Split::find(outline)?;
    let split = Split { classes: 1..split.columns, ..split };
    let is_named = outline.output("scores").is_some() && outline.output("boxes").is_some();
    let fit = match seen.boxes.form {
        _ if split.numbers.is_some() || split.columns < 2 => return None,
        _ if !seen.is_readable => Fit::Contradicted,
        Some(_) if seen.everywhere == Some(0) => Fit::Names,
        Some(_) => Fit::Contradicted,
        None if is_named => Fit::Names,
        None => Fit::OnRequest,
    };
    let style = if split.rows == VGG_ROWS { VGG } else { MOBILENET };
    let classes = ClassCount::WithBackground(split.columns);
    Some(split.reading(fit, style, classes))
}

fn yolo(outline: &ModelOutline) -> Option<Interpretation> {
    let (mut split, seen) = Split::find(outline)?;
    let is_deepstreams = outline.output("classes").is_some_and(|classes| classes.sides.len() == 2);
    if is_deepstreams && seen.boxes.form.is_none() {
        split.form = BoxForm::Centred;
    }
    let is_dense = is_dense(outline.size, split.rows);
    let fit = match () {
        () if !seen.is_readable || seen.everywhere.is_some() => Fit::Contradicted,
        () if is_deepstreams || (is_dense && seen.boxes.form.is_some()) => Fit::Shapes,
        () => Fit::OnRequest,
    };
    let (classes, for_bytes) = match split.numbers {
        Some(_) => (ClassCount::Unknown, yolox::STYLE),
        None => (ClassCount::Exactly(split.columns), Style { scale: 1.0, ..Style::LETTERBOX }),
    };
    let style = if seen.boxes.wants_bytes == Some(true) { for_bytes } else { Style::LETTERBOX };
    Some(split.reading(fit, style, classes))
}

pub struct Split {
    boxes: usize,
    scores: usize,
    /// The output of each row's class.
    numbers: Option<usize>,
    rows: usize,
    /// The scores in a row, and those that are reported.
    columns: usize,
    classes: Range<usize>,
    form: BoxForm,
    duplicates: Duplicates,
}

/// What the test pictures showed.
struct Shown {
    boxes: Boxes,
    /// Nothing says that the outputs are other than boxes and scores.
    is_readable: bool,
    /// The class that most rows have, which must be the background.
    everywhere: Option<usize>,
}

impl Split {
    /// The outputs of corners, scores and class numbers, with a row for each object.
    pub fn finished([boxes, scores, numbers]: [usize; 3], rows: usize) -> Self {
        let (numbers, form, duplicates) = (Some(numbers), BoxForm::Corners, Duplicates::None);
        Self { boxes, scores, numbers, rows, columns: 1, classes: 0..1, form, duplicates }
    }

    fn find(outline: &ModelOutline) -> Option<(Self, Shown)> {
        let is_called = |output: &Output, words: [&str; 2]| {
            words.iter().any(|word| output.info.name.to_lowercase().contains(word))
        };
        let is_boxes = |output: &&Output| matches!(output.floats(), Some([_, 4]));
        let boxes = outline.outputs.iter().filter(is_boxes);
        let boxes = boxes.max_by_key(|output| is_called(output, ["box", "loc"]))?;
        let rows = boxes.sides[0];
        let mut others =
            Vec::from_iter(outline.outputs.iter().filter(|it| it.index != boxes.index));
        others.sort_by_key(|output| (!output.is_float(), !is_called(output, ["score", "conf"])));
        let width = |output: &Output| match output.sides[..] {
            [count] if count == rows => Some(1),
            [count, columns] if count == rows => Some(columns),
            _ => None,
        };
        let (scores, numbers) = match others[..] {
            [scores] => (scores, None),
            [scores, numbers] if [scores, numbers].map(width) == [Some(1); 2] => {
                (scores, Some(numbers.index))
            }
            _ => return None,
        };
        let columns = width(scores).filter(|_| scores.is_float())?;

        let found = Values::of(outline, boxes, rows).map(|values| Boxes::of(outline, values));
        let (found, values) = (found.unwrap_or_default(), Values::of(outline, scores, rows));
        let seen = Shown {
            boxes: found,
            is_readable: found.form == found.placed()
                && values.is_none_or(|values| values.end_of_scores(0) == columns),
            everywhere: (values.filter(|_| found.form.is_some()))
                .and_then(|values| (0..columns).find(|&class| values.mean(class) > 0.5)),
        };
        let (boxes, scores, form) =
            (boxes.index, scores.index, found.placed().unwrap_or(BoxForm::Corners));
        let (classes, duplicates) = (0..columns, Duplicates::Suppress);
        Some((Self { boxes, scores, numbers, rows, columns, classes, form, duplicates }, seen))
    }

    pub fn reading(self, fit: Fit, style: Style, classes: ClassCount) -> Interpretation {
        let outputs = [self.boxes, self.scores].into_iter().chain(self.numbers);
        Interpretation::whole(outputs, self, classes, fit, style)
    }
}

impl Decoder for Split {
    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        let (boxes, scores) = (frame.floats(self.boxes)?, frame.scores(self.scores)?);
        let numbers = self.numbers.map(|output| frame.floats(output)).transpose()?;
        let (mut candidates, threshold) = (Vec::new(), frame.limits.threshold());
        for (row, scores) in scores.chunks_exact(self.columns).enumerate() {
            let (best, score) = first_largest(scores[self.classes.clone()].iter().copied());
            if score > threshold {
                let class = match &numbers {
                    Some(numbers) => class_number(numbers[row])?,
                    None => (self.classes.start + best) as u32,
                };
                let bbox = self.form.corners(boxes.as_chunks().0[row]);
                candidates.push(Candidate::new(row as u32, class, score, bbox));
            }
        }
        frame.report_plain(candidates, self.duplicates)
    }
}
