//! What the attributes of a chain's models can say.

use super::answerer::NONE;
use super::{Chain, ObjectModel};
use crate::base::error::{Error, Result};
use crate::base::report::{Attribute, Attributes};
use crate::config::ClassName;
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

    /// Refuses `answers` that no object of `classes` can ever have as its attribute `name`.
    pub fn check_answers(
        &self,
        name: &str,
        answers: &[String],
        classes: &[ClassName],
    ) -> Result<()> {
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
            [] => spec.decoder.cannot_read(answer),
            _ if labels.contains(&answer.as_str()) => None,
            _ => Some(format!("its answers are {}{}", listed(&labels), hint(answer, &labels))),
        };
        let refused = answers.iter().find_map(|answer| Some((answer, refusal(answer)?)));
        let fault = match (spec.yields(), refused) {
            (Yields::Boxes, _) => "that model finds boxes, and gives no attribute".into(),
            (Yields::Embedding, _) => "that model gives vectors, and no attribute".into(),
            _ if labels.is_empty() && name != &*spec.name => {
                let names = entries.iter().map(|(entry, _)| entry.as_str());
                let names = distinct(std::iter::once(&*spec.name).chain(names));
                format!("that model gives only {}{}", listed(&names), hint(name, &names))
            }
            (_, Some((answer, why))) => format!("it is never `{answer}`: {why}"),
            _ if answers.is_empty() => "lists no answer for it".into(),
            _ if !self.reaches(model, classes) => {
                "that model's `on_classes` leave out all of the alert's `classes`".into()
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

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    words.filter(|word| seen.insert(*word)).collect()
}

fn listed(words: &[&str]) -> String {
    let more = if words.len() > 12 { ", ..." } else { "" };
    format!("{}{more}", words[..words.len().min(12)].join(", "))
}
