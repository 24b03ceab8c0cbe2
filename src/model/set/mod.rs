//! The models of a run, from their plans to their specs.

mod plan;
#[cfg(test)]
mod tests;

pub use self::plan::ModelPlan;
use super::file::ModelFile;
use super::prompts::Prompts;
use super::reduce::ModelOutputs;
use super::sample::Sample;
use super::spec::{ModelSpec, check_classes};
use super::zoo;
use crate::base::error::{Context, Error, Result};
use crate::base::tensor::{DYNAMIC, Signature, TensorInfo};
use crate::config::{ClassName, PreprocessConfig};
use crate::frame::Frame;

/// An input with no more pixels than this is a small crop.
const SMALL_INPUT: i64 = 256 * 256;

type PictureKeys<'a> = (Option<&'a str>, Option<&'a PreprocessConfig>);

/// Takes the inputs as a model declares them, and fixes every dimension but the batch.
pub type FixInputs<'a> = dyn Fn(&[TensorInfo]) -> Result<Vec<TensorInfo>> + 'a;

/// The models of a run, producers first, ready for a back end to load.
pub struct ModelSet {
    files: Vec<ModelFile>,
    plans: Vec<ModelPlan>,
    /// The config's top-level `classes`, each of which some model must know.
    classes: Vec<ClassName>,
    /// The highest `conf` that the config has for them.
    pub conf: f32,
    /// They are given objects, and not frames.
    pub sees_objects: bool,
}

impl ModelSet {
    /// Finds or downloads the files and refuses whatever can be refused without loading them.
    pub(super) fn find(plans: Vec<ModelPlan>, classes: Vec<ClassName>, conf: f32) -> Result<Self> {
        let files = plans.iter().map(|plan| {
            let path = zoo::locate(&plan.path, plan.imgsz.map(|wanted| wanted.size))?;
            // A model that was downloaded by name is known.
            if path != plan.path {
                plan.sample.get_or_init(Sample::default);
            }
            ModelFile::open(plan.name.clone(), path, plan.gives_rows())
        });
        let files = files.collect::<Result<_>>()?;
        let set = Self { files, plans, classes, conf, sees_objects: false };
        set.rehearse().map(|()| set)
    }

    /// The family and the preprocessing that were asked of `file`, unless other models feed it.
    pub fn picture_keys(&self, file: &ModelFile) -> Option<PictureKeys<'_>> {
        let plan = self.plans.iter().find(|it| it.name == file.name && it.wires.is_empty())?;
        Some((plan.family.map(|family| family.name), plan.preprocess.as_ref()))
    }

    /// Then a batch holds more. An engine file does not say, and has its own largest batch.
    pub fn sees_small_crops(&self) -> bool {
        let mut inputs =
            self.files.iter().flat_map(|file| &file.declared).flat_map(|it| &it.inputs);
        self.sees_objects
            && inputs.all(|input| {
                // An open side is that of a line of text, or of a whole picture.
                let sides =
                    input.shape.iter().skip(1).map(|&side| if side < 1 { 640 } else { side });
                sides.fold(1, i64::saturating_mul) <= 3 * SMALL_INPUT
            })
    }

    pub fn files(&self) -> &[ModelFile] {
        &self.files
    }

    pub fn prompts(&self) -> impl Iterator<Item = &Prompts> {
        self.plans.iter().flat_map(|plan| &plan.prompts)
    }

    /// Calls `loader` for each model in turn. It passes the declared inputs through `FixInputs`,
    /// and returns what it loaded with the real signature, in which only the batch may be open.
    /// The specs are not to be used until they are [settled](Self::settle).
    pub fn load<E>(
        &self,
        mut loader: impl FnMut(&ModelFile, &FixInputs<'_>) -> Result<(E, Signature)>,
    ) -> Result<(Vec<ModelSpec>, Vec<E>)> {
        let (mut specs, mut loaded) = (Vec::new(), Vec::new());
        for (file, plan) in self.files.iter().zip(&self.plans) {
            let (spec, model) = loader(file, &|inputs| plan.fix_inputs(file, inputs, &specs))
                .and_then(|(model, signature)| Ok((plan.spec(file, signature, &specs)?, model)))
                .context(file.path.display())?;
            specs.push(spec);
            loaded.push(model);
        }
        check_batches(&self.files, &specs)?;
        check_classes(&self.classes, &specs)?;
        Ok((specs, loaded))
    }

    /// The final specs. Where a model's shapes leave its layout in doubt, its values decide:
    /// `start` starts a back end on `specs`, and returns a way to run a frame through it.
    pub fn settle<R: FnMut(Frame) -> Result<Vec<ModelOutputs>>>(
        &self,
        specs: Vec<ModelSpec>,
        start: impl FnOnce() -> Result<R>,
    ) -> Result<Vec<ModelSpec>> {
        if specs.iter().all(|spec| !spec.is_on_trial) {
            return Ok(specs);
        }
        let mut run = start()?;
        let [first, second] = Sample::PATCHES.map(|patch| run(Sample::picture(patch)?));
        let (first, second) = (first?, second?);
        for (at, spec) in specs.iter().enumerate().filter(|(_, spec)| spec.is_on_trial) {
            self.plans[at].sample.get_or_init(|| Sample::new(spec, [&first[at], &second[at]]));
        }
        let mut signatures = specs.into_iter().map(|spec| Signature {
            inputs: spec.inputs.into_iter().map(|(info, _)| info).collect(),
            outputs: spec.outputs.into_iter().map(|(info, _)| info).collect(),
        });
        Ok(self.load(|_, _| Ok(((), signatures.next().unwrap_or_default())))?.0)
    }

    /// Goes through `load` on the declared shapes, where they say enough, so that a mistake in the
    /// flags shows before an engine build of several minutes.
    fn rehearse(&self) -> Result<()> {
        let is_closed = |signature: &Signature| {
            let mut tensors = signature.inputs.iter().chain(&signature.outputs);
            tensors.all(|info| !info.shape.iter().skip(1).any(|&side| side == DYNAMIC))
        };
        if self.files.iter().all(|file| file.declared.as_ref().is_some_and(is_closed)) {
            self.load(|file, fix| {
                let Signature { inputs, mut outputs } = file.declared.clone().unwrap_or_default();
                let inputs = fix(&inputs)?;
                let batch = inputs.first().map_or(DYNAMIC, |input| input.shape[0]);
                let batches = outputs.iter_mut().filter_map(|output| output.shape.first_mut());
                batches.filter(|side| **side == DYNAMIC).for_each(|side| *side = batch);
                Ok(((), Signature { inputs, outputs }))
            })?;
        }
        Ok(())
    }
}

fn check_batches(files: &[ModelFile], specs: &[ModelSpec]) -> Result<()> {
    let fixed: Vec<_> = specs.iter().filter_map(|spec| Some((&spec.name, spec.batch?))).collect();
    for (file, _) in files.iter().zip(specs).filter(|(_, spec)| spec.batch.is_none()) {
        if let (Some(largest), Some((other, batch))) = (file.largest_batch(), fixed.first())
            && largest < *batch
        {
            return Err(Error::usage(format!(
                "model `{}` was exported with nms=True for a batch of {largest}, and `{other}` has a \
                 fixed batch of {batch}; export them with the same batch",
                file.name
            )));
        }
    }
    match fixed.windows(2).find(|pair| pair[0].1 != pair[1].1) {
        Some([(first, a), (second, b)]) => Err(Error::usage(format!(
            "model `{first}` has a fixed batch of {a} and `{second}` of {b}; export them with the same \
             batch, or with a dynamic one"
        ))),
        _ => Ok(()),
    }
}
