//! One model's settings, and how they and its tensors make its spec.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::base::error::{Error, Result};
use crate::base::geometry::{Resize, Size};
use crate::base::tensor::{DYNAMIC, Signature, TensorInfo};
use crate::config::{ClassName, PreprocessConfig};
use crate::model::decode::Limits;
use crate::model::families::{self, Family, Findings, ModelOutline, Output};
use crate::model::file::ModelFile;
use crate::model::inputs::{ImageInput, SideInput, WantedSize};
use crate::model::labels::{ClassCount, Labels};
use crate::model::metadata::Metadata;
use crate::model::prompts::Prompts;
use crate::model::reduce::Fetch;
use crate::model::sample::Sample;
use crate::model::spec::{InputSource, ModelSpec, Notes, check_classes};
use crate::model::wiring::Wire;

/// The most values in one frame's share of a tensor.
const MAX_ELEMENTS: i64 = 1 << 28;

/// A `[[model]]` with the top of the config filled in.
pub struct ModelPlan {
    pub name: Arc<str>,
    /// A file, or the name of a downloadable model.
    pub path: PathBuf,
    pub family: Option<&'static Family>,
    /// Other models read its outputs, and it has no family to report them by.
    pub silent: bool,
    pub labels: Option<Labels>,
    pub imgsz: Option<WantedSize>,
    pub preprocess: Option<PreprocessConfig>,
    pub wires: BTreeMap<String, Wire>,
    pub limits: Limits,
    pub classes: Vec<ClassName>,
    pub blur: Vec<ClassName>,
    /// `classes` were set for this model, so it must know them all.
    pub owns_classes: bool,
    pub is_on_objects: bool,
    pub prompts: Option<Prompts>,
    /// Kept, so that every back end reads the model in the same way.
    pub sample: OnceLock<Sample>,
}

/// What an input is for.
enum Role<'a> {
    Wired(&'a Wire),
    Image(ImageInput<'a>),
    Side(SideInput),
}

impl ModelPlan {
    /// Whether the family that the user named has a row for each object, however many there are.
    pub fn gives_rows(&self) -> bool {
        self.family.is_some_and(Family::has_open_rows)
    }

    /// `earlier` are the specs of the models before this one.
    pub fn fix_inputs(
        &self,
        file: &ModelFile,
        inputs: &[TensorInfo],
        earlier: &[ModelSpec],
    ) -> Result<Vec<TensorInfo>> {
        if let Some(stray) =
            self.wires.keys().find(|name| inputs.iter().all(|input| input.name != **name))
        {
            return Err(Error::usage(format!(
                "it has no input `{stray}`; its inputs are {}",
                list(inputs)
            )));
        }
        let mut fixed = inputs.to_vec();
        for (input, fixed) in inputs.iter().zip(&mut fixed) {
            match self.role(input)? {
                Role::Wired(wire) => fixed.shape = wired_shape(input, wire, earlier)?,
                Role::Image(image) => {
                    fixed.shape = image.fixed_shape(self.imgsz, &file.metadata)?
                }
                Role::Side(_) => {}
            }
        }
        let size = self.view_size(&fixed, earlier)?;
        let batch = common_batch(inputs, file.declared.as_ref());
        for input in &mut fixed {
            if let Role::Side(side) = self.role(input)? {
                input.shape = side.fixed_shape(input, size);
            }
            if input.shape[0] == DYNAMIC {
                input.shape[0] = batch;
            }
        }
        Ok(fixed)
    }

    pub fn spec(
        &self,
        file: &ModelFile,
        signature: Signature,
        earlier: &[ModelSpec],
    ) -> Result<ModelSpec> {
        let size = self.view_size(&signature.inputs, earlier)?;
        let batch = usize::try_from(signature.inputs[0].shape[0]).ok();
        for info in signature.inputs.iter().chain(&signature.outputs) {
            check_shape(info, batch)?;
        }
        let Metadata { names, names_by_number, .. } = &file.metadata;
        let origin = "the model's metadata";
        let from_file =
            names.as_ref().map(|names| Labels::new(names.iter().map(String::as_str), origin));
        let by_number = names_by_number.as_ref().and_then(|names| Labels::by_number(names, origin));
        let given = self.labels.as_ref().or(from_file.as_ref()).or(by_number.as_ref());
        let image = self.first_image(&signature.inputs);
        let preprocess = &self.preprocess.clone().unwrap_or_default();
        let PreprocessConfig { scale, mean, std, .. } = preprocess;
        let outline = ModelOutline {
            size,
            image,
            outputs: outputs_as_declared(&signature, file),
            metadata: &file.metadata,
            labels: given,
            label_count: from_file.as_ref().or(given).map(|labels| labels.names.len()),
            threshold: self.limits.threshold(),
            has_open_scale: (scale, mean, std) == (&None, &None, &None)
                && image.is_some_and(|image| !image.takes_bytes()),
            sample: self.sample.get(),
            findings: Findings::default(),
        };
        let choice = if self.silent {
            Ok(families::silent())
        } else {
            families::choose(self.family, &outline)
        };
        let is_on_trial = outline.lacks_sample();
        let (choice, labels, changes) = if is_on_trial {
            // These names only let a wrong class show before an engine is built.
            let is_coco = choice.is_ok_and(|it| it.reading.classes == ClassCount::Exactly(80));
            let usual = || Labels::usual(if is_coco { 80 } else { 0 });
            let mut labels = given.cloned().unwrap_or_else(usual);
            labels.assumed = true;
            (families::on_trial(&outline), labels, &PreprocessConfig::default())
        } else {
            let choice = choice?;
            let labels = Labels::choose(given, choice.reading.classes)?;
            (choice, labels, preprocess)
        };
        let mut reading = choice.reading;
        // A centre crop would cut the ends off an object.
        if self.is_on_objects
            && reading.style.resize == Resize::CenterCrop
            && preprocess.crop_fraction.is_none()
        {
            reading.style.resize = preprocess.resize.unwrap_or(Resize::Stretch);
        }

        let feed = |input: &TensorInfo| match self.role(input)? {
            Role::Wired(wire) => {
                wired_shape(input, wire, earlier)?;
                Ok(InputSource::Output { model: wire.model, output: wired_output(wire, earlier)? })
            }
            Role::Image(image) => image.preprocess(reading.style, changes).map(InputSource::Image),
            Role::Side(side) => Ok(InputSource::Constant(side.values(input, size))),
        };
        let inputs = signature.inputs.iter().map(|input| Ok((input.clone(), feed(input)?)));
        let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
        let mut outputs: Vec<_> =
            signature.outputs.iter().map(|info| (info.clone(), Fetch::Skip)).collect();
        for (index, fetch) in reading.fetches {
            outputs[index].1 = fetch;
        }
        let view = match outline.image {
            Some(image) => image.preprocess(reading.style, preprocess)?,
            None => self.first_producer(earlier)?.view.clone(),
        };
        let spec = ModelSpec {
            name: file.name.clone(),
            batch,
            inputs,
            outputs,
            labels: labels.names.clone(),
            view,
            decoder: self.prompts.iter().fold(reading.decoder, |decoder, it| it.after(decoder)),
            prompts: self.prompts.clone(),
            limits: Limits {
                classes: ClassName::numbers(&self.classes, &labels.names),
                hidden: ClassName::numbers(&self.blur, &labels.names).unwrap_or_default(),
                ..self.limits.clone()
            },
            notes: Notes {
                family: choice.family,
                why: choice.why,
                labels,
                producers: earlier.iter().map(|spec| spec.name.clone()).collect(),
            },
            is_on_trial,
        };
        if self.owns_classes {
            check_classes(&self.classes, std::slice::from_ref(&spec))?;
        }
        Ok(spec)
    }

    fn role<'a>(&'a self, input: &'a TensorInfo) -> Result<Role<'a>> {
        let wired =
            self.wires.get(&input.name).filter(|_| !input.shape.is_empty()).map(Role::Wired);
        let role = wired
            .or(ImageInput::of(input).map(Role::Image))
            .or(SideInput::of(input).map(Role::Side));
        role.ok_or_else(|| {
            Error::usage(format!(
                "nothing feeds input {input}: a picture is float32, float16 or uint8, NCHW or NHWC, \
                 with 1 or 3 channels; to feed it from another model, list it under `inputs`"
            ))
        })
    }

    fn first_image<'a>(&self, inputs: &'a [TensorInfo]) -> Option<ImageInput<'a>> {
        inputs.iter().filter(|input| !self.wires.contains_key(&input.name)).find_map(ImageInput::of)
    }

    fn first_producer<'a>(&self, earlier: &'a [ModelSpec]) -> Result<&'a ModelSpec> {
        let first = self.wires.values().map(|wire| wire.model).min();
        first
            .map(|model| &earlier[model])
            .ok_or_else(|| Error::usage("none of its inputs takes a picture"))
    }

    /// The size of the picture that the model's coordinates refer to.
    fn view_size(&self, inputs: &[TensorInfo], earlier: &[ModelSpec]) -> Result<Size> {
        match self.first_image(inputs) {
            Some(image) => Ok(image.size()),
            None => Ok(self.first_producer(earlier)?.view.size),
        }
    }
}

/// The batch stays open only if every input and output leaves it open.
fn common_batch(inputs: &[TensorInfo], declared: Option<&Signature>) -> i64 {
    let is_open = |info: &TensorInfo| info.shape.first() == Some(&DYNAMIC);
    match inputs.iter().find(|input| !is_open(input)) {
        Some(input) => input.shape[0],
        None if declared.is_none_or(|declared| declared.outputs.iter().all(is_open)) => DYNAMIC,
        None => 1,
    }
}

/// Refuses a tensor that cannot be cut into equal shares of a known size, one for each frame.
fn check_shape(info: &TensorInfo, batch: Option<usize>) -> Result<()> {
    let sides = info.shape.iter().skip(usize::from(batch != Some(1)));
    let elements = sides.clone().fold(1i64, |product, &side| product.saturating_mul(side));
    let fault = if sides.clone().any(|&side| side < 1) {
        "has a size that depends on the picture; export the model with a fixed number of results"
    } else if batch != Some(1)
        && info.shape.first() != Some(&batch.map_or(DYNAMIC, |batch| batch as i64))
    {
        "does not begin with the batch; export the model with a batch of 1"
    } else if elements > MAX_ELEMENTS {
        "is over the limit of 2^28 values a frame"
    } else {
        return Ok(());
    };
    Err(Error::failure(format!("tensor {info} {fault}")))
}

/// The outputs in the ONNX file's order, so that results do not depend on the back end's.
fn outputs_as_declared<'a>(signature: &'a Signature, file: &ModelFile) -> Vec<Output<'a>> {
    let mut outputs: Vec<_> = signature
        .outputs
        .iter()
        .enumerate()
        .map(|(index, info)| Output::new(index, info, signature.inputs[0].shape[0]))
        .collect();
    if let Some(declared) = &file.declared {
        outputs.sort_by_key(|output| {
            declared.outputs.iter().position(|info| info.name == output.info.name)
        });
    }
    outputs
}

fn wired_output(wire: &Wire, earlier: &[ModelSpec]) -> Result<usize> {
    let producer = &earlier[wire.model];
    let found = match &wire.output {
        Some(name) => producer.outputs.iter().position(|(info, _)| info.name == *name),
        None => (producer.outputs.len() == 1).then_some(0),
    };
    found.ok_or_else(|| {
        Error::usage(format!(
            "an input from `{0}` must name one of its outputs, as `{0}.OUTPUT`; they are {1}",
            producer.name,
            list(producer.outputs.iter().map(|(info, _)| info))
        ))
    })
}

/// The input's shape once the producer's output has closed its open sides.
fn wired_shape(input: &TensorInfo, wire: &Wire, earlier: &[ModelSpec]) -> Result<Vec<i64>> {
    let producer = &earlier[wire.model];
    let output = &producer.outputs[wired_output(wire, earlier)?].0;
    let sides = input.shape.iter().zip(&output.shape);
    let fits = sides
        .clone()
        .all(|(&ours, &theirs)| ours == theirs || ours == DYNAMIC || theirs == DYNAMIC);
    if !fits || input.dtype != output.dtype || input.shape.len() != output.shape.len() {
        return Err(Error::usage(format!(
            "input {input} does not match the shape and type of `{}`'s output {output}",
            producer.name
        )));
    }
    Ok(input.shape[..1].iter().chain(&output.shape[1..]).copied().collect())
}

fn list<'a>(tensors: impl IntoIterator<Item = &'a TensorInfo>) -> String {
    tensors.into_iter().map(TensorInfo::to_string).collect::<Vec<_>>().join(", ")
}
