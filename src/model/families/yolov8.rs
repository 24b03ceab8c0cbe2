//! YOLOv8 and 11, and the raw heads of v10 and 26, with masks or poses: one entry for each grid
//! cell, with no objectness, in pixels.

use super::grid::{grids, is_dense};
use super::table::{Table, extras};
use super::{Family, Fit, Interpretation, ModelOutline, Style};

pub const FAMILY: Family = Family { name: "yolov8", expects: "[batch, 4 + classes, cells]", read };

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (_, [first, second]) = outline.table()?;
    let extras = |columns: usize| {
        extras(outline, outline.label_count.and_then(|count| columns.checked_sub(4 + count)))
    };
    let suits_labels = |columns| {
        outline.label_count.is_some_and(|count| 4 + count + extras(columns).columns() == columns)
    };
    let is_grid = |rows| grids(outline.size, rows).is_some();
    let metadata = outline.metadata;
    let is_signed = outline.task().is_some() && !metadata.end_to_end && !metadata.is_rtdetr();
    let shown = outline.contents().filter(|seen| seen.objectness == Some(false));

    let (transposed, fit) = if is_signed && suits_labels(first) {
        (true, Fit::Metadata)
    } else if let Some(seen) =
        shown.filter(|_| is_dense(outline.size, first) || is_dense(outline.size, second))
    {
        (seen.transposed, Fit::Shapes)
    } else if is_grid(second) {
        (true, Fit::Shapes)
    } else if is_grid(first) {
        // Some converters turn the table over. It then differs from YOLOX's by one column.
        let fit =
            if suits_labels(second) || second == 4 + 80 { Fit::Shapes } else { Fit::OnRequest };
        (false, fit)
    } else if first < second || suits_labels(first) {
        (true, Fit::OnRequest)
    } else {
        return None;
    };
    let extras = extras(if transposed { first } else { second });
    Table::new(outline, transposed, extras)?.reading(outline, fit, Style::LETTERBOX)
}
