//! A detection's box as the tracker measures it.

use serde::{Deserialize, Serialize};

/// How much larger a detector's errors are at a score of 0.
const DOUBT: f32 = 2.0;
/// A box that ends within this share of its side of the picture's edge is cut off by it.
const CUT_MARGIN: f32 = 0.03;
/// The same in picture heights, for a sliver.
const LEAST_CUT_MARGIN: f32 = 0.005;
/// A side that is cut off is taken to be at least this share of the other.
const CUT_SHAPE: f32 = 0.7;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Measurement {
    pub bbox: [f32; 4],
    pub centre: [f32; 2],
    pub sides: [f32; 2],
    /// See [`whole_size`].
    pub size: f32,
    /// Which of x1, y1, x2, y2 are the picture's edge and not the object's.
    pub cut: [bool; 4],
    /// Multiplies the variance of the detector's errors.
    pub doubt: f32,
}

impl Measurement {
    /// `None` for a box without area.
    pub fn new(bbox: [f32; 4], score: f32, picture: [f32; 4]) -> Option<Self> {
        let (sides, cut) = (sides(bbox), cut_edges(bbox, picture));
        sides.iter().all(|side| side.is_normal() && *side > 0.0).then(|| Self {
            bbox,
            centre: centre(bbox),
            sides,
            size: whole_size(sides, cut),
            cut,
            doubt: (1.0 + DOUBT * (1.0 - score.clamp(0.0, 1.0))).powi(2),
        })
    }
}

/// Which of a box's edges lie on those of the `picture`.
pub fn cut_edges(bbox: [f32; 4], picture: [f32; 4]) -> [bool; 4] {
    let margins = sides(bbox).map(|side| LEAST_CUT_MARGIN.max(CUT_MARGIN * side));
    [0, 1, 2, 3].map(|i| (bbox[i] - picture[i]).abs() < margins[i % 2])
}

/// The side of a square as large as the object, with a guess at what is cut off.
pub fn whole_size(sides: [f32; 2], cut: [bool; 4]) -> f32 {
    let least =
        |axis: usize| if cut[axis] || cut[axis + 2] { CUT_SHAPE * sides[1 - axis] } else { 0.0 };
    (sides[0].max(least(0)) * sides[1].max(least(1))).sqrt()
}

pub fn centre([x1, y1, x2, y2]: [f32; 4]) -> [f32; 2] {
    [(x1 + x2) / 2.0, (y1 + y2) / 2.0]
}

pub fn sides([x1, y1, x2, y2]: [f32; 4]) -> [f32; 2] {
    [x2 - x1, y2 - y1]
}

pub fn shifted(bbox: [f32; 4], by: [f32; 2]) -> [f32; 4] {
    std::array::from_fn(|i| bbox[i] + by[i % 2])
}
