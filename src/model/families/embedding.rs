//! Embeddings: one vector that describes a picture, for telling people or faces apart.

use super::{Family, Fit, Interpretation, ModelOutline, Output, Style};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::model::decode::{Decoder, FrameOutputs, Yields};
use crate::model::labels::ClassCount;

pub const FAMILY: Family = Family { name: "embedding", expects: "[batch, length]", read };

/// Lengths that are common for vectors, and rare as a number of classes.
const USUAL_LENGTHS: [usize; 10] = [128, 192, 256, 384, 512, 768, 1024, 1280, 1536, 2048];
/// What face recognisers take.
const FACE: Size = Size::new(112, 112);

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (output, length) = outline.vector()?;
    let channels_last = outline.image.is_some_and(|image| image.channels_last);
    let style = match (outline.size, length) {
        // SFace scales its pixels itself.
        (FACE, 128) if !channels_last => Style { scale: 1.0, ..Style::PLAIN },
        (FACE, _) => Style::CENTRED,
        _ => Style::IMAGENET,
    };
    let fit = if is_likely(outline) { Fit::Shapes } else { Fit::OnRequest };
    let decoder = Embedder { output: output.index };
    Some(Interpretation::whole([output.index], decoder, ClassCount::None, fit, style))
}

/// Whether the model's one vector is more likely an embedding than a classifier's logits.
pub fn is_likely(outline: &ModelOutline) -> bool {
    let (Some((output, length)), 1) = (outline.vector(), outline.outputs.len()) else {
        return false;
    };
    outline.label_count != Some(length)
        && outline.task().is_none()
        && is_usual(outline, output, length)
}

/// Whether one output's length and name are an embedding's.
pub fn is_usual(outline: &ModelOutline, output: &Output, length: usize) -> bool {
    let name = output.info.name.to_lowercase();
    let has_classes = outline.ends_in_scores(output)
        || ["logit", "prob", "score", "class"].iter().any(|word| name.contains(word));
    !has_classes && (USUAL_LENGTHS.contains(&length) || name.contains("embed"))
}

struct Embedder {
    output: usize,
}

impl Decoder for Embedder {
    fn yields(&self) -> Yields {
        Yields::Embedding
    }

    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        let mut vector = frame.floats(self.output)?;
        let length = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        // Zeros have no direction.
        if length > 0.0 {
            // Four places keep lines short, and move a cosine by less than 0.001.
            let scale = (1e4 / length) as f32;
            for value in &mut vector {
                *value = (*value * scale + 0.5f32.copysign(*value)) as i32 as f32 / 1e4;
            }
            frame.report.embedding = vector;
        }
        Ok(())
    }
}
