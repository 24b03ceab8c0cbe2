//! What the columns of a detector's table hold.

use crate::model::decode::{Extras, corners};

/// What a row's first four values are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BoxForm {
    Corners,
    /// A centre and a size.
    Centred,
    /// An offset from the row's cell, and the logarithm of a size in cells.
    Offsets,
    NoBox,
}

impl BoxForm {
    /// Of `Corners` or `Centred` values.
    pub fn corners(self, values: [f32; 4]) -> [f32; 4] {
        if self == Self::Corners { values } else { corners(values) }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Boxes {
    pub form: Option<BoxForm>,
    /// They are in fractions of the input, not in pixels.
    pub in_fractions: bool,
    /// The model was trained on pixel values up to 255, and not on values of about 1.
    pub wants_bytes: Option<bool>,
}

impl Boxes {
    /// Their form, if they are boxes as they stand.
    pub fn placed(&self) -> Option<BoxForm> {
        self.form.filter(|form| matches!(form, BoxForm::Corners | BoxForm::Centred))
    }
}

/// What is known of the one table of a model that does not name its architecture.
#[derive(Debug, Clone, Copy)]
pub struct TableContents {
    pub transposed: bool,
    pub boxes: Boxes,
    /// How many columns of scores begin a row.
    pub leading_scores: usize,
    /// Where the scores after the box end.
    pub end_of_scores: usize,
    /// The points that end a row.
    pub keypoints: Option<Extras>,
    /// Whether column 4 says if there is an object, and the next ones what it would be.
    pub objectness: Option<bool>,
    /// Column 4 is always 1, as YOLOv6's is.
    pub has_ones: bool,
    /// Whether column 5 holds the numbers of classes.
    pub class_numbers: Option<bool>,
}

impl TableContents {
    /// Why it is no table of boxes and scores, if it is none.
    pub fn fault(&self, end_of_classes: usize) -> Option<String> {
        match () {
            () if self.boxes.form == Some(BoxForm::NoBox) => {
                Some("its first four columns hold no boxes".into())
            }
            () if self.end_of_scores < end_of_classes => {
                Some(format!("its column {} holds no scores", self.end_of_scores))
            }
            () => None,
        }
    }
}
