//! All of a run's models: what each must see of a frame, and what its answers add to the result.
//!
//! A frame goes through them in rounds. The first looks at the frame and its tiles, and each
//! later one at the boxes that the round before it found.

mod answerer;
mod answers;
mod blur;
mod groups;
mod prompted;
mod seams;
mod tiles;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use groups::Groups;

use self::answerer::Answerer;
use super::decode::Yields;
use super::interpreter::{Interpreter, NON_FINITE_LIMIT};
use super::reduce::ModelOutputs;
use super::set::ModelSet;
use super::spec::ModelSpec;
use crate::base::error::{Error, Result, Scope};
use crate::base::geometry::{Region, Size};
use crate::base::report::{Attribute, ClassScore, Detection, FrameReport};
use crate::config::{ClassName, SourceSettings};
use crate::frame::layout::Layout;

/// A region that a group of models must look at.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Question {
    /// The group's position, which is 0 for the models that see the frame.
    pub group: usize,
    pub region: Region,
    /// For the other groups, the position in `detections` of the object there.
    pub object: usize,
}

/// One serves all of a run's threads.
pub struct Chain {
    on_frames: Interpreter,
    /// The groups from 1 on.
    on_objects: Vec<ObjectModel>,
}

/// One model on objects, and which it sees.
#[derive(Clone)]
pub struct ObjectPlan {
    pub models: Arc<ModelSet>,
    /// `reid`'s has none, as the tracker chooses its objects.
    pub parent: Option<Arc<str>>,
    /// The parent's; all if empty.
    pub classes: Vec<ClassName>,
    pub margin: f32,
    pub min_size: f32,
    /// Its own.
    pub conf: Option<f32>,
    pub writes_vectors: bool,
}

struct ObjectModel {
    plan: ObjectPlan,
    interpreter: Interpreter,
    /// The round in which it runs, from 1.
    depth: usize,
    /// The numbers of the plan's; all if not set.
    classes: Option<Vec<u32>>,
    answerers: Vec<Answerer>,
    non_finite: AtomicU64,
}

impl ObjectModel {
    fn spec(&self) -> &ModelSpec {
        &self.interpreter.specs()[0]
    }

    fn is_meant_for(&self, found: &Detection) -> bool {
        self.plan.parent.is_some()
            && found.model == self.plan.parent
            && self.classes.as_ref().is_none_or(|classes| classes.contains(&found.class))
    }

    fn runs_on(&self, found: &Detection) -> bool {
        self.is_meant_for(found) && found.shorter_side() >= self.plan.min_size
    }

    fn question(&self, group: usize, report: &FrameReport, object: usize) -> Question {
        let [x1, y1, x2, y2] = report.detections[object].bbox;
        let [across, down] = [x2 - x1, y2 - y1].map(|side| side * self.plan.margin);
        let grown = [x1 - across, y1 - down, x2 + across, y2 + down].map(f64::from);
        let region = Region::of_box(Size::new(report.width, report.height), grown);
        Question { group, region, object }
    }
}

impl Chain {
    pub fn new(on_frames: Interpreter) -> Self {
        Self { on_frames, on_objects: Vec::new() }
    }

    /// Each group's models.
    pub fn groups(&self) -> impl Iterator<Item = &Interpreter> {
        std::iter::once(&self.on_frames).chain(self.on_objects.iter().map(|it| &it.interpreter))
    }

    /// The models that see the frame.
    pub fn on_frames(&self) -> &Interpreter {
        &self.on_frames
    }

    /// How many rounds follow the first.
    pub fn depth(&self) -> usize {
        self.on_objects.iter().map(|model| model.depth).max().unwrap_or(0)
    }

    /// Whether a group on objects says something about an object, and finds no others in it.
    pub fn describes(&self, group: usize) -> bool {
        self.on_objects[group - 1].spec().yields() != Yields::Boxes
    }

    /// The name of a group's first model.
    pub fn name(&self, group: usize) -> &Arc<str> {
        match group.checked_sub(1) {
            Some(index) => &self.on_objects[index].spec().name,
            None => &self.on_frames.specs()[0].name,
        }
    }

    /// The first round: the frame's `roi`, and then any tiles of that.
    pub fn ask_frame(frame: Size, settings: &SourceSettings) -> Result<Vec<Question>> {
        let whole = Region::of_fractions(frame, settings.roi);
        let tiles = settings.tile.map(|side| tiles::cover(whole, side, settings.tile_overlap));
        let regions = std::iter::once(whole).chain(tiles.transpose()?.into_iter().flatten());
        Ok(regions.map(|region| Question { group: 0, region, object: 0 }).collect())
    }

    /// Round `depth`, once the rounds before it are in `report`.
    pub fn ask_objects(&self, depth: usize, report: &FrameReport) -> Vec<Question> {
        let models = (1..).zip(&self.on_objects).filter(|(_, model)| model.depth == depth);
        let mut questions = Vec::new();
        for (group, model) in models {
            let objects = (0..).zip(&report.detections).filter(|(_, found)| model.runs_on(found));
            questions.extend(objects.map(|(object, _)| model.question(group, report, object)));
        }
        questions
    }

    /// The models on objects whose vectors go nowhere.
    pub fn unwritten_vectors(&self) -> impl Iterator<Item = &Arc<str>> {
        let is_unwritten =
            |model: &&ObjectModel| model.plan.parent.is_some() && !model.plan.writes_vectors;
        let specs = self.on_objects.iter().filter(is_unwritten).map(ObjectModel::spec);
        specs.filter(|spec| spec.yields() == Yields::Embedding).map(|spec| &spec.name)
    }

    /// The question of an object's appearance, if there is a `reid` model.
    pub fn ask_appearance(&self, report: &FrameReport, object: usize) -> Option<Question> {
        let model = self.on_objects.last().filter(|model| model.plan.parent.is_none())?;
        Some(model.question(self.on_objects.len(), report, object))
    }

    /// Whether `group` is `reid`'s.
    pub fn is_reid(&self, group: usize) -> bool {
        self.on_objects[group - 1].plan.parent.is_none()
    }

    /// Puts the first round's answers into `report`.
    pub fn read_frame(
        &self,
        layout: &Layout,
        questions: &[Question],
        answers: &[Vec<ModelOutputs>],
        report: &mut FrameReport,
    ) -> Result<()> {
        self.on_frames.fill(layout, questions[0].region, &answers[0], report)?;
        report.searched = Some(Vec::new());
        if questions.len() == 1 {
            return Ok(());
        }
        let mut tiles = Vec::with_capacity(questions.len() - 1);
        for (&Question { region, .. }, outputs) in questions.iter().zip(answers).skip(1) {
            let mut found = FrameReport::default();
            self.on_frames.fill(layout, region, outputs, &mut found)?;
            report.to_hide.append(&mut found.to_hide);
            report.to_search.append(&mut found.to_search);
            tiles.push((region, found));
        }
        seams::join(report, questions[0].region, tiles, self.on_frames.specs());
        Ok(())
    }

    /// Puts a later round's answers into `report`: boxes after those that it has, and attributes
    /// and vectors on their objects. Returns what else each question's model said of its crop.
    pub fn read_objects(
        &self,
        layout: &Layout,
        questions: &[Question],
        answers: &[Vec<ModelOutputs>],
        report: &mut FrameReport,
    ) -> Result<Vec<Description>> {
        let (mut descriptions, mut children) = (Vec::with_capacity(questions.len()), Vec::new());
        for (&Question { group, region, object }, outputs) in questions.iter().zip(answers) {
            let (model, mut found) = (&self.on_objects[group - 1], FrameReport::default());
            if let Err(error) = model.interpreter.fill(layout, region, outputs, &mut found) {
                // NaN costs its crop. It costs the run only if the model gives nothing else.
                match model.non_finite.fetch_add(1, Relaxed) {
                    _ if error.scope() != Scope::Frame => return Err(error),
                    0 => log::warn!("{error}. Such objects get no answer"),
                    NON_FINITE_LIMIT if !model.interpreter.has_decoded() => {
                        return Err(Error::failure(error));
                    }
                    _ => {}
                }
                found = FrameReport::default();
                found.to_hide.extend(self.finds_hidden(model).then(|| region.corners()));
            } else if !self.describes(group) {
                report.searched.get_or_insert_default().push(object);
            }
            report.to_hide.append(&mut found.to_hide);
            report.to_search.append(&mut found.to_search);
            let FrameReport { detections, mut top, mut embedding, .. } = found;
            let child = |found| (group, Detection { parent: Some(object), ..found });
            children.extend(detections.into_iter().map(child));
            let detection = &mut report.detections[object];
            let tops = Vec::from_iter(model.answerers.iter().map(|it| it.take(&mut top)));
            for (answerer, top) in model.answerers.iter().zip(&tops) {
                let answer =
                    |it: &ClassScore| Attribute { label: it.label.clone(), score: it.score };
                answerer.write(top.iter().map(answer), &mut detection.attributes);
            }
            if model.plan.writes_vectors && !embedding.is_empty() {
                detection.embedding = std::mem::take(&mut embedding);
            }
            descriptions.push(Description { tops, appearance: embedding });
        }
        children.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.score.total_cmp(&a.1.score)));
        report.detections.extend(children.into_iter().map(|(_, child)| child));
        Ok(descriptions)
    }

    /// What a group's models see, for people, unless that is just the frame.
    pub fn describe(&self, group: usize, settings: &SourceSettings) -> Option<String> {
        let Some(model) = group.checked_sub(1).map(|index| &self.on_objects[index]) else {
            let (side, percent) = (settings.tile?, settings.tile_overlap * 100.0);
            return Some(format!(
                "the frame, and tiles of {side} pixels that overlap by {percent:.0}% or more"
            ));
        };
        let Some(parent) = &model.plan.parent else {
            return Some("the tracked objects whose identity is in doubt".into());
        };
        let labels =
            &self.groups().flat_map(Interpreter::specs).find(|spec| spec.name == *parent)?.labels;
        let label =
            |&class: &u32| labels.get(class as usize).map_or(class.to_string(), Arc::to_string);
        let classes =
            model.classes.as_ref().map(|classes| Vec::from_iter(classes.iter().map(label)));
        let classes = classes.map_or("box".into(), |labels| labels.join(", "));
        let ObjectPlan { margin, min_size, .. } = model.plan;
        Some(format!("each {classes} of {parent}, with margin {margin} and min_size {min_size}"))
    }
}

/// What a model said of one crop.
pub struct Description {
    /// Each head's best classes, or its text.
    pub tops: Vec<Vec<ClassScore>>,
    /// `reid`'s vector.
    pub appearance: Vec<f32>,
}
