//! What a family is shown of a model.

use crate::base::geometry::Size;
use crate::base::tensor::{DType, TensorInfo};
use crate::model::inputs::ImageInput;
use crate::model::labels::Labels;
use crate::model::metadata::Metadata;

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
        let output = self.outputs.first().filter(|output| output.is_float())?;
        let length = output.sides.iter().product();
        // Convolutional heads leave sides of 1 around it.
        output.sides.contains(&length).then_some((output, length))
    }

    pub fn task(&self) -> Option<&str> {
        self.metadata.task.as_deref()
    }
}
