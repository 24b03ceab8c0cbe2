//! YuNet's faces: for each of three grids, two scores, a box and five points, all relative to a cell.

use super::{Family, Fit, Interpretation, ModelOutline, Style};
use crate::base::error::Result;
use crate::base::geometry::Resize;
use crate::frame::preprocess::Channels;
use crate::model::decode::{Candidate, Duplicates, Extras, FrameOutputs, corners};
use crate::model::labels::ClassCount;

pub const FAMILY: Family = Family {
    name: "yunet",
    expects: "cls_S, obj_S, bbox_S and kps_S for the strides S of 8, 16 and 32",
    read,
};

const STYLE: Style = Style {
    resize: Resize::LetterboxTopLeft,
    channels: Channels::Bgr,
    scale: 1.0,
    pad: 0.0,
    ..Style::PLAIN
};
/// The eyes, the nose and the corners of the mouth.
const POINTS: Extras = Extras::Keypoints { points: 5, values: 2 };

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let level = |stride: u32| {
        let columns = outline.size.width.div_ceil(stride) as usize;
        let cells = columns * outline.size.height.div_ceil(stride) as usize;
        let find = |name: &str, values: usize| {
            let output = outline.output(&format!("{name}_{stride}"))?;
            (output.floats() == Some([cells, values])).then_some(output.index)
        };
        let outputs = [find("cls", 1)?, find("obj", 1)?, find("bbox", 4)?, find("kps", 10)?];
        Some(Level { stride: stride as f32, columns, outputs })
    };
    let levels = [level(8)?, level(16)?, level(32)?];
    let outputs = Vec::from_iter(levels.iter().flat_map(|level| level.outputs));
    let decoder = move |frame: &mut FrameOutputs| decode(frame, &levels);
    Some(Interpretation::whole(outputs, decoder, ClassCount::One("face"), Fit::Names, STYLE))
}

struct Level {
    stride: f32,
    columns: usize,
    /// The indices of `cls`, `obj`, `bbox` and `kps`.
    outputs: [usize; 4],
}

fn decode(frame: &mut FrameOutputs, levels: &[Level]) -> Result<()> {
    let (mut candidates, mut points) = (Vec::new(), Vec::new());
    let least = frame.limits.threshold().powi(2);
    for &Level { stride, columns, outputs: [cls, obj, bbox, kps] } in levels {
        let (classes, objects) = (frame.scores(cls)?, frame.scores(obj)?);
        let squares = classes.iter().zip(objects).map(|(class, object)| class * object);
        let found: Vec<_> = squares.enumerate().filter(|&(_, square)| square > least).collect();
        if found.is_empty() {
            continue;
        }
        let (boxes, offsets) = (frame.floats(bbox)?, frame.floats(kps)?);
        for (cell, square) in found {
            let origin = [cell % columns, cell / columns];
            let place = |axis: usize, offset: f32| (origin[axis] as f32 + offset) * stride;
            let [x, y, width, height] = boxes.as_chunks().0[cell];
            let [width, height] = [width, height].map(|side| side.exp() * stride);
            let bbox = corners([place(0, x), place(1, y), width, height]);
            let face = Candidate::new(candidates.len() as u32, 0, square.sqrt().min(1.0), bbox);
            candidates.push(Candidate { at: points.len(), ..face });
            let offsets = offsets[cell * POINTS.columns()..][..POINTS.columns()].iter();
            points.extend(offsets.enumerate().map(|(at, &offset)| place(at % 2, offset)));
        }
    }
    POINTS.report(frame, candidates, Duplicates::Suppress, &points)
}
