//! Ultralytics' oriented boxes: YOLOv8's table with an angle after the classes, or end-to-end rows
//! of centre, size, score, class and angle.

use super::contents::BoxForm;
use super::grid::grids;
use super::table::Table;
use super::yolo_e2e::ObjectRows;
use super::{Family, Fit, Interpretation, ModelOutline, Style};
use crate::base::error::{Error, Result};
use crate::model::decode::{Duplicates, Extras};

pub const FAMILY: Family = Family {
    name: "obb",
    expects: "[batch, 4 + classes + 1, cells], or [batch, rows, 7] with cx, cy, w, h, score, class \
              and angle",
    read,
};

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (output, [first, second]) = outline.table()?;
    let (is_signed, extras) = (outline.task() == Some("obb"), Extras::Angle);
    // By the shapes alone, the angle could be one more class of YOLOv8 or RT-DETR.
    let fit = if is_signed { Fit::Metadata } else { Fit::OnRequest };
    if second == 7 {
        let (duplicates, form) = (Duplicates::None, BoxForm::Centred);
        let rows =
            ObjectRows { output: output.index, extras, duplicates, form, in_fractions: false };
        return Some(rows.reading(fit, Style::LETTERBOX));
    }
    (first < second || is_signed || grids(outline.size, second).is_some()).then_some(())?;
    Table::new(outline, true, extras)?.reading(outline, fit, Style::LETTERBOX)
}

/// Refuses to read oriented boxes as the family that was `named`, or unasked where no class names
/// confirm the table's layout.
pub fn check(named: Option<&Family>, outline: &ModelOutline) -> Result<()> {
    let is_raw_table = outline.table().is_some_and(|(_, [_, columns])| columns != 7);
    let is_unconfirmed = is_raw_table && outline.label_count.is_none();
    if outline.task() == Some("obb") && (named.is_some() || is_unconfirmed) {
        return Err(Error::usage(
            "it gives oriented boxes (task obb): --family obb decodes them, and --family raw passes \
             the tensor on",
        ));
    }
    Ok(())
}
