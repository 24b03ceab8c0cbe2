//! RF-DETR, with or without masks: a sigmoid for each query and class. Its `labels` are logits.

use super::queries::{Queries, Scoring};
use super::{Family, Fit, Interpretation, ModelOutline, Style};
use crate::base::geometry::Size;

pub const FAMILY: Family = Family {
    name: "rfdetr",
    expects: "dets [batch, queries, 4] and labels [batch, queries, classes + 1]",
    read,
};

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let mut queries =
        Queries::find(outline, Scoring::Sigmoid).filter(|queries| queries.slots > 1)?;
    // The last slot is the background, except in the COCO models, where it is category 90.
    if outline.label_count.map_or(queries.slots != 91, |count| count != queries.slots) {
        queries.classes -= 1;
    }
    queries.masks = outline.output("masks").and_then(|masks| {
        let [count, height, width] = masks.floats()?;
        (count == queries.count).then_some((masks.index, Size::new(width as u32, height as u32)))
    });
    let is_named = outline.output("dets").is_some() && outline.output("labels").is_some();
    Some(queries.reading(if is_named { Fit::Names } else { Fit::Shapes }, Style::IMAGENET))
}
