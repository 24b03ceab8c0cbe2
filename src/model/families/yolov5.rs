//! YOLOv5, with or without masks: three rows for each grid cell, with objectness, in pixels.

use super::table::{Table, extras, grids};
use super::{Family, Fit, Interpretation, ModelOutline, Style};
use crate::model::decode::Extras;

pub const FAMILY: Family = Family { name: "yolov5", expects: "[batch, rows, 5 + classes]", read };

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (output, [rows, columns]) = outline.table()?;
    let extras = match extras(outline, None) {
        masks @ Extras::Coefficients { .. } => masks,
        _ => Extras::None,
    };
    let has_three_anchors = rows % 3 == 0 && grids(outline.size, rows / 3).is_some();
    // Its exporter writes the stride and the names, and unlike later ones no task.
    let is_signed = outline.metadata.stride.is_some()
        && outline
            .metadata
            .names
            .as_ref()
            .is_some_and(|names| 5 + names.len() + extras.columns() == columns);
    let fit = match outline.task() {
        None if is_signed => Fit::Metadata,
        None if has_three_anchors => Fit::Shapes,
        // The other way round, this is YOLOv8's table.
        _ if grids(outline.size, columns).is_some() && rows < columns => return None,
        _ => Fit::OnRequest,
    };
    let table = Table {
        output: output.index,
        rows,
        columns,
        transposed: false,
        objectness: true,
        extras,
        locate: None,
    };
    table.reading(outline, fit, Style::LETTERBOX)
}
