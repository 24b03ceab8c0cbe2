//! DETR: a softmax over each query's classes, the last of which is "no object".

use super::queries::{Queries, Scoring};
use super::{Family, Fit, Interpretation, ModelOutline, Style};

pub const FAMILY: Family = Family {
    name: "detr",
    expects: "logits [batch, queries, classes + 1] and boxes [batch, queries, 4]",
    read,
};

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let mut queries =
        Queries::find(outline, Scoring::Softmax).filter(|queries| queries.slots > 1)?;
    queries.classes -= 1;
    // RT-DETR's outputs have the same names, but only DETR has 100 queries over COCO's 91 ids and
    // "no object".
    let is_original =
        (queries.count, queries.slots) == (100, 92) && outline.output("pred_boxes").is_some();
    Some(queries.reading(if is_original { Fit::Names } else { Fit::Shapes }, Style::IMAGENET))
}
