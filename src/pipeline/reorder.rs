//! Puts the results of a split file back in order, and numbers its frames.

use std::collections::{HashMap, VecDeque};

use crate::base::sync::lock;
use crate::frame::Part;

/// Holds items until all of the earlier parts have passed. The splitter bounds how far ahead it
/// decodes, and so how much waits here.
pub struct Reorder<T> {
    /// The part being passed on, known from the first item.
    current: Option<Part>,
    passed_in_part: u64,
    passed: u64,
    waiting: HashMap<u64, VecDeque<T>>,
}

impl<T> Default for Reorder<T> {
    fn default() -> Self {
        Self { current: None, passed_in_part: 0, passed: 0, waiting: HashMap::new() }
    }
}

impl<T> Reorder<T> {
    pub fn push(&mut self, part: Part, item: T) {
        self.waiting.entry(part.index).or_default().push_back(item);
        self.current.get_or_insert(Part { index: 0, ..part });
    }

    /// How many items wait for an earlier part.
    pub fn waiting(&self) -> usize {
        self.waiting.values().map(VecDeque::len).sum()
    }

    /// The next item in the file's order, with its frame number, if it is here.
    pub fn pop(&mut self) -> Option<(u64, T)> {
        let part = self.current.as_mut()?;
        loop {
            if let Some(item) = self.waiting.get_mut(&part.index).and_then(VecDeque::pop_front) {
                self.passed_in_part += 1;
                self.passed += 1;
                return Some((self.passed - 1, item));
            }
            let mut lengths = lock(&part.lengths);
            if lengths.get(&part.index) != Some(&self.passed_in_part) {
                return None;
            }
            lengths.remove(&part.index);
            self.waiting.remove(&part.index);
            part.index += 1;
            self.passed_in_part = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;

    #[test]
    fn any_interleaving_of_parts_comes_out_in_order() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let lengths = Arc::new(Mutex::new(HashMap::new()));
            let mut total = 0;
            let mut parts: Vec<_> = (0..rng.u64(1..8))
                .map(|index| {
                    let length = rng.u64(0..5);
                    total += length;
                    (index, length, total - length..total)
                })
                .collect();
            let (mut reorder, mut out) = (Reorder::default(), Vec::new());
            while !parts.is_empty() {
                let pick = rng.usize(..parts.len());
                let (index, length, frames) = &mut parts[pick];
                match frames.next() {
                    Some(frame) => {
                        reorder.push(Part { index: *index, lengths: lengths.clone() }, frame)
                    }
                    None => {
                        lock(&lengths).insert(*index, *length);
                        parts.remove(pick);
                    }
                }
                out.extend(std::iter::from_fn(|| reorder.pop()));
            }
            assert_eq!(
                out,
                (0..total).map(|frame| (frame, frame)).collect::<Vec<_>>(),
                "seed {seed}"
            );
            assert!(reorder.waiting.is_empty());
        }
    }
}
