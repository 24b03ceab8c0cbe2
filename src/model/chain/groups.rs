//! A run's models by back end: one for those that see the frame, and one for each that sees objects.

use std::sync::Arc;

use super::{Answerer, Chain, ObjectModel, ObjectPlan};
use crate::base::error::{Context, Error, Result};
use crate::config::ClassName;
use crate::model::decode::Yields;
use crate::model::file::{Format, ModelFile};
use crate::model::interpreter::Interpreter;
use crate::model::set::ModelSet;
use crate::model::spec::{ModelSpec, check_classes};

/// Each group's models see the same crops, and so share a back end.
pub struct Groups {
    pub on_frames: Arc<ModelSet>,
    /// Parents first, and `reid`'s last.
    pub on_objects: Vec<ObjectPlan>,
    pub is_tiled: bool,
}

impl Groups {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<ModelSet>> {
        std::iter::once(&self.on_frames).chain(self.on_objects.iter().map(|it| &it.models))
    }

    pub fn files(&self) -> impl Iterator<Item = &ModelFile> {
        self.iter().flat_map(|models| models.files())
    }

    /// The first of the files that only TensorRT runs.
    pub fn engine_file(&self) -> Option<&ModelFile> {
        self.files().find(|file| file.format == Format::Engine)
    }

    /// Calls `loader` for each group in turn, and returns what it loaded.
    pub fn load<E>(
        &self,
        mut loader: impl FnMut(&Arc<ModelSet>) -> Result<(E, Vec<ModelSpec>)>,
    ) -> Result<(Chain, Vec<E>)> {
        let (first, specs) = loader(&self.on_frames)?;
        if self.is_tiled && specs.iter().all(|spec| spec.yields() != Yields::Boxes) {
            return Err(Error::usage("tile needs a model that finds boxes"));
        }
        let is_chain = self.on_objects.iter().any(|plan| plan.parent.is_some());
        let (mut chain, mut loaded) = (Chain::new(Interpreter::new(&specs, is_chain)), vec![first]);
        for plan in &self.on_objects {
            let name = &plan.models.files()[0].name;
            let in_model = |error| Error::usage(format!("model `{name}`: {error}"));
            let parent = plan.parent.as_deref().map(|it| find_parent(&chain, it, &plan.classes));
            let (depth, classes) = parent.transpose().map_err(in_model)?.unwrap_or((1, None));
            let (model, specs) = loader(&plan.models)?;
            if specs[0].yields() == Yields::Tensors {
                return Err(in_model(Error::usage(
                    "a model on objects must find boxes, classify, read or embed; see `framepipe inspect`",
                )));
            }
            chain.on_objects.push(ObjectModel {
                interpreter: Interpreter::new(&specs, true),
                plan: plan.clone(),
                depth,
                classes,
                answerers: Answerer::all(&specs[0], plan.conf),
                non_finite: Default::default(),
            });
            loaded.push(model);
        }
        Ok((chain, loaded))
    }
}

/// For a model on the classes `names` of `parent`: its depth, and their numbers.
fn find_parent(
    chain: &Chain,
    parent: &str,
    names: &[ClassName],
) -> Result<(usize, Option<Vec<u32>>)> {
    let on_frames = chain.on_frames.specs().iter().map(|spec| (spec, 0));
    let mut all = on_frames.chain(chain.on_objects.iter().map(|model| (model.spec(), model.depth)));
    let found = all.find(|(spec, _)| &*spec.name == parent && spec.yields() == Yields::Boxes);
    let (spec, depth) = found.ok_or_else(|| {
        Error::usage(format!("it is on `{parent}`, which finds no boxes; put it on a detector"))
    })?;
    check_classes(names, std::slice::from_ref(spec))
        .with_context(|| format!("on_classes of `{parent}`"))?;
    let classes = ClassName::numbers(names, &spec.labels);
    if let Some(class) = classes.iter().flatten().find(|&&class| !spec.limits.keeps(class)) {
        let label = spec.labels.get(*class as usize).map_or(class.to_string(), Arc::to_string);
        return Err(Error::usage(format!("it is on `{label}`, which `classes` leaves out")));
    }
    Ok((depth + 1, classes))
}
