//! YOLOX: one row for each grid cell, with the box relative to that cell.

use super::contents::BoxForm;
use super::grid::{Grid, cell, grids};
use super::table::Table;
use super::{Family, Fit, Interpretation, ModelOutline, Style};
use crate::base::geometry::Resize;
use crate::frame::preprocess::Channels;
use crate::model::decode::corners;

pub const FAMILY: Family = Family {
    name: "yolox",
    expects: "[batch, cells, 5 + classes] with a row for each cell at strides 8, 16 and 32",
    read,
};

pub const STYLE: Style =
    Style { resize: Resize::LetterboxTopLeft, channels: Channels::Bgr, scale: 1.0, ..Style::PLAIN };
/// Its first release's, which ByteTrack's models keep.
const FIRST_STYLE: Style = Style { resize: Resize::LetterboxTopLeft, ..Style::IMAGENET };

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let mut table = Table::with_objectness(outline)?;
    let grids = grids(outline.size, table.rows)?;
    table.locate = Some(Box::new(move |row, values| corners(locate(&grids, row, values))));
    let is_first = outline.contents().is_some_and(|seen| {
        (seen.boxes.form, seen.boxes.wants_bytes) == (Some(BoxForm::Offsets), Some(false))
    });
    let fit = match () {
        () if is_lookalike(outline) => Fit::Contradicted,
        () if outline.task().is_none() => Fit::Shapes,
        () => Fit::OnRequest,
    };
    table.reading(outline, fit, if is_first { FIRST_STYLE } else { STYLE })
}

/// Whether a table of this family's shape has another's values, as YOLOv6's has.
pub fn is_lookalike(outline: &ModelOutline) -> bool {
    outline.contents().is_some_and(|seen| {
        let is_decoded = seen.boxes.placed().is_some();
        seen.has_ones
            || seen.keypoints.is_some()
            || (is_decoded && seen.boxes.wants_bytes == Some(false))
    })
}

fn locate(grids: &[Grid], row: u32, values: [f32; 4]) -> [f32; 4] {
    let [x, y, width, height] = values;
    // An export with `--decode_in_inference` has the same shape but holds pixels. No raw box is
    // e^10 cells wide or lies 16 cells from its own.
    if width.max(height) > 10.0 || x.max(y) > 16.0 {
        return values;
    }
    let ([across, down], stride) = cell(grids, row);
    [x + across, y + down, width.exp(), height.exp()].map(|cells| cells * stride)
}
