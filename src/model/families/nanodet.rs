//! NanoDet and NanoDet-Plus: one row for each grid cell, with the class scores, and then for each
//! side of the box a logit for each distance in cells.

use std::sync::Arc;

use super::grid::{Grid, cell, grids};
use super::table::Table;
use super::{Family, Fit, Interpretation, ModelOutline, Output, Style};
use crate::base::error::Result;
use crate::frame::preprocess::Channels;
use crate::model::decode::{Candidate, Duplicates, Extras, FrameOutputs, softmax};
use crate::model::labels::ClassCount;
use crate::model::reduce::{CandidateFilter, Fetch};

pub const FAMILY: Family =
    Family { name: "nanodet", expects: "[batch, cells, classes + 32]", read };

const STYLE: Style = Style {
    channels: Channels::Bgr,
    scale: 1.0,
    mean: [103.53, 116.28, 123.675],
    std: [57.375, 57.12, 58.395],
    ..Style::PLAIN
};

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (&Output { index, .. }, [rows, columns]) = outline.table()?;
    let grids = grids(outline.size, rows)?;
    let scores = outline.contents()?.leading_scores;
    // The larger models have more than 8 distances.
    let classes = scores.min(columns.saturating_sub(32));
    let logits = columns - classes;
    if classes == 0 || scores == columns || !logits.is_multiple_of(4) {
        return None;
    }
    let filter = Table::new(outline, false, Extras::None)?.filter(0..classes, outline.threshold);
    // Other models have this head too, and want other pictures.
    let is_named = outline.image.is_some_and(|image| image.name() == "data");
    Some(Interpretation {
        fit: if is_named { Fit::Names } else { Fit::OnRequest },
        style: STYLE,
        classes: ClassCount::Exactly(classes),
        fetches: vec![(index, Fetch::Candidates(filter))],
        decoder: Arc::new(move |frame: &mut FrameOutputs| decode(frame, index, &grids, logits)),
    })
}

fn decode(frame: &mut FrameOutputs, output: usize, grids: &[Grid], logits: usize) -> Result<()> {
    const HEAD: usize = CandidateFilter::RECORD_HEAD;
    // NanoDet-Plus, which has a fourth grid, measures from a cell's corner and not its middle.
    let inset = if grids.len() == 4 { 0.0 } else { 0.5 };
    let candidate = |record: &[f32]| {
        let row = record[0] as u32;
        let (origin, stride) = cell(grids, row);
        let bbox = [0, 1, 2, 3].map(|side| {
            let mut odds = record[HEAD + side * logits / 4..][..logits / 4].to_vec();
            softmax(&mut odds);
            let distance: f32 = (0u16..).zip(odds).map(|(at, odds)| f32::from(at) * odds).sum();
            (origin[side % 2] + inset + if side < 2 { -distance } else { distance }) * stride
        });
        Candidate::new(row, record[1] as u32, record[2], bbox)
    };
    let records = frame.records(output)?.chunks_exact(HEAD + logits);
    frame.report_plain(records.map(candidate).collect(), Duplicates::Suppress)
}
