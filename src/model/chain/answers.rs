//! What a chain's models on objects can say.

use super::answerer::NONE;
use super::{Chain, ObjectModel};
use crate::base::error::{Error, Result};
use crate::base::report::{Attribute, Attributes};
use crate::config::{Answers, ClassName, Who, fold};
use crate::model::decode::Yields;
use crate::model::spec::ModelSpec;

impl ObjectModel {
    /// Each entry that a classifier may write, with a label that it may have.
    fn entries(&self) -> Vec<(String, &str)> {
        let (spec, mut entries) = (self.spec(), Vec::new());
        for answerer in &self.answerers {
            let classes = answerer.head.iter().flat_map(|head| head.classes.clone());
            for class in classes.filter(|&class| spec.limits.keeps(class as u32)) {
                let label = &*spec.labels[class];
                entries.push((answerer.name.to_string(), label));
                entries.extend(answerer.name_of(label).map(|name| (name, label)));
            }
            entries.extend(answerer.is_multi_label().then(|| (answerer.name.to_string(), NONE)));
        }
        entries
    }
}

impl Chain {
    /// Writes a group's voted answers, with a ranking for each of its heads.
    pub fn write_answers<'a>(
        &self,
        group: usize,
        rankings: impl Iterator<Item = &'a [Attribute]>,
        to: &mut Attributes,
    ) {
        for (answerer, ranking) in self.on_objects[group - 1].answerers.iter().zip(rankings) {
            answerer.write(ranking.iter().cloned(), to);
        }
    }

    /// Refuses what the models can never tell of an object of `classes`.
    pub fn check_who(&self, who: &Who, classes: &[ClassName]) -> Result<()> {
        let fault = |key, fault| Error::usage(format!("`{key}` {fault}"));
        if who.is_everyone() && *who != Who::default() {
            return Err(Error::usage(
                "min_score and or_unknown are about `attributes`, `with` and `without`; the lowest \
                 score of a box is `conf`",
            ));
        } else if let Some(label) = who.with.iter().find(|label| who.without.contains(label)) {
            return Err(Error::usage(format!("`{label}` is in both `with` and `without`")));
        }
        for (name, answers) in &who.attributes {
            self.check_answers(name, answers, classes).map_err(|it| fault("attributes", it))?;
        }
        let with = who.with.iter().map(|label| ("with", label));
        for (key, label) in with.chain(who.without.iter().map(|label| ("without", label))) {
            self.check_held(label, classes, key == "without").map_err(|it| fault(key, it))?;
        }
        Ok(())
    }

    /// A result says that an object was searched, and not for what. So where the lack of `label`
    /// counts, whatever is searched must be searched for that.
    fn check_held(&self, label: &str, classes: &[ClassName], lack_counts: bool) -> Result<()> {
        let detectors = || self.on_objects.iter().filter(|it| it.spec().yields() == Yields::Boxes);
        let finds = |model: &&ObjectModel| {
            model.spec().labels.is_empty() || model.spec().kept_classes().any(|it| *it.1 == *label)
        };
        let is_sought = |of: &[_]| detectors().filter(finds).any(|it| self.reaches(it, of));
        let mut tracked = self.on_frames.specs().iter().flat_map(ModelSpec::kept_classes);
        let passed_over = tracked.find(|(class, name)| {
            let own = [ClassName::Number(*class)];
            (classes.is_empty() || classes.iter().any(|it| it.matches(*class, name)))
                && detectors().any(|it| self.reaches(it, &own))
                && !is_sought(&own)
        });
        let fault = if !detectors().any(|it| finds(&it)) {
            let known = detectors().flat_map(|it| it.spec().labels.iter().map(|it| &**it));
            let hint = ClassName::Label(label.into()).hint(known);
            format!(
                "no model with `on` finds such boxes; a classifier's answer is in `attributes`{hint}"
            )
        } else if !is_sought(classes) {
            "that model's `on_classes` leave out all of its `classes`".into()
        } else if let Some((_, class)) = passed_over.filter(|_| lack_counts) {
            format!("no model looks for one in any {class}; leave that out of its `classes`")
        } else {
            return Ok(());
        };
        Err(Error::usage(format!("names `{label}`, but {fault}")))
    }

    /// Refuses `answers` that no object of `classes` can ever have as its attribute `name`.
    fn check_answers(&self, name: &str, answers: &Answers, classes: &[ClassName]) -> Result<()> {
        let hint =
            |typed: &str, known: &[&str]| ClassName::Label(typed.into()).hint(known.to_vec());
        let on_objects = || self.on_objects.iter().filter(|model| model.plan.parent.is_some());
        let owners = on_objects().filter(|model| Attribute::is_part_of(name, &model.spec().name));
        let Some(model) = owners.max_by_key(|model| model.spec().name.len()) else {
            let hint = hint(name, &Vec::from_iter(on_objects().map(|model| &*model.spec().name)));
            return Err(Error::usage(format!(
                "names `{name}`, but no model of that name runs on objects{hint}"
            )));
        };
        let (spec, entries) = (model.spec(), model.entries());
        let named = entries.iter().filter(|(entry, _)| Attribute::is_part_of(entry, name));
        let labels = distinct(named.map(|&(_, label)| label));
        let refusal = |answer: &String| match spec.decoder.heads() {
            [] => cannot_read(spec, answer),
            _ if labels.iter().any(|label| fold(label) == fold(answer)) => None,
            _ => Some(format!("its answers are {}{}", listed(&labels), hint(answer, &labels))),
        };
        let refused = answers.written.iter().find_map(|answer| Some((answer, refusal(answer)?)));
        let fault = match (spec.yields(), refused) {
            (Yields::Boxes, _) => "that model finds boxes, and gives no attribute".into(),
            (Yields::Embedding, _) => "that model gives vectors, and no attribute".into(),
            _ if labels.is_empty() && name != &*spec.name => {
                let names = entries.iter().map(|(entry, _)| entry.as_str());
                let names = distinct(std::iter::once(&*spec.name).chain(names));
                format!("that model gives only {}{}", listed(&names), hint(name, &names))
            }
            (_, Some((answer, why))) => format!("it is never `{answer}`: {why}"),
            _ if *answers == Answers::default() => "lists no answer for it".into(),
            _ if !self.reaches(model, classes) => {
                "that model's `on_classes` leave out all of its `classes`".into()
            }
            _ => return Ok(()),
        };
        Err(Error::usage(format!("names `{name}`, but {fault}")))
    }

    /// Whether `model` looks at tracked objects of one of `classes`, or at what is found in them.
    fn reaches(&self, model: &ObjectModel, classes: &[ClassName]) -> bool {
        let is_parent = |spec: &ModelSpec| Some(&spec.name) == model.plan.parent.as_ref();
        if let Some(parent) = self.on_objects.iter().find(|other| is_parent(other.spec())) {
            return self.reaches(parent, classes);
        }
        let parent = self.on_frames.specs().iter().find(|spec| is_parent(spec));
        let wanted = parent.and_then(|parent| ClassName::numbers(classes, &parent.labels));
        let both = wanted.zip(model.classes.as_ref());
        both.is_none_or(|(wanted, seen)| wanted.iter().any(|class| seen.contains(class)))
    }
}

/// Why a reader gives nothing that matches `text`, if so.
fn cannot_read(spec: &ModelSpec, text: &str) -> Option<String> {
    let in_alphabet = |symbol: char| {
        let twins = match symbol {
            '0' => "Oo".into(),
            '1' => "Ii".into(),
            _ => symbol.to_lowercase().to_string(),
        };
        let is_read = |it: &char| spec.decoder.cannot_read(&it.to_string()).is_none();
        std::iter::once(symbol).chain(twins.chars()).find(is_read).unwrap_or(symbol)
    };
    spec.decoder.cannot_read(text)?;
    spec.decoder.cannot_read(&String::from_iter(fold(text).chars().map(in_alphabet)))
}

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    words.filter(|word| seen.insert(*word)).collect()
}

fn listed(words: &[&str]) -> String {
    let more = if words.len() > 12 { ", ..." } else { "" };
    format!("{}{more}", words[..words.len().min(12)].join(", "))
}
