//! From the config to each model's plan. The rest of this folder sees only those.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};

use super::chain::{Groups, ObjectPlan};
use super::decode::Limits;
use super::families;
use super::file::ModelFile;
use super::inputs::WantedSize;
use super::labels::{self, Labels};
use super::prompts::Prompts;
use super::set::{ModelPlan, ModelSet};
use super::wiring::{self, WiredModel};
use super::zoo::{self, Siglip};
use crate::base::error::{Context, Error, Result};
use crate::config::{Config, ModelConfig, PreprocessConfig};

impl Groups {
    /// Finds or downloads the files, and refuses whatever can be refused without loading them.
    /// `weak_floor` is as for [`ModelSet::open`].
    pub fn open(config: &Config, weak_floor: Option<f32>) -> Result<Self> {
        let (models, on_objects) = divide(&chosen(&config.models))?;
        let on_frames = ModelSet::open(&Config { models, ..config.clone() }, weak_floor)?.into();
        let reid = config.reid.iter().map(|path| ModelConfig {
            name: Some("reid".into()),
            family: Some("embedding".into()),
            ..ModelConfig::new(path)
        });
        let on_objects = on_objects.into_iter().chain(reid).map(|model| {
            // These keys at the top of a config describe the models that see the frame.
            let (family, labels, imgsz, preprocess, classes) = Default::default();
            let models = vec![model.clone()];
            let own =
                Config { models, family, labels, imgsz, preprocess, classes, ..config.clone() };
            let mut models = ModelSet::open(&own, None)?;
            models.sees_objects = true;
            Ok(ObjectPlan {
                models: models.into(),
                parent: model.on.as_deref().map(Arc::from),
                classes: config.unmerged(&model.on_classes),
                margin: model.margin.unwrap_or(0.0),
                min_size: model.min_size.unwrap_or(0.0),
                conf: model.conf,
                writes_vectors: config.embeddings && model.on.is_some(),
            })
        });
        let is_tiled = config.tile.is_some() || config.sources.iter().any(|it| it.tile.is_some());
        Ok(Self { on_frames, on_objects: on_objects.collect::<Result<_>>()?, is_tiled })
    }
}

impl ModelSet {
    /// With `weak_floor`, detections from that score up to `conf` go to the report's `weak`.
    pub fn open(config: &Config, weak_floor: Option<f32>) -> Result<Self> {
        let nodes = wiring::order(&config.models)?;
        let feeds_another = |place| {
            nodes.iter().flat_map(|node| node.wires.values()).any(|wire| wire.model == place)
        };
        let plans = (nodes.iter().enumerate())
            .map(|(place, node)| plan(config, node, feeds_another(place), weak_floor));
        let plans: Vec<_> = plans.collect::<Result<_>>()?;
        let conf = plans.iter().map(|plan| plan.limits.conf).fold(config.conf, f32::max);
        Self::find(plans, config.unmerged(&config.classes), conf)
    }

    /// One model that gives objects vectors.
    pub fn embedder(path: &Path) -> Result<Self> {
        let (models, family) = (vec![ModelConfig::new(path)], Some("embedding".into()));
        let mut set = Self::open(&Config { models, family, ..Config::default() }, None)?;
        set.sees_objects = true;
        Ok(set)
    }

    /// One model, with no other settings than these.
    #[cfg(test)]
    pub fn of_file(path: &Path, family: Option<&str>, labels: Option<&Path>) -> Result<Self> {
        let (family, labels) = (family.map(Into::into), labels.map(Into::into));
        let models = vec![ModelConfig::new(path)];
        Self::open(&Config { models, family, labels, ..Config::default() }, None)
    }

    /// The same for an ONNX model in memory, with the file that it was put in.
    #[cfg(test)]
    pub fn of_bytes(model: &[u8], family: Option<&str>) -> (Self, tempfile::NamedTempFile) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, model).unwrap();
        (Self::of_file(file.path(), family, None).unwrap(), file)
    }
}

fn plan(
    config: &Config,
    node: &WiredModel,
    feeds_another: bool,
    weak_floor: Option<f32>,
) -> Result<ModelPlan> {
    let own = node.config;
    let (asked, suited) = (own.conf.or(config.asked_conf()), zoo::thresholds(&own.path));
    let conf = asked.or(suited.as_ref().map(|it| it.conf)).unwrap_or(config.conf);
    let weak_floor = weak_floor.map(|usual| suited.as_ref().map_or(usual, |it| it.weak));
    if !(0.0..=1.0).contains(&conf) {
        return Err(Error::usage(format!("model `{}`: conf must be from 0 to 1", node.name)));
    }
    let binding = own.imgsz.is_some() || config.models.len() == 1;
    let (is_siglip, half) = (Siglip::is_meant_by(&own.path), Some(vec![0.5; 3]));
    if !(is_siglip || own.prompts.is_empty()) {
        let fault = "`prompts` need the path \"siglip2\", or a folder with that model";
        return Err(Error::usage(format!("model `{}`: {fault}", node.name)));
    }
    let centred =
        is_siglip.then(|| PreprocessConfig { mean: half.clone(), std: half, ..Default::default() });
    let family =
        is_siglip.then_some("embedding").or(own.family.as_deref()).or(config.family.as_deref());
    Ok(ModelPlan {
        name: node.name.as_str().into(),
        path: own.path.clone(),
        family: family.map(families::named).transpose()?,
        silent: feeds_another && own.family.is_none(),
        labels: Labels::find(own.labels.as_deref().or(config.labels.as_deref()), &own.path)?,
        imgsz: own.imgsz.or(config.imgsz).map(|size| WantedSize { size, binding }),
        preprocess: own.preprocess.clone().or(centred).or(config.preprocess.clone()),
        wires: node.wires.clone(),
        limits: Limits {
            conf,
            floor: weak_floor.map_or(conf, |floor| floor.min(conf)),
            one_box_each: weak_floor.is_some() || suited.is_some() && asked.is_none(),
            iou: config.iou,
            max_det: config.max_det,
            crowd_warning: (config.max_det == Config::default().max_det)
                .then(|| Once::new().into()),
            blurs: !config.blur.is_empty(),
            ..Limits::default()
        },
        blur: config.unmerged(&config.blur),
        classes: config.unmerged(own.classes.as_ref().unwrap_or(&config.classes)),
        owns_classes: own.classes.is_some(),
        is_on_objects: own.on.is_some(),
        prompts: (!own.prompts.is_empty()).then(|| Prompts::new(node.name.as_str().into())),
        sample: OnceLock::new(),
    })
}

/// `models`, with the one that `auto` stands for under its own name.
fn chosen(models: &[ModelConfig]) -> Vec<ModelConfig> {
    let mut models = models.to_vec();
    for at in 0..models.len() {
        let typed = Some(models[at].name());
        models[at].path = zoo::chosen(&models[at].path).to_owned();
        let name = Some(models[at].name());
        models.iter_mut().filter(|it| it.on == typed).for_each(|it| it.on.clone_from(&name));
    }
    models
}

/// The models that see the frame, and the others with parents first. Each has its name.
fn divide(models: &[ModelConfig]) -> Result<(Vec<ModelConfig>, Vec<ModelConfig>)> {
    let names = wiring::names(models)?;
    for (model, name) in models.iter().zip(&names) {
        check_keys(model, &names).with_context(|| format!("model `{name}`"))?;
    }
    // Those on objects keep their own order, wherever those on frames are listed.
    let is_parent = |at: usize, of: usize| models[of].on.as_ref() == Some(&names[at]);
    let parents =
        |of| (0..models.len()).filter(|&at| is_parent(at, of) && models[at].on.is_some()).collect();
    let order = wiring::in_order(&names, "`on` keys", parents)?.into_iter();
    let named = order.map(|at| ModelConfig { name: Some(names[at].clone()), ..models[at].clone() });
    Ok(named.partition(|model| model.on.is_none()))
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

/// Every file besides the sources that a run of `config` reads, and so must not overwrite: those
/// that it names, and the weights and labels that its models keep in files of their own.
pub fn files_read(config: &Config) -> Vec<PathBuf> {
    let open = |model: &ModelConfig| ModelFile::open("".into(), model.path.clone(), false).ok();
    let weights = config.models.iter().filter_map(open).flat_map(|file| file.weight_files);
    let labels = config.models.iter().filter_map(|model| labels::beside(&model.path));
    config.files_read().map(Path::to_owned).chain(weights).chain(labels).collect()
}
