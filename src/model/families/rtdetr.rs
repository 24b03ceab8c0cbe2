//! RT-DETR and D-FINE, as their authors, Hugging Face and Ultralytics export them.

use super::contents::BoxForm;
use super::grid::{MOST_QUERIES, grids, is_dense};
use super::queries::{Queries, Scoring};
use super::split::Split;
use super::yolo_e2e::ObjectRows;
use super::{Family, Fit, Interpretation, ModelOutline, Output, Style};
use crate::base::error::Result;
use crate::model::decode::{Candidate, Duplicates, Extras, FrameOutputs};
use crate::model::labels::ClassCount;
use crate::model::reduce::first_largest;

pub const FAMILY: Family = Family {
    name: "rtdetr",
    expects: "labels, boxes and scores; or logits and boxes; or [batch, queries, 6]; or [batch, queries, 4 + classes]",
    read,
};

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    postprocessed(outline)
        .or_else(|| {
            Some(Queries::find(outline, Scoring::Sigmoid)?.reading(Fit::Shapes, Style::PLAIN))
        })
        .or_else(|| ultralytics(outline))
}

fn postprocessed(outline: &ModelOutline) -> Option<Interpretation> {
    let (labels, boxes, scores) =
        (outline.output("labels")?, outline.output("boxes")?, outline.output("scores")?);
    let [count] = scores.floats().filter(|&[count]| count <= MOST_QUERIES)?;
    // The boxes are corners, scaled by `orig_target_sizes`.
    let split = Split::finished([boxes, scores, labels].map(|it| it.index), count);
    (labels.sides == [count] && boxes.sides == [count, 4])
        .then(|| split.reading(Fit::Names, Style::PLAIN, ClassCount::Unknown))
}

fn ultralytics(outline: &ModelOutline) -> Option<Interpretation> {
    let (&Output { index, .. }, [rows, columns]) =
        outline.table().filter(|_| outline.outputs.len() == 1)?;
    // No more than a thousand queries are in use; a longer side, or one as long as the grids, is YOLO's.
    if columns < 5 || rows > 1000 || grids(outline.size, columns).is_some_and(|_| rows < columns) {
        return None;
    }
    let seen = outline.contents();
    let is_other = seen.is_some_and(|seen| {
        let is_unit_box =
            seen.boxes.form.is_none_or(|it| it == BoxForm::Centred && seen.boxes.in_fractions);
        !is_unit_box
            || is_dense(outline.size, rows)
            || seen.fault(if columns == 6 { 5 } else { columns }).is_some()
    });
    let fit = match () {
        () if outline.metadata.is_rtdetr() => Fit::Metadata,
        () if is_other => Fit::Contradicted,
        () if columns == 6 || rows == 300 => Fit::Shapes,
        () => Fit::OnRequest,
    };
    // Releases that record no `head` give a score for each class, which for two classes is also 6.
    let has_two_scores = outline.metadata.head.is_none()
        && outline.metadata.names.as_ref().is_some_and(|names| names.len() == 2);
    if columns == 6 && !has_two_scores && seen.is_none_or(|seen| seen.class_numbers != Some(false))
    {
        let (extras, duplicates, form) = (Extras::None, Duplicates::None, BoxForm::Centred);
        let rows = ObjectRows { output: index, extras, duplicates, form, in_fractions: true };
        return Some(rows.reading(fit, Style::PLAIN));
    }
    let decoder = move |frame: &mut FrameOutputs| decode(frame, index, columns);
    let classes = ClassCount::Exactly(columns - 4);
    Some(Interpretation::whole([index], decoder, classes, fit, Style::PLAIN))
}

/// Rows of a box in fractions of the input, then a score for each class.
fn decode(frame: &mut FrameOutputs, output: usize, columns: usize) -> Result<()> {
    let mut candidates = Vec::new();
    for (row, values) in (0..).zip(frame.floats(output)?.chunks_exact(columns)) {
        let (class, score) = first_largest(values[4..].iter().copied());
        frame.scored |= score != 0.0;
        candidates.push(Candidate::new(row, class as u32, score, frame.unit_box(values)));
    }
    frame.report_plain(candidates, Duplicates::None)
}
