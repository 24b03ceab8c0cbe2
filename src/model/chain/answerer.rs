//! The attributes that a classifier or reader gives an object.
//!
//! A model's answer goes under its name, and that of one of several heads under `MODEL.HEAD`. Where
//! several labels may hold, that entry has the best, and each also has one of its own, `MODEL.LABEL`.

use std::sync::Arc;

use crate::base::report::{Attribute, Attributes, ClassScore};
use crate::model::decode::{Head, Yields, written_score};
use crate::model::spec::ModelSpec;

/// The answer when none of several labels holds.
pub const NONE: &str = "none";

/// One of a model's heads, or a reader's text.
pub(super) struct Answerer {
    pub name: Arc<str>,
    pub head: Option<Head>,
    /// A lower score is no answer.
    conf: f32,
}

impl Answerer {
    pub fn all(spec: &ModelSpec, conf: Option<f32>) -> Vec<Self> {
        let of = |head: Option<&Head>| Self {
            name: (head.and_then(|head| head.name.as_ref()))
                .map_or(spec.name.clone(), |head| format!("{}.{head}", spec.name).into()),
            head: head.cloned(),
            conf: conf.or(head.filter(|it| it.is_multi_label).map(|_| Head::HOLDS)).unwrap_or(0.0),
        };
        match spec.decoder.heads() {
            _ if spec.yields() != Yields::Attribute => Vec::new(),
            [] => vec![of(None)],
            heads => heads.iter().map(Some).map(of).collect(),
        }
    }

    pub fn is_multi_label(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.is_multi_label)
    }

    /// The name of a label's own entry, if it has one.
    pub fn name_of(&self, label: &str) -> Option<String> {
        let has_several = self.head.as_ref().is_some_and(|head| head.classes.len() > 1);
        (self.is_multi_label() && has_several).then(|| format!("{}.{label}", self.name))
    }

    /// Takes its own out of a model's best classes. Nothing is left of them if they are no answer.
    pub fn take(&self, top: &mut Vec<ClassScore>) -> Vec<ClassScore> {
        let is_own = |it: &mut ClassScore| {
            self.head.as_ref().is_none_or(|head| head.classes.contains(&(it.class as usize)))
        };
        let own = Vec::from_iter(top.extract_if(.., is_own));
        let is_answer = own.first().is_some_and(|best| best.score >= self.conf);
        if is_answer || self.is_multi_label() { own } else { Vec::new() }
    }

    /// Replaces its entries by what `ranking`, best first, says.
    pub fn write(&self, mut ranking: impl Iterator<Item = Attribute>, to: &mut Attributes) {
        let Some(mut best) = ranking.next() else { return };
        if self.is_multi_label() {
            to.retain(|name, _| !Attribute::is_part_of(name, &self.name));
            let all = std::iter::once(best.clone()).chain(ranking);
            let holding = all.take_while(|answer| answer.score >= self.conf);
            to.extend(holding.filter_map(|it| Some((self.name_of(&it.label)?.into(), it))));
            if best.score < self.conf {
                best = Attribute { label: NONE.into(), score: written_score(1.0 - best.score) };
            }
        }
        to.insert(self.name.clone(), best);
    }
}
