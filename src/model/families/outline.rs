//! What a family is shown of a model.

use std::cell::{Cell, OnceCell};

use super::contents::TableContents;
use crate::base::geometry::Size;
use crate::base::tensor::{DType, TensorInfo};
use crate::model::decode::Extras;
use crate::model::inputs::ImageInput;
use crate::model::labels::Labels;
use crate::model::metadata::{Ending, Metadata};
use crate::model::sample::Sample;

pub struct ModelOutline<'a> {
    /// The size of the network's picture.
    pub size: Size,
    /// Missing where all inputs come from other models.
    pub image: Option<ImageInput<'a>>,
    /// In the order that the model's file declares them.
    pub outputs: Vec<Output<'a>>,
    pub metadata: &'a Metadata,
    /// The names that the user, a file beside the model or the model gives.
    pub labels: Option<&'a Labels>,
    /// How many class names the model or the user gives.
    pub label_count: Option<usize>,
    /// Only scores over this are wanted.
    pub threshold: f32,
    /// Neither the input's type nor the user says what range its pixels have.
    pub has_open_scale: bool,
    /// Set once the model has been shown the test pictures.
    pub sample: Option<&'a Sample>,
    pub findings: Findings,
}

/// What the families have asked of an outline.
#[derive(Default)]
pub struct Findings {
    wanted_sample: Cell<bool>,
    pub(super) contents: OnceCell<Option<TableContents>>,
}

pub struct Output<'a> {
    /// Its position in the back end's order.
    pub index: usize,
    pub info: &'a TensorInfo,
    /// One frame's shape, without the batch.
    pub sides: Vec<usize>,
}

impl<'a> Output<'a> {
    /// A model with a `batch` of 1 may leave that dimension out.
    pub fn new(index: usize, info: &'a TensorInfo, batch: i64) -> Self {
        let sides = info.shape.strip_prefix(&[batch]).unwrap_or(&info.shape);
        Self { index, info, sides: sides.iter().map(|&side| side as usize).collect() }
    }

    pub fn is_float(&self) -> bool {
        matches!(self.info.dtype, DType::Float32 | DType::Float16)
    }

    /// Its sides, if it holds floats and has `N` of them.
    pub fn floats<const N: usize>(&self) -> Option<[usize; N]> {
        self.sides[..].try_into().ok().filter(|_| self.is_float())
    }

    /// Its length, if it is one row of floats.
    pub fn length(&self) -> Option<usize> {
        let length = self.sides.iter().product();
        // Convolutional heads leave sides of 1 around it.
        (self.is_float() && self.sides.contains(&length)).then_some(length)
    }
}

impl ModelOutline<'_> {
    pub fn output(&self, name: &str) -> Option<&Output<'_>> {
        self.outputs.iter().find(|output| output.info.name == name)
    }

    /// The outputs of floats with `N` sides after the batch.
    pub fn floats<const N: usize>(&self) -> impl Iterator<Item = (&Output<'_>, [usize; N])> {
        self.outputs.iter().filter_map(|output| Some((output, output.floats()?)))
    }

    /// The two-sided output of floats, if there is exactly one.
    pub fn table(&self) -> Option<(&Output<'_>, [usize; 2])> {
        let mut tables = self.floats();
        tables.next().filter(|_| tables.next().is_none())
    }

    /// The first output and its length, if it is one row of floats.
    pub fn vector(&self) -> Option<(&Output<'_>, usize)> {
        let output = self.outputs.first()?;
        Some((output, output.length()?))
    }

    /// The coefficients of masks, if an output holds their prototypes.
    pub fn masks(&self) -> Option<Extras> {
        let (output, sides) = self.floats().next()?;
        // TFLite's exports have the planes last, and then the first two sides are the picture's.
        let Size { width: across, height: down } = self.size;
        let is_picture =
            |height: usize, width: usize| height * across as usize == width * down as usize;
        let interleaved = is_picture(sides[0], sides[1]) && !is_picture(sides[1], sides[2]);
        let [count, height, width] =
            if interleaved { [2, 0, 1].map(|at| sides[at]) } else { sides };
        let size = Size::new(width as u32, height as u32);
        Some(Extras::Coefficients { output: output.index, count, size, interleaved })
    }

    pub fn task(&self) -> Option<&str> {
        self.metadata.task.as_deref()
    }

    /// Whether Ultralytics' metadata says what it is.
    pub fn is_signed(&self) -> bool {
        let Metadata { task, head, stride, end_to_end, .. } = self.metadata;
        task.is_some() || head.is_some() || stride.is_some() || *end_to_end
    }

    /// Whether an ONNX graph makes `output` with a softmax or a sigmoid.
    pub fn ends_in_scores(&self, output: &Output) -> bool {
        self.metadata.endings.get(&output.info.name).is_some_and(|&it| it != Ending::Logits)
    }

    /// The values of `output` for the two test pictures. Asking is what gets the model shown them,
    /// which takes time, so a family asks only where it is in doubt.
    pub fn sampled(&self, output: &Output) -> Option<&[Vec<f32>; 2]> {
        self.findings.wanted_sample.set(true);
        self.sample?.of(&output.info.name)
    }

    /// Whether a family asked for values, and the model has not been shown the pictures.
    pub fn lacks_sample(&self) -> bool {
        self.sample.is_none() && self.findings.wanted_sample.get()
    }

    pub(super) fn forget_questions(&self) {
        self.findings.wanted_sample.set(false);
    }
}
