//! The values that follow a YOLO box: an angle, keypoints, or the coefficients of a mask.

use super::mask::{Plane, Prototypes};
use super::{Candidate, Duplicates, FrameOutputs, check_scores, written_pixels, written_score};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::base::report::Detection;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extras {
    None,
    /// The box is turned by so many radians.
    Angle,
    /// Each point has x and y, and a score if it has 3 `values`.
    Keypoints {
        points: usize,
        values: usize,
    },
    /// Weights for the `count` prototype masks in another output.
    Coefficients {
        output: usize,
        count: usize,
        size: Size,
        /// They lie pixel by pixel, not plane by plane.
        interleaved: bool,
    },
}

impl Extras {
    /// The columns that they take in a row.
    pub fn columns(self) -> usize {
        match self {
            Self::None => 0,
            Self::Angle => 1,
            Self::Keypoints { points, values } => points * values,
            Self::Coefficients { count, .. } => count,
        }
    }

    /// The box's angle among their `values`, if it is turned.
    pub fn angle(self, values: &[f32]) -> Option<f32> {
        (self == Self::Angle).then(|| values[0])
    }

    /// The other output that they need.
    pub fn output(self) -> Option<usize> {
        if let Self::Coefficients { output, .. } = self { Some(output) } else { None }
    }

    /// Reports the best of `candidates`, each with the extras that begin at its `at` in `values`.
    pub fn report(
        self,
        frame: &mut FrameOutputs,
        candidates: Vec<Candidate>,
        duplicates: Duplicates,
        values: &[f32],
    ) -> Result<()> {
        check_scores(&candidates)?;
        let mut prototypes = Vec::new();
        frame.report_boxes(candidates, duplicates, |frame, candidate, detection| {
            let values = &values[candidate.at..][..self.columns()];
            self.complete(frame, values, &mut prototypes, detection)
        })
    }

    /// Adds what `values` describe to `detection`. The frame's first mask fills `prototypes`, so a
    /// frame with no objects never converts them.
    fn complete(
        self,
        frame: &FrameOutputs,
        values: &[f32],
        prototypes: &mut Vec<f32>,
        detection: &mut Detection,
    ) -> Result<()> {
        match self {
            Self::None | Self::Angle => {}
            Self::Keypoints { values: each, .. } => {
                let places = values.chunks_exact(each).flat_map(|point| [point[0], point[1]]);
                let [across, down] = frame.to_pixels(places);
                let keypoint = |point: &[f32]| {
                    let [x, y] = frame
                        .placement
                        .point_in_frame([point[0] * across, point[1] * down])
                        .map(written_pixels);
                    [x, y, point.get(2).copied().map_or(1.0, written_score)]
                };
                detection.keypoints = values.chunks_exact(each).map(keypoint).collect();
            }
            Self::Coefficients { output, count, size, interleaved } => {
                if prototypes.is_empty() {
                    *prototypes = frame.floats(output)?;
                    if interleaved {
                        let plane = |first| prototypes[first..].iter().step_by(count).copied();
                        *prototypes = (0..count).flat_map(plane).collect();
                    }
                }
                let plane = Plane { size, input: frame.input, placement: frame.placement };
                let logits = Prototypes { planes: prototypes, weights: values };
                detection.mask = Some(plane.mask(&logits, detection.bbox));
            }
        }
        Ok(())
    }
}
