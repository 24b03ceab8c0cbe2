//! What the YOLO families share: a table with a row for each cell of a few grids, most of which
//! describe nothing.

use std::ops::Range;
use std::sync::Arc;

use super::contents::BoxForm;
use super::grid::grids;
use super::{Fit, Interpretation, ModelOutline, Output, Style};
use crate::base::error::{Error, Result};
use crate::model::decode::{Candidate, Decoder, Duplicates, Extras, FrameOutputs, corners};
use crate::model::labels::ClassCount;
use crate::model::reduce::{CandidateFilter, Fetch};

/// The 17 points of a COCO pose, each with x, y and a score.
const COCO_POSE: Extras = Extras::Keypoints { points: 17, values: 3 };

/// What follows the classes in each row. `spare` is the number of columns that the box and the
/// classes leave, where the classes can be counted.
pub fn extras(outline: &ModelOutline, spare: Option<usize>) -> Extras {
    outline.masks().unwrap_or_else(|| match outline.metadata.keypoints {
        Some([points, values @ (2 | 3)]) => Extras::Keypoints { points, values },
        _ if spare == Some(COCO_POSE.columns()) => COCO_POSE,
        _ => outline.contents().and_then(|seen| seen.keypoints).unwrap_or(Extras::None),
    })
}

/// Refuses the tables whose extra columns would be mistaken for classes.
pub fn check_supported(outline: &ModelOutline) -> Result<()> {
    match outline.table() {
        Some((output, [56, rows]))
            if outline.label_count.is_none()
                && grids(outline.size, rows).is_some()
                && outline.contents().is_none_or(|seen| seen.keypoints.is_none()) =>
        {
            Err(Error::usage(format!(
                "output {} holds either 52 classes, or one class with 17 keypoints; give --labels with \
                 52 names or with one",
                output.info
            )))
        }
        _ => Ok(()),
    }
}

/// What the test pictures showed to be wrong with the model's table.
pub fn fault(outline: &ModelOutline) -> Option<String> {
    let ((_, sides), seen) = (outline.table()?, outline.contents()?);
    let columns = sides[usize::from(!seen.transposed)];
    seen.fault(columns.saturating_sub(extras(outline, None).columns()))
}

/// Takes a row's number and first four columns to corners in pixels of the input.
pub type Locate = Box<dyn Fn(u32, [f32; 4]) -> [f32; 4] + Send + Sync>;

/// How a family lays its table out.
pub struct Table {
    pub output: usize,
    pub rows: usize,
    pub columns: usize,
    pub transposed: bool,
    pub objectness: bool,
    pub extras: Extras,
    /// Not set if the columns are a box as they stand.
    pub locate: Option<Locate>,
}

impl Table {
    /// The model's table, with no objectness.
    pub fn new(outline: &ModelOutline, transposed: bool, extras: Extras) -> Option<Self> {
        let (&Output { index: output, .. }, [first, second]) = outline.table()?;
        let (rows, columns) = if transposed { (second, first) } else { (first, second) };
        Some(Self { output, rows, columns, transposed, objectness: false, extras, locate: None })
    }

    /// A table with objectness and no extras, which some converters turn over.
    pub fn with_objectness(outline: &ModelOutline) -> Option<Self> {
        let transposed =
            outline.contents().is_some_and(|it| it.transposed && it.objectness == Some(true));
        Some(Self { objectness: true, ..Self::new(outline, transposed, Extras::None)? })
    }

    pub fn filter(&self, classes: Range<usize>, threshold: f32) -> CandidateFilter {
        let Self { rows, columns, transposed, objectness, .. } = *self;
        CandidateFilter { rows, columns, transposed, objectness, classes, threshold }
    }

    /// `None` if no column is left for a class. The table's values may overrule `fit`.
    pub(super) fn reading(
        mut self,
        outline: &ModelOutline,
        mut fit: Fit,
        style: Style,
    ) -> Option<Interpretation> {
        let classes =
            4 + usize::from(self.objectness)..self.columns.checked_sub(self.extras.columns())?;
        let Self { transposed, objectness, .. } = self;
        if let Some(seen) = outline.contents() {
            if seen.transposed != transposed
                || seen.fault(classes.end).is_some()
                || seen.objectness == Some(!objectness)
                || seen.class_numbers == Some(true)
                || (seen.boxes.form == Some(BoxForm::Offsets) && self.locate.is_none())
            {
                fit = Fit::Contradicted;
            }
            if let Some(form) = seen.boxes.placed().filter(|_| seen.transposed == transposed) {
                self.locate = Some(Box::new(move |_, values| form.corners(values)));
            }
        }
        let filter = self.filter(classes, outline.threshold);
        let prototypes = self.extras.output().map(|output| (output, Fetch::Whole));
        (!filter.classes.is_empty()).then(|| Interpretation {
            fit,
            style,
            classes: ClassCount::Exactly(filter.classes.len()),
            fetches: std::iter::once((self.output, Fetch::Candidates(filter)))
                .chain(prototypes)
                .collect(),
            decoder: Arc::new(self),
        })
    }
}

impl Decoder for Table {
    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        const HEAD: usize = CandidateFilter::RECORD_HEAD;
        let (records, length) = (frame.records(self.output)?, HEAD + self.extras.columns());
        let candidate = |(index, record): (usize, &[f32])| {
            let (row, values) = (record[0] as u32, [record[3], record[4], record[5], record[6]]);
            let bbox = self.locate.as_ref().map_or(corners(values), |locate| locate(row, values));
            let (class, angle) = (record[1] as u32, self.extras.angle(&record[HEAD..]));
            Candidate { row, at: index * length + HEAD, class, score: record[2], bbox, angle }
        };
        let candidates = records.chunks_exact(length).enumerate().map(candidate).collect();
        self.extras.report(frame, candidates, Duplicates::Suppress, records)
    }
}
