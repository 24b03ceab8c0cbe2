//! YOLOv5 and v7, with three rows for each grid cell, and YOLOv6, with one: a box in pixels,
//! objectness and the classes, and any masks or poses.

use super::grid::{grids, is_dense};
use super::table::Table;
use super::{Family, Fit, Interpretation, ModelOutline, Style, yolox};
use crate::model::decode::Extras;

pub const FAMILY: Family = Family { name: "yolov5", expects: "[batch, rows, 5 + classes]", read };

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let mut table = Table::with_objectness(outline)?;
    let (rows, columns, seen) = (table.rows, table.columns, outline.contents());
    table.extras = outline.masks().or(seen.and_then(|seen| seen.keypoints)).unwrap_or(Extras::None);
    let is_shown = match grids(outline.size, rows) {
        Some(_) => yolox::is_lookalike(outline) || outline.masks().is_some(),
        None => is_dense(outline.size, rows),
    } && seen.is_some_and(|seen| seen.objectness == Some(true));
    let has_three_anchors = rows % 3 == 0 && grids(outline.size, rows / 3).is_some();
    // Its exporter writes the stride and the names, and unlike later ones no task.
    let is_signed = outline.metadata.stride.is_some()
        && outline
            .metadata
            .names
            .as_ref()
            .is_some_and(|names| 5 + names.len() + table.extras.columns() == columns);
    let fit = match outline.task() {
        None if is_signed => Fit::Metadata,
        None if has_three_anchors || is_shown => Fit::Shapes,
        // The other way round, this is YOLOv8's table.
        _ if grids(outline.size, columns).is_some() && rows < columns => return None,
        _ => Fit::OnRequest,
    };
    table.reading(outline, fit, Style::LETTERBOX)
}
