//! The families of models. A family is one file here and one line in `FAMILIES`: it says whether a
//! model's outputs are laid out its way, how such models want their pictures, and how to decode them.

mod classify;
mod detr;
mod embedding;
mod obb;
mod outline;
mod queries;
mod raw;
mod rfdetr;
mod rtdetr;
mod semantic;
mod table;
mod text;
mod yolo_e2e;
mod yolo_flat;
mod yolov5;
mod yolov8;
mod yolox;
mod yunet;

use std::sync::Arc;

pub use outline::{ModelOutline, Output};

use super::decode::Decoder;
use super::labels::ClassCount;
use super::reduce::Fetch;
use crate::base::error::{Error, Result};
use crate::base::geometry::Resize;
use crate::frame::preprocess::Channels;

static FAMILIES: &[Family] = &[
    yolox::FAMILY,
    yolov5::FAMILY,
    yolov8::FAMILY,
    yolo_e2e::FAMILY,
    yolo_flat::FAMILY,
    obb::FAMILY,
    yunet::FAMILY,
    detr::FAMILY,
    rtdetr::FAMILY,
    rfdetr::FAMILY,
    classify::FAMILY,
    text::FAMILY,
    embedding::FAMILY,
    semantic::FAMILY,
    raw::FAMILY,
];

pub struct Family {
    /// The value of `--family`.
    name: &'static str,
    /// The outputs that it reads, for error messages.
    expects: &'static str,
    /// `None` if the outputs cannot be this family's.
    read: fn(&ModelOutline) -> Option<Interpretation>,
}

impl Family {
    pub fn has_open_rows(&self) -> bool {
        self.name == yolo_flat::FAMILY.name
    }
}

/// A model understood as one of a family.
pub struct Interpretation {
    fit: Fit,
    pub style: Style,
    pub classes: ClassCount,
    /// By the output's index. The other outputs are skipped.
    pub fetches: Vec<(usize, Fetch)>,
    pub decoder: Arc<dyn Decoder>,
}

/// How strongly a model points to a family.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It can be read this way, but only if the user says so.
    OnRequest,
    /// Its shapes are those of the family.
    Shapes,
    /// Its outputs also bear the names that the family's exporter gives.
    Names,
    /// The labels are symbols, and as many as its output has room for.
    Alphabet,
    Metadata,
}

/// A family's usual preprocessing.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    pub resize: Resize,
    pub crop_fraction: f32,
    pub channels: Channels,
    pub pad: f32,
    pub scale: f32,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

impl Style {
    /// Stretched, RGB, from 0 to 1.
    const PLAIN: Self = Self {
        resize: Resize::Stretch,
        crop_fraction: 1.0,
        channels: Channels::Rgb,
        pad: 114.0,
        scale: 1.0 / 255.0,
        mean: [0.0; 3],
        std: [1.0; 3],
    };
    const LETTERBOX: Self = Self { resize: Resize::Letterbox, ..Self::PLAIN };
    /// From -1 to 1.
    const CENTRED: Self = Self { mean: [0.5; 3], std: [0.5; 3], ..Self::PLAIN };
    const IMAGENET: Self =
        Self { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], ..Self::PLAIN };

    /// For one channel, which a mean and deviation for each colour do not suit.
    pub fn for_grey(self) -> Self {
        if self.mean == [self.mean[0]; 3] { self } else { self.unnormalised() }
    }

    pub fn unnormalised(self) -> Self {
        Self { mean: Self::PLAIN.mean, std: Self::PLAIN.std, ..self }
    }
}

/// The family that a model is run as.
pub struct Choice {
    pub family: &'static str,
    pub why: &'static str,
    pub reading: Interpretation,
}

/// The values of `--family`.
pub fn family_names() -> Vec<&'static str> {
    FAMILIES.iter().map(|family| family.name).collect()
}

pub fn named(name: &str) -> Result<&'static Family> {
    FAMILIES.iter().find(|family| family.name == name).ok_or_else(|| {
        Error::usage(format!(
            "there is no family `{name}`; the families are {}",
            family_names().join(", ")
        ))
    })
}

/// For a model that only feeds others.
pub fn silent() -> Choice {
    Choice { family: "none", why: "it only feeds other models", reading: raw::reading(&[]) }
}

/// The family that the user `named`, or else the only one that the model points to most strongly.
pub fn choose(named: Option<&'static Family>, outline: &ModelOutline) -> Result<Choice> {
    let fitting =
        || FAMILIES.iter().filter_map(|family| Some((family.name, (family.read)(outline)?)));
    let names = |fit: Fit| {
        fitting()
            .filter(|(_, reading)| reading.fit >= fit)
            .map(|(name, _)| name)
            .collect::<Vec<_>>()
    };
    let outputs: Vec<_> = outline.outputs.iter().map(|output| output.info.to_string()).collect();
    let (outputs, possible) = (outputs.join(", "), names(Fit::OnRequest).join(", "));
    if named.is_none_or(|family| ![raw::FAMILY.name, obb::FAMILY.name].contains(&family.name)) {
        obb::check(named, outline)?;
        table::check_supported(outline)?;
    }
    if let Some(family) = named {
        let reading = (family.read)(outline).ok_or_else(|| {
            Error::usage(format!(
                "family {} reads {}, but the outputs are {outputs}; they can be read as: {possible}",
                family.name, family.expects
            ))
        })?;
        return Ok(Choice { family: family.name, why: "as requested", reading });
    }
    match fitting().max_by_key(|(_, reading)| reading.fit) {
        Some((family, reading)) if reading.fit > Fit::OnRequest => {
            let rivals = names(reading.fit);
            if rivals.len() > 1 {
                return Err(Error::usage(format!(
                    "the outputs ({outputs}) fit more than one family: {}; choose with --family",
                    rivals.join(", ")
                )));
            }
            let why = match reading.fit {
                Fit::Metadata => "from the model's metadata",
                Fit::Names => "from the outputs' names and shapes",
                Fit::Alphabet => "from the output's shape and the alphabet",
                _ => "from the outputs' shapes",
            };
            Ok(Choice { family, why, reading })
        }
        _ => Err(text::lacks_alphabet(outline).unwrap_or_else(|| {
            Error::usage(format!(
                "the outputs ({outputs}) do not show the model's family; choose with --family, from: {possible}"
            ))
        })),
    }
}
