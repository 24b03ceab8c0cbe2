//! A loaded model as the back ends and the interpreter see it.

use std::fmt;
use std::sync::Arc;

use super::decode::{Decoder, Limits, Yields};
use super::labels::Labels;
use super::prompts::Prompts;
use super::reduce::Fetch;
use crate::base::error::{Error, Result};
use crate::base::geometry::{Resize, Size};
use crate::base::tensor::TensorInfo;
use crate::config::ClassName;
use crate::frame::preprocess::{Channels, Preprocess};

/// What goes into an input.
#[derive(Debug, Clone, PartialEq)]
pub enum InputSource {
    Image(Preprocess),
    /// One frame's values, the same for every frame.
    Constant(Vec<f32>),
    /// An output of an earlier model, by their positions.
    Output {
        model: usize,
        output: usize,
    },
}

/// Everything about a loaded model but its weights. Tensors are in the back end's order.
#[derive(Clone)]
pub struct ModelSpec {
    pub name: Arc<str>,
    /// Set if the model fixes it.
    pub batch: Option<usize>,
    pub inputs: Vec<(TensorInfo, InputSource)>,
    pub outputs: Vec<(TensorInfo, Fetch)>,
    pub labels: Arc<[Arc<str>]>,
    pub prompts: Option<Prompts>,
    /// The picture that its coordinates refer to: its own, or else its first producer's.
    pub(super) view: Preprocess,
    pub(super) decoder: Arc<dyn Decoder>,
    pub(super) limits: Limits,
    pub(super) notes: Notes,
    /// It only serves to show the model the test pictures.
    pub(super) is_on_trial: bool,
}

impl ModelSpec {
    /// The size of the picture that it sees.
    pub fn picture_size(&self) -> Size {
        self.view.size
    }

    /// The number and label of each class that `classes` keeps.
    pub fn kept_classes(&self) -> impl Iterator<Item = (u32, Arc<str>)> {
        (0..).zip(self.labels.iter().cloned()).filter(|(class, _)| self.limits.keeps(*class))
    }

    pub fn yields(&self) -> Yields {
        self.decoder.yields()
    }
}

/// Refuses a class that none of `specs` has.
pub fn check_classes(classes: &[ClassName], specs: &[ModelSpec]) -> Result<()> {
    let knows = |spec: &ModelSpec, name: &ClassName| {
        (spec.is_on_trial && spec.labels.is_empty())
            || (spec.notes.labels.assumed && matches!(name, ClassName::Number(_)))
            || (0..).zip(spec.labels.iter()).any(|(class, label)| name.matches(class, label))
    };
    let Some(unknown) = classes.iter().find(|name| !specs.iter().any(|spec| knows(spec, name)))
    else {
        return Ok(());
    };
    let labels: Vec<&str> =
        specs.iter().flat_map(|spec| spec.labels.iter().map(|label| &**label)).collect();
    let known = match labels.len() {
        0 => "the model has no classes".into(),
        1..=12 => format!("the classes are: {}", labels.join(", ")),
        _ => format!("`framepipe inspect` lists the classes: {}, ...", labels[..12].join(", ")),
    };
    Err(Error::usage(format!("there is no class `{unknown}`; {known}{}", unknown.hint(labels))))
}

/// How a spec came about, for people.
#[derive(Clone)]
pub(super) struct Notes {
    pub family: &'static str,
    pub why: &'static str,
    pub labels: Labels,
    /// The names of the earlier models, which `InputSource::Output` refers to.
    pub producers: Vec<Arc<str>>,
}

impl fmt::Display for ModelSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "model    {}", self.name)?;
        writeln!(f, "family   {} ({})", self.notes.family, self.notes.why)?;
        match self.batch {
            Some(batch) => write!(f, "batch    {batch}")?,
            None => write!(f, "batch    dynamic")?,
        }
        for (info, feed) in &self.inputs {
            write!(f, "\ninput    {info}\n         ")?;
            match feed {
                InputSource::Image(preprocess) => describe_preprocess(f, preprocess)?,
                InputSource::Constant(values) if values.len() > 4 => {
                    write!(f, "filled with {}", values[0])?
                }
                InputSource::Constant(values) => write!(f, "always {values:?}")?,
                InputSource::Output { model, output } => {
                    write!(f, "output {output} of {}", self.notes.producers[*model])?;
                }
            }
        }
        for (info, _) in &self.outputs {
            write!(f, "\noutput   {info}")?;
        }
        if !self.labels.is_empty() {
            let Labels { origin, assumed, .. } = &self.notes.labels;
            let assumed = if *assumed { ", assumed" } else { "" };
            write!(f, "\nlabels   {} ({origin}{assumed})", self.labels.len())?;
            for (class, label) in self.labels.iter().enumerate() {
                let gap = if class % 5 == 0 { "\n         " } else { ", " };
                write!(f, "{gap}{class} {label}")?;
            }
        }
        Ok(())
    }
}

/// In the words of the config's `[preprocess]` table.
fn describe_preprocess(f: &mut fmt::Formatter<'_>, preprocess: &Preprocess) -> fmt::Result {
    let Preprocess { size, pad, crop_fraction, scale, mean, std, .. } = preprocess;
    match preprocess.resize {
        Resize::Letterbox => write!(f, "letterbox to {size}, pad {pad}")?,
        Resize::LetterboxTopLeft => write!(f, "letterbox-top-left to {size}, pad {pad}")?,
        Resize::FillHeight => write!(f, "fill-height to {size}, pad {pad}")?,
        Resize::Stretch => write!(f, "stretch to {size}")?,
        Resize::CenterCrop => write!(f, "center-crop to {size}, crop_fraction {crop_fraction}")?,
    }
    let (channels, count) = match preprocess.channels {
        Channels::Rgb => ("RGB", 3),
        Channels::Bgr => ("BGR", 3),
        Channels::Grey => ("grey", 1),
    };
    let order = if preprocess.channels_last { "NHWC" } else { "NCHW" };
    let scale = if *scale == 1.0 / 255.0 { "1/255".into() } else { scale.to_string() };
    write!(
        f,
        ", {channels}, {order}, scale {scale}, mean {:?}, std {:?}",
        &mean[..count],
        &std[..count]
    )
}
