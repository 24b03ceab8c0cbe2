//! End-to-end YOLO (v10, 26, and exports with `nms=True`): finished rows of corners, score and
//! class, with masks or poses. DeepStream-Yolo's exports have such a row for every cell.

use super::contents::BoxForm;
use super::grid::is_dense;
use super::table::extras;
use super::{Family, Fit, Interpretation, ModelOutline, Style, yolox};
use crate::base::error::Result;
use crate::model::decode::{Candidate, Decoder, Duplicates, Extras, FrameOutputs, class_number};
use crate::model::labels::ClassCount;

pub const FAMILY: Family = Family {
    name: "yolo-e2e",
    expects: "[batch, rows, 6] with x1, y1, x2, y2, score and class",
    read,
};

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (output, [rows, columns]) = outline.table()?;
    let extras = extras(outline, columns.checked_sub(6));
    if columns != 6 + extras.columns() {
        return None;
    }
    let metadata = outline.metadata;
    let is_dense = is_dense(outline.size, rows);
    let is_yolo =
        metadata.end_to_end || metadata.head.is_some() || metadata.description.contains("yolo");
    let seen = outline.contents();
    let found = seen.map(|seen| seen.boxes).unwrap_or_default();
    let is_centred = found.form == Some(BoxForm::Centred);
    let is_other = seen
        .is_some_and(|seen| seen.class_numbers == Some(false) || seen.end_of_scores == 4)
        || found.form != found.placed()
        || (is_centred && found.in_fractions && !is_dense);
    let fit = match () {
        () if metadata.is_rtdetr() => Fit::OnRequest,
        () if is_other => Fit::Contradicted,
        () if metadata.end_to_end || (is_yolo && !is_dense) => Fit::Metadata,
        () => Fit::Shapes,
    };
    let duplicates =
        if is_dense && !metadata.end_to_end { Duplicates::Suppress } else { Duplicates::None };
    let form = if is_centred { BoxForm::Centred } else { BoxForm::Corners };
    let wants_bytes = is_dense && found.wants_bytes == Some(true);
    let rows = ObjectRows { output: output.index, extras, duplicates, form, in_fractions: false };
    Some(rows.reading(fit, if wants_bytes { yolox::STYLE } else { Style::LETTERBOX }))
}

/// Rows of a box, a score, a class and any extras.
pub struct ObjectRows {
    pub output: usize,
    pub extras: Extras,
    pub duplicates: Duplicates,
    pub form: BoxForm,
    /// The centre and the size are in fractions of the input, not in its pixels.
    pub in_fractions: bool,
}

impl ObjectRows {
    pub(super) fn reading(self, fit: Fit, style: Style) -> Interpretation {
        let outputs = std::iter::once(self.output).chain(self.extras.output());
        Interpretation::whole(outputs, self, ClassCount::Unknown, fit, style)
    }
}

impl Decoder for ObjectRows {
    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        let (table, columns) = (frame.floats(self.output)?, 6 + self.extras.columns());
        let mut candidates = Vec::new();
        for (row, values) in table.chunks_exact(columns).enumerate() {
            let score = values[4];
            frame.scored |= score != 0.0;
            if score > frame.limits.threshold() {
                let four = [0, 1, 2, 3].map(|at| values[at]);
                let bbox =
                    if self.in_fractions { frame.unit_box(&four) } else { self.form.corners(four) };
                let found = Candidate::new(row as u32, class_number(values[5])?, score, bbox);
                let (at, angle) = (row * columns + 6, self.extras.angle(&values[6..]));
                candidates.push(Candidate { at, angle, ..found });
            }
        }
        self.extras.report(frame, candidates, self.duplicates, &table)
    }
}
