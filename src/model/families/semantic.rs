//! Semantic segmentation: a class for every pixel. Each class present becomes one detection, with
//! its mask and the box around it.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Family, Fit, Interpretation, ModelOutline, Style};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::base::report::Detection;
use crate::model::decode::{FrameOutputs, Plane, class_masks, class_number, wrong_layout};
use crate::model::labels::ClassCount;
use crate::model::reduce::{ArgMax, Fetch, first_largest};

pub const FAMILY: Family = Family {
    name: "semantic",
    expects: "logits [batch, classes, height, width] with 2 to 256 classes, or class numbers [batch, height, width]",
    read,
};

/// How the output gives each pixel's class.
#[derive(Debug, Clone, Copy)]
enum Form {
    /// A plane of logits for each class, which the back end scales up and reduces.
    Planes,
    /// This many logits for each pixel.
    Interleaved(usize),
    Numbers,
}

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let output = outline.outputs.first()?;
    let channels_last = outline.image.is_some_and(|image| image.channels_last);
    let (form, classes, height, width) = match (output.is_float(), &output.sides[..]) {
        (true, &[height, width, classes]) if channels_last => {
            (Form::Interleaved(classes), classes, height, width)
        }
        (true, &[classes, height, width]) => (Form::Planes, classes, height, width),
        (false, &[height, width] | &[1, height, width] | &[height, width, 1]) => {
            (Form::Numbers, outline.label_count.unwrap_or(256), height, width)
        }
        _ => return None,
    };
    let from = Size::new(width as u32, height as u32);
    if !(2..=256).contains(&classes) || from.area() == 1 {
        return None;
    }
    let (fetch, size) = match form {
        Form::Planes => (Fetch::Classes(ArgMax { classes, from, to: outline.size }), outline.size),
        _ => (Fetch::Whole, from),
    };
    // Three planes of the input's size are more often a picture than three classes, and a few
    // cells are a backbone's features.
    let is_picture = classes == 3 && from == outline.size;
    let is_fine = from.width * 8 >= outline.size.width && from.height * 8 >= outline.size.height;
    // A detector that was cut off before its decoding has such planes at ever coarser grids.
    let has_grid = |step: usize| {
        let is_grid = |sides: &[usize]| sides == [height.div_ceil(step), width.div_ceil(step)];
        outline.outputs.iter().any(|output| output.sides.windows(2).any(is_grid))
    };
    let is_detector = outline.outputs.len() > 2 && has_grid(2) && has_grid(4);
    let fit = if is_fine && !is_picture && !is_detector && outline.table().is_none() {
        Fit::Shapes
    } else {
        Fit::OnRequest
    };
    let index = output.index;
    Some(Interpretation {
        fit,
        style: if outline.task().is_some() { Style::LETTERBOX } else { Style::IMAGENET },
        classes: ClassCount::Exactly(classes),
        fetches: vec![(index, fetch)],
        decoder: Arc::new(move |frame: &mut FrameOutputs| decode(frame, index, form, size)),
    })
}

fn decode(frame: &mut FrameOutputs, output: usize, form: Form, size: Size) -> Result<()> {
    let plane = Plane { size, input: frame.input, placement: frame.placement };
    let classes: Cow<[u8]> = match form {
        Form::Planes => frame.class_map(output)?.into(),
        Form::Interleaved(classes) => {
            let best = |pixel: &[f32]| first_largest(pixel.iter().copied()).0 as u8;
            frame.scores(output)?.chunks_exact(classes).map(best).collect()
        }
        Form::Numbers => {
            frame.scored = true;
            let byte = |value| {
                u8::try_from(class_number(value)?)
                    .map_err(|_| wrong_layout(format!("a class is {value}")))
            };
            frame.floats(output)?.into_iter().map(byte).collect::<Result<_>>()?
        }
    };
    let masks = class_masks(&plane, &classes);
    let limits = frame.limits;
    let hidden = masks.iter().filter(|(class, ..)| limits.hidden.contains(class));
    frame.report.to_hide.extend(hidden.map(|&(_, bbox, _)| bbox));
    for (class, bbox, mask) in
        masks.into_iter().filter(|(class, ..)| limits.keeps(*class)).take(limits.max_det)
    {
        let detection = Detection { mask: Some(mask), ..frame.detection(class, 1.0, bbox) };
        frame.report.detections.push(detection);
    }
    Ok(())
}
