//! The keys that describe a model.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::nearest::did_you_mean;
use super::path::local_path;
use super::values::{self, KeyedTable};
use crate::base::error::Result;
use crate::base::geometry::{Resize, Size};
use crate::frame::preprocess::Channels;

pub(super) const DEFAULT_MODEL: &str = "auto";

/// One `[[model]]`. What it leaves out comes from the top of the config, then from the model.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelConfig {
    /// An `.onnx` or `.engine` file, or the name of a downloadable model.
    #[serde(deserialize_with = "values::path")]
    pub path: PathBuf,
    /// Marks its results; the file's stem if not set.
    pub name: Option<String>,
    /// How to read its outputs.
    pub family: Option<String>,
    /// A file of class names, one a line.
    #[serde(default, deserialize_with = "values::path")]
    pub labels: Option<PathBuf>,
    /// The input size, where the model leaves it open.
    pub imgsz: Option<Size>,
    /// Changes to the family's preprocessing.
    pub preprocess: Option<PreprocessConfig>,
    /// The lowest score to report.
    pub conf: Option<f32>,
    /// The classes to keep.
    #[serde(default, deserialize_with = "classes")]
    pub classes: Option<Vec<ClassName>>,
    /// Inputs that are other models' outputs: the input's name to `"model"` or `"model.output"`.
    #[serde(default)]
    pub inputs: BTreeMap<String, String>,
    /// The name of the model on whose boxes it runs; on the frame if not set.
    pub on: Option<String>,
    /// The classes of that model that it runs on; all if empty.
    #[serde(default, deserialize_with = "classes")]
    pub on_classes: Vec<ClassName>,
    /// What is added to each side of such a box, as a share of the box.
    pub margin: Option<f32>,
    /// It does not run on boxes whose shorter side has fewer pixels.
    pub min_size: Option<f32>,
    /// For `siglip2`: its answers, each with the words that describe it.
    #[serde(default)]
    pub prompts: BTreeMap<String, String>,
}

impl ModelConfig {
    /// A model with nothing overridden.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    /// The name that marks its results, and that other models' `on` and `inputs` use.
    pub fn name(&self) -> String {
        let stem = || self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        self.name.clone().unwrap_or_else(stem)
    }
}

impl KeyedTable for ModelConfig {
    const FORMS: &str = "a model's path, or [[model]] tables";

    fn from_text(path: &str) -> Result<Self> {
        local_path(path.as_ref()).map(Self::new)
    }
}

/// Changes to a family's preprocessing. A channel's value is `(pixel * scale - mean) / std`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PreprocessConfig {
    /// How the frame is fitted to the input.
    pub resize: Option<Resize>,
    /// The share of the short side that `center-crop` keeps.
    pub crop_fraction: Option<f32>,
    /// The order of the channels.
    pub channels: Option<Channels>,
    /// The pixel value around a letterboxed frame.
    pub pad: Option<f32>,
    /// Multiplies pixel values, which run from 0 to 255.
    pub scale: Option<f32>,
    /// One value, or one for each channel.
    #[serde(default, deserialize_with = "values::per_channel")]
    pub mean: Option<Vec<f32>>,
    /// One value, or one for each channel.
    #[serde(default, deserialize_with = "values::per_channel")]
    pub std: Option<Vec<f32>>,
}

/// A class, by name or by number.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a class name or number")]
pub enum ClassName {
    /// The model's number for it.
    Number(u32),
    /// Its label.
    Label(String),
}

impl ClassName {
    /// Whether this names the class with that number and label.
    pub fn matches(&self, class: u32, label: &str) -> bool {
        match self {
            Self::Number(number) => *number == class,
            Self::Label(name) => name == label,
        }
    }

    /// The numbers of the classes that `names` mean among `labels`, or `None` for all if it is empty.
    pub(crate) fn numbers(names: &[Self], labels: &[Arc<str>]) -> Option<Vec<u32>> {
        let numbers = |name: &Self| match name {
            Self::Number(class) => vec![*class],
            Self::Label(_) => {
                let named = (0..).zip(labels).filter(|(class, label)| name.matches(*class, label));
                named.map(|(class, _)| class).collect()
            }
        };
        (!names.is_empty()).then(|| names.iter().flat_map(numbers).collect())
    }

    /// The end of a message that this is none of `labels`: the likeliest of them, if any is like it.
    pub(crate) fn hint<'a>(&self, labels: impl IntoIterator<Item = &'a str>) -> String {
        match self {
            Self::Number(_) => String::new(),
            Self::Label(name) => did_you_mean(name, labels),
        }
    }
}

impl FromStr for ClassName {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let text = text.trim();
        Ok(text.parse().map_or_else(|_| Self::Label(text.to_owned()), Self::Number))
    }
}

impl fmt::Display for ClassName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Label(label) => label.fmt(f),
        }
    }
}

/// Reads a list of classes, one class, or a string of them with commas between.
pub(super) fn classes<'de, D: Deserializer<'de>, T: From<Vec<ClassName>>>(
    input: D,
) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected class names or numbers, such as [\"person\", 2]")]
    enum WrittenClass {
        List(Vec<ClassName>),
        Text(String),
        Number(u32),
    }
    Ok(T::from(match WrittenClass::deserialize(input)? {
        WrittenClass::List(classes) => classes,
        WrittenClass::Text(text) => {
            text.split(',').filter(|name| !name.trim().is_empty()).flat_map(str::parse).collect()
        }
        WrittenClass::Number(class) => vec![ClassName::Number(class)],
    }))
}
