//! The models of a run, from their config to their specs.

mod member;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::member::Member;
use super::file::ModelFile;
use super::reduce::ModelOutputs;
use super::sample::Sample;
use super::spec::ModelSpec;
use super::{labels, wiring, zoo};
use crate::base::error::{Context, Error, Result};
use crate::base::tensor::{DYNAMIC, Signature, TensorInfo};
use crate::config::{ClassName, Config, ModelConfig};
use crate::frame::Frame;

/// Takes the inputs as a model declares them, and fixes every dimension but the batch.
pub type FixInputs<'a> = dyn Fn(&[TensorInfo]) -> Result<Vec<TensorInfo>> + 'a;

/// The models of a run, producers first, ready for a back end to load.
pub struct ModelSet {
    files: Vec<ModelFile>,
    members: Vec<Member>,
    /// The config's top-level `classes`, each of which some model must know.
    classes: Vec<ClassName>,
}

impl ModelSet {
    /// Finds or downloads the files and refuses whatever can be refused without loading them.
    /// With `weak_floor`, detections from that score up to `conf` go to the report's `weak`.
    pub fn open(config: &Config, weak_floor: Option<f32>) -> Result<Self> {
        let nodes = wiring::order(&config.models)?;
        let feeds_another = |place| {
            nodes.iter().flat_map(|node| node.wires.values()).any(|wire| wire.model == place)
        };
        let members = nodes
            .iter()
            .enumerate()
            .map(|(place, node)| Member::new(config, node, feeds_another(place), weak_floor));
        let members = members.collect::<Result<Vec<_>>>()?;
        let files = nodes.iter().zip(&members).map(|(node, member)| {
            let path = zoo::locate(&node.config.path, member.imgsz.map(|wanted| wanted.size))?;
            // A model that was downloaded by name is known.
            if path != node.config.path {
                member.sample.get_or_init(Sample::default);
            }
            ModelFile::open(Arc::from(node.name.as_str()), path, member.gives_rows())
        });
        let set = Self {
            files: files.collect::<Result<_>>()?,
            members,
            classes: config.unmerged(&config.classes),
        };
        set.rehearse()?;
        Ok(set)
    }

    pub fn files(&self) -> &[ModelFile] {
        &self.files
    }

    /// Calls `loader` for each model in turn. It passes the declared inputs through `FixInputs`,
    /// and returns what it loaded with the real signature, in which only the batch may be open.
    /// The specs are not to be used until they are [settled](Self::settle).
    pub fn load<E>(
        &self,
        mut loader: impl FnMut(&ModelFile, &FixInputs<'_>) -> Result<(E, Signature)>,
    ) -> Result<(Vec<ModelSpec>, Vec<E>)> {
        let (mut specs, mut loaded) = (Vec::new(), Vec::new());
        for (file, member) in self.files.iter().zip(&self.members) {
            let (spec, model) = loader(file, &|inputs| member.fix_inputs(file, inputs, &specs))
                .and_then(|(model, signature)| Ok((member.spec(file, signature, &specs)?, model)))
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
            self.members[at].sample.get_or_init(|| Sample::new(spec, [&first[at], &second[at]]));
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

/// Every file besides the sources that a run of `config` reads, and so must not overwrite: those
/// that it names, and the weights and labels that its models keep in files of their own.
pub fn files_read(config: &Config) -> Vec<PathBuf> {
    let open = |model: &ModelConfig| ModelFile::open("".into(), model.path.clone(), false).ok();
    let weights = config.models.iter().filter_map(open).flat_map(|file| file.weight_files);
    let labels = config.models.iter().filter_map(|model| labels::beside(&model.path));
    config.files_read().map(Path::to_owned).chain(weights).chain(labels).collect()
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
