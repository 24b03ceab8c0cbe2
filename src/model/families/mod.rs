//! The families of models. A family is one file here and one line in `FAMILIES`: it says whether a
//! model's outputs are laid out its way, how such models want their pictures, and how to decode them.

mod classify;
mod contents;
mod detr;
mod embedding;
mod family;
mod grid;
mod nanodet;
mod obb;
mod outline;
mod queries;
mod raw;
mod rfdetr;
mod rtdetr;
mod semantic;
mod split;
mod survey;
mod table;
mod text;
mod yolo_e2e;
mod yolo_flat;
mod yolov5;
mod yolov8;
mod yolox;
mod yunet;

pub use family::{Family, Style};
use family::{Fit, Interpretation};
pub use outline::{Findings, ModelOutline, Output};

use crate::base::error::{Error, Result};

static FAMILIES: &[Family] = &[
    yolox::FAMILY,
    yolov5::FAMILY,
    yolov8::FAMILY,
    yolo_e2e::FAMILY,
    yolo_flat::FAMILY,
    split::YOLO,
    split::SSD,
    nanodet::FAMILY,
    obb::FAMILY,
    yunet::FAMILY,
    detr::FAMILY,
    rtdetr::FAMILY,
    rfdetr::FAMILY,
    classify::FAMILY,
    classify::MULTI_LABEL,
    text::FAMILY,
    embedding::FAMILY,
    semantic::FAMILY,
    raw::FAMILY,
];

impl Family {
    pub fn has_open_rows(&self) -> bool {
        self.name == yolo_flat::FAMILY.name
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

/// For a model in doubt, while it is shown the test pictures.
pub fn on_trial(outline: &ModelOutline) -> Choice {
    Choice { family: "none", why: "in doubt", reading: raw::reading(&outline.outputs) }
}

/// The family that the user `named`, or else the only one that the model points to most strongly.
/// The answer does not count if the outline then [lacks its sample](ModelOutline::lacks_sample).
pub fn choose(named: Option<&'static Family>, outline: &ModelOutline) -> Result<Choice> {
    let fitting =
        || FAMILIES.iter().filter_map(|family| Some((family, (family.read)(outline)?.fit)));
    let names = |least: Fit| {
        let names = fitting().filter(|&(_, fit)| fit >= least).map(|(family, _)| family.name);
        names.collect::<Vec<_>>().join(", ")
    };
    let outputs: Vec<_> = outline.outputs.iter().map(|output| output.info.to_string()).collect();
    let outputs = outputs.join(", ");
    if named.is_none_or(|family| ![raw::FAMILY.name, obb::FAMILY.name].contains(&family.name)) {
        obb::check(named, outline)?;
        table::check_supported(outline)?;
    }
    let family = match (named, named.is_none().then(|| fitting().max_by_key(|it| it.1)).flatten()) {
        (Some(family), _) => family,
        _ if outline.sample.is_some_and(|sample| !sample.is_finite()) => {
            return Err(Error::failure(
                "its output for a test picture is non-finite (NaN or infinity), and so does not show \
                 its family; try --precision fp32 or an FP32 export, or choose with --family",
            ));
        }
        (_, Some((_, fit))) if fit > Fit::OnRequest && names(fit).contains(',') => {
            return Err(Error::usage(format!(
                "the outputs ({outputs}) fit more than one family: {}; choose with --family",
                names(fit)
            )));
        }
        (_, Some((family, fit))) if fit > Fit::OnRequest => {
            // No values could make a rival of the others.
            if fit > Fit::Shapes {
                outline.forget_questions();
            }
            family
        }
        _ => {
            return Err(text::lacks_alphabet(outline).unwrap_or_else(|| {
                let fault = table::fault(outline).map(|fault| format!(": for a test picture, {fault}"));
                Error::usage(format!(
                    "the outputs ({outputs}) do not show the model's family{}; choose with --family, \
                     from: {}",
                    fault.unwrap_or_default(),
                    names(Fit::OnRequest)
                ))
            }));
        }
    };
    let reading = (family.read)(outline).ok_or_else(|| {
        Error::usage(format!(
            "family {} reads {}, but the outputs are {outputs}; they can be read as: {}",
            family.name,
            family.expects,
            names(Fit::OnRequest)
        ))
    })?;
    let why = match reading.fit {
        _ if named.is_some() => "as requested",
        Fit::Metadata => "from the model's metadata",
        Fit::Alphabet => "from the output's shape and the alphabet",
        _ if outline.sample.is_some_and(|sample| !sample.is_empty()) => {
            "from the outputs' shapes, and their values for a test picture"
        }
        Fit::Names => "from the outputs' names and shapes",
        _ => "from the outputs' shapes",
    };
    Ok(Choice { family: family.name, why, reading })
}
