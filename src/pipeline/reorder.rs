//! Puts the results of a split file back in order, and numbers its frames.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use crate::base::sync::lock;
use crate::frame::Part;

/// Holds items until all of the earlier parts have passed. The splitter bounds how far ahead it
/// decodes, and so how much waits here.
pub struct Reorder<T> {
    /// The part being passed on, known from the first item.
    current: Option<Part>,
    passed_in_part: u64,
    /// The number of its first frame.
    first_frame: u64,
    /// Each with its frame's number within its part.
    waiting: HashMap<u64, VecDeque<(u64, T)>>,
}

impl<T> Default for Reorder<T> {
    fn default() -> Self {
        Self { current: None, passed_in_part: 0, first_frame: 0, waiting: HashMap::new() }
    }
}

impl<T> Reorder<T> {
    pub fn push(&mut self, part: Part, item: T) {
        self.waiting.entry(part.index).or_default().push_back((part.frame, item));
        self.current.get_or_insert(Part { index: 0, ..part });
    }

    /// Whether `part` does not belong with those so far.
    pub fn is_of_another_file(&self, part: &Part) -> bool {
        self.current.as_ref().is_some_and(|it| !Arc::ptr_eq(&it.lengths, &part.lengths))
    }

    /// How many items wait for an earlier part.
    pub fn waiting(&self) -> usize {
        self.waiting.values().map(VecDeque::len).sum()
    }

    /// The next item in the file's order, with its frame number, if it is here.
    pub fn pop(&mut self) -> Option<(u64, T)> {
        let part = self.current.as_mut()?;
        loop {
            let next = self.waiting.get_mut(&part.index).and_then(VecDeque::pop_front);
            if let Some((frame, item)) = next {
                self.passed_in_part += 1;
                return Some((self.first_frame + frame, item));
            }
            let mut lengths = lock(&part.lengths);
            let length = lengths.get(&part.index).filter(|it| it.staged == self.passed_in_part)?;
            self.first_frame += length.frames;
            lengths.remove(&part.index);
            self.waiting.remove(&part.index);
            part.index += 1;
            self.passed_in_part = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::frame::PartLength;

    #[test]
    fn any_interleaving_of_parts_comes_out_in_order() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let lengths = Arc::new(Mutex::new(HashMap::new()));
            let (mut total, mut expected) = (0, Vec::new());
            let mut parts: Vec<_> = (0..rng.u64(1..8))
                .map(|index| {
                    let (first, frames) = (total, rng.u64(0..5));
                    total += frames;
                    let staged = Vec::from_iter((first..total).filter(|_| rng.u8(..3) > 0));
                    expected.extend(staged.iter().map(|&frame| (frame, frame)));
                    let length = PartLength { frames, staged: staged.len() as u64 };
                    (index, first, length, staged.into_iter())
                })
                .collect();
            let (mut reorder, mut out) = (Reorder::default(), Vec::new());
            while !parts.is_empty() {
                let pick = rng.usize(..parts.len());
                let (index, first, length, frames) = &mut parts[pick];
                match frames.next() {
                    Some(number) => {
                        let (index, frame) = (*index, number - *first);
                        reorder.push(Part { index, frame, lengths: lengths.clone() }, number)
                    }
                    None => {
                        lock(&lengths).insert(*index, *length);
                        parts.remove(pick);
                    }
                }
                out.extend(std::iter::from_fn(|| reorder.pop()));
            }
            assert_eq!(out, expected, "seed {seed}");
            assert!(reorder.waiting.is_empty());
        }
    }
}
