//! YOLOv7 exported with `--end2end`, and YOLO-NAS in its flat format: a finished row for each
//! object, padded to a fixed number as the model is loaded.

use super::{Family, Fit, Interpretation, ModelOutline, Output, Style};
use crate::base::error::{Error, Result};
use crate::model::decode::{Candidate, Duplicates, FrameOutputs, class_number};
use crate::model::labels::ClassCount;
use crate::model::onnx::rows::{COLUMNS, ROWS, SUFFIX};

pub const FAMILY: Family = Family {
    name: "yolo-flat",
    expects: "[rows, 7] with batch, x1, y1, x2, y2, and class and score in either order",
    read,
};

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (&Output { index, info, .. }, [_, COLUMNS]) = outline.table()? else { return None };
    let fit = if info.name.ends_with(SUFFIX) { Fit::Names } else { Fit::OnRequest };
    let decoder = move |frame: &mut FrameOutputs| decode(frame, index);
    Some(Interpretation::whole([index], decoder, ClassCount::Unknown, fit, Style::LETTERBOX))
}

fn decode(frame: &mut FrameOutputs, output: usize) -> Result<()> {
    // Such a model drops its weak rows itself, so an empty scene has no score at all.
    frame.scored = true;
    let mut candidates = Vec::new();
    for (row, values) in frame.floats(output)?.chunks_exact(COLUMNS).enumerate() {
        let (class, score) = class_and_score(values[5], values[6]);
        if score > frame.limits.threshold() {
            let (class, bbox) = (class_number(class)?, [1, 2, 3, 4].map(|at| values[at]));
            candidates.push(Candidate::new(row as u32, class, score, bbox));
        }
        if row == ROWS - 1 && score > 0.0 {
            return Err(Error::failure(format!(
                "it gives over the limit of {} rows; export it with a higher score threshold",
                ROWS - 1
            )));
        }
    }
    frame.report_plain(candidates, Duplicates::None)
}

/// YOLOv7 ends a row with class and score, and YOLO-NAS with score and class. The values tell
/// which: a class is a whole number, and the score of a row that was kept is a fraction or 1.
fn class_and_score(first: f32, second: f32) -> (f32, f32) {
    let is_score = first.fract() != 0.0 || (first == 1.0 && second.fract() == 0.0);
    if is_score { (second, first) } else { (first, second) }
}
