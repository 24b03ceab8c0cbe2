//! Divides a config's models among back ends: one for those that see the frame, and one for each
//! that sees objects.

use std::sync::Arc;

use super::{Answerer, Chain, ObjectModel};
use crate::base::error::{Context, Error, Result};
use crate::config::{ClassName, Config, ModelConfig, Precision};
use crate::model::decode::Yields;
use crate::model::file::{Format, ModelFile};
use crate::model::interpreter::Interpreter;
use crate::model::set::{ModelSet, check_classes};
use crate::model::spec::ModelSpec;
use crate::model::wiring;

/// An input with no more pixels than this is a small crop, of which a batch holds more.
const SMALL_INPUT: i64 = 256 * 256;

/// Models that see the same crops, and so share a back end.
pub struct Group {
    /// The run's config, with these models alone.
    pub config: Config,
    pub models: Arc<ModelSet>,
}

/// A run's groups: the frame's, then those on objects with parents first, then `reid`'s.
pub struct Groups {
    pub groups: Vec<Group>,
}

impl Groups {
    /// Finds or downloads the files, and refuses whatever can be refused without loading them.
    /// `weak_floor` is as for [`ModelSet::open`].
    pub fn open(config: &Config, weak_floor: Option<f32>) -> Result<Self> {
        let (on_frames, on_objects) = divide(&config.models)?;
        let first = Config { models: on_frames, ..config.clone() };
        let models = Arc::new(ModelSet::open(&first, weak_floor)?);
        let mut groups = vec![Group { config: first, models }];
        let reid = config.reid.iter().map(|path| ModelConfig {
            name: Some("reid".into()),
            family: Some("embedding".into()),
            ..ModelConfig::new(path)
        });
        for model in on_objects.into_iter().chain(reid) {
            // These keys at the top of a config describe the models that see the frame.
            let (family, labels, imgsz, preprocess, classes, calibrate) = Default::default();
            let precision = config.precision.filter(|&precision| precision != Precision::Int8);
            let models = vec![model];
            let mut config = Config {
                models,
                family,
                labels,
                imgsz,
                preprocess,
                classes,
                calibrate,
                precision,
                ..config.clone()
            };
            let models = Arc::new(ModelSet::open(&config, None)?);
            config.sees_small_crops = is_small(&models);
            groups.push(Group { config, models });
        }
        Ok(Self { groups })
    }

    pub fn files(&self) -> impl Iterator<Item = &ModelFile> {
        self.groups.iter().flat_map(|group| group.models.files())
    }

    /// The first of the files that only TensorRT runs.
    pub fn engine_file(&self) -> Option<&ModelFile> {
        self.files().find(|file| file.format == Format::Engine)
    }

    /// Calls `loader` for each group in turn, and returns what it loaded.
    pub fn load<E>(
        &self,
        mut loader: impl FnMut(&Group) -> Result<(E, Vec<ModelSpec>)>,
    ) -> Result<(Chain, Vec<E>)> {
        let is_on_objects = |group: &Group| group.config.models[0].on.is_some();
        let is_chain = self.groups.iter().any(is_on_objects);
        let (first, specs) = loader(&self.groups[0])?;
        check_tiling(&self.groups[0].config, &specs)?;
        let mut chain = Chain::new(Interpreter::new(&specs, is_chain));
        let mut loaded = vec![first];
        for group @ Group { config, .. } in &self.groups[1..] {
            let own = &config.models[0];
            let name = own.name.as_deref().unwrap_or_default();
            let in_model = |error| Error::usage(format!("model `{name}`: {error}"));
            let parent = own.on.as_deref().map(|parent| find_parent(&chain, parent, config));
            let (depth, classes) = parent.transpose().map_err(in_model)?.unwrap_or((1, None));
            let (model, specs) = loader(group)?;
            if specs[0].yields() == Yields::Tensors {
                return Err(in_model(Error::usage(
                    "a model on objects must find boxes, classify, read or embed; see `framepipe inspect`",
                )));
            }
            chain.on_objects.push(ObjectModel {
                interpreter: Interpreter::new(&specs, true),
                parent: own.on.as_deref().map(Arc::from),
                depth,
                classes,
                margin: own.margin.unwrap_or(0.0),
                min_size: own.min_size.unwrap_or(0.0),
                answerers: Answerer::all(&specs[0], own.conf),
                writes_vectors: config.embeddings && own.on.is_some(),
                non_finite: Default::default(),
            });
            loaded.push(model);
        }
        Ok((chain, loaded))
    }
}

/// The models that see the frame, and the others with parents first. Each has its name.
fn divide(models: &[ModelConfig]) -> Result<(Vec<ModelConfig>, Vec<ModelConfig>)> {
    let names = wiring::names(models)?;
    let (mut ordered, mut waiting) = (Vec::new(), Vec::new());
    for (model, name) in models.iter().zip(&names) {
        check_keys(model, &names).with_context(|| format!("model `{name}`"))?;
        let list = if model.on.is_some() { &mut waiting } else { &mut ordered };
        list.push(ModelConfig { name: Some(name.clone()), ..model.clone() });
    }
    let on_frames = ordered.len();
    while !waiting.is_empty() {
        let is_ready = |model: &ModelConfig| ordered.iter().any(|parent| parent.name == model.on);
        let Some(next) = waiting.iter().position(is_ready) else {
            let stuck = Vec::from_iter(waiting.into_iter().filter_map(|model| model.name));
            return Err(Error::usage(format!(
                "the models' `on` keys form a cycle, so these can never run: {}",
                stuck.join(", ")
            )));
        };
        ordered.push(waiting.remove(next));
    }
    let on_objects = ordered.split_off(on_frames);
    Ok((ordered, on_objects))
}

fn check_keys(model: &ModelConfig, names: &[String]) -> Result<()> {
    let ModelConfig { on, on_classes, margin, min_size, inputs, .. } = model;
    let fault = match on {
        None if !on_classes.is_empty() || margin.is_some() || min_size.is_some() => {
            "on_classes, margin and min_size need `on`; for the frame's boxes, min_size is a top-level key"
        }
        None => return Ok(()),
        Some(parent) if !names.contains(parent) => {
            &format!("it is on `{parent}`, but the models are: {}", names.join(", "))
        }
        _ if !inputs.is_empty() => "a model on objects cannot have `inputs`",
        _ if margin.is_some_and(|margin| !(0.0..=2.0).contains(&margin)) => {
            "margin is a share of the box, from 0 to 2"
        }
        _ if min_size.is_some_and(|side| !(0.0..1e6).contains(&side)) => {
            "min_size must be a number of pixels from 0 up"
        }
        _ => return Ok(()),
    };
    Err(Error::usage(fault))
}

/// For the one model of `config`, which is on `parent`: its depth, and the classes that it runs on.
fn find_parent(chain: &Chain, parent: &str, config: &Config) -> Result<(usize, Option<Vec<u32>>)> {
    let on_frames = chain.on_frames.specs().iter().map(|spec| (spec, 0));
    let mut all = on_frames.chain(chain.on_objects.iter().map(|model| (model.spec(), model.depth)));
    let found = all.find(|(spec, _)| &*spec.name == parent && spec.yields() == Yields::Boxes);
    let (spec, depth) = found.ok_or_else(|| {
        Error::usage(format!("it is on `{parent}`, which finds no boxes; put it on a detector"))
    })?;
    let names = config.unmerged(&config.models[0].on_classes);
    check_classes(&names, std::slice::from_ref(spec))
        .with_context(|| format!("on_classes of `{parent}`"))?;
    let classes = ClassName::numbers(&names, &spec.labels);
    if let Some(class) = classes.iter().flatten().find(|&&class| !spec.limits.keeps(class)) {
        let label = spec.labels.get(*class as usize).map_or(class.to_string(), Arc::to_string);
        return Err(Error::usage(format!("it is on `{label}`, which `classes` leaves out")));
    }
    Ok((depth + 1, classes))
}

fn check_tiling(config: &Config, specs: &[ModelSpec]) -> Result<()> {
    let is_tiled = config.tile.is_some() || config.sources.iter().any(|it| it.tile.is_some());
    if is_tiled && specs.iter().all(|spec| spec.yields() != Yields::Boxes) {
        return Err(Error::usage("tile needs a model that finds boxes"));
    }
    Ok(())
}

/// An engine file does not say, and has its own largest batch.
fn is_small(models: &ModelSet) -> bool {
    let inputs = models.files().iter().flat_map(|file| &file.declared).flat_map(|it| &it.inputs);
    inputs.into_iter().all(|input| {
        // An open side is that of a line of text, or of a whole picture.
        let sides = input.shape.iter().skip(1).map(|&side| if side < 1 { 640 } else { side });
        sides.fold(1, i64::saturating_mul) <= 3 * SMALL_INPUT
    })
}
