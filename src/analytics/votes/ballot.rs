//! Adds up one model's answers about one object.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::report::{Attribute, ClassScore, rounded};

/// What each new answer leaves of the older ones' weight, so that a lasting change wins in the end.
const FADE: f32 = 0.9;

type Weights = BTreeMap<Arc<str>, f32>;

#[derive(Default)]
pub struct Ballot {
    /// By length, the weights of each place's symbols. A class is a text of one symbol.
    texts: BTreeMap<usize, Vec<Weights>>,
    total: f32,
    /// The classes, best first, or the one text.
    pub answers: Vec<Attribute>,
}

impl Ballot {
    /// `top` is a classifier's best classes, or a reader's one text.
    pub fn add(&mut self, top: &[ClassScore], weight: f32) {
        let Some(best) = top.first() else { return };
        self.texts
            .values_mut()
            .flatten()
            .flat_map(Weights::values_mut)
            .for_each(|old| *old *= FADE);
        self.total = self.total * FADE + weight;
        let length = best.symbols.len().max(1);
        let places = self.texts.entry(length).or_insert_with(|| vec![Weights::new(); length]);
        let symbols =
            best.symbols.iter().enumerate().map(|(at, (symbol, score))| (at, symbol, score));
        let classes =
            top.iter().filter(|it| it.symbols.is_empty()).map(|it| (0, &it.label, &it.score));
        for (place, symbol, score) in symbols.chain(classes) {
            *places[place].entry(symbol.clone()).or_default() += weight * score;
        }
        let total = self.total.max(f32::MIN_POSITIVE);
        let answer = |(label, weight): (Arc<str>, f32)| Attribute {
            label,
            score: rounded((weight / total).into(), 4) as f32,
        };
        self.answers = match &self.texts[&length][..] {
            [classes] if best.symbols.is_empty() => {
                let mut ranked = Vec::from_iter(classes.clone());
                ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
                ranked.into_iter().rev().map(answer).collect()
            }
            _ => self.best_text().into_iter().map(answer).collect(),
        };
    }

    /// Each place's heaviest symbol, in the length where they weigh most on average.
    fn best_text(&self) -> Option<(Arc<str>, f32)> {
        let read = |places: &Vec<Weights>| {
            let (mut text, mut sum) = (String::new(), 0.0);
            for place in places {
                let (symbol, weight) = place.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
                text.push_str(symbol);
                sum += weight;
            }
            Some((text, sum / places.len() as f32))
        };
        let (text, weight) =
            self.texts.values().filter_map(read).max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((text.into(), weight))
    }
}
