//! From every object's score to the best hits, each of which is one person or thing.

use std::collections::BinaryHeap;

use jiff::tz::TimeZone;

use super::archive::Archive;
use super::fragments::Fragment;
use super::hits::Hit;
use super::stored;
use crate::base::clock;
use crate::base::error::Result;
use crate::base::report::rounded;
use crate::store::objects;

/// Scores are ranked as whole numbers of this.
const PRECISION: f32 = 1e-6;
/// So many objects beyond the last hit are looked at, as they may belong to an earlier one.
const FURTHER: usize = 100;

/// Scores, each with its store's position and its view. Both are negated, so that among equals
/// the earliest comes first.
#[derive(Default)]
pub struct Ranking(Vec<(i32, i32, i64)>);

impl Ranking {
    pub fn add(&mut self, store: usize, scores: impl IntoIterator<Item = (f32, i64)>) {
        let entry =
            |(score, view): (f32, i64)| ((score / PRECISION) as i32, -(store as i32), -view);
        self.0.extend(scores.into_iter().map(entry));
    }

    /// The `example`, an object of the first store, is none of them.
    pub fn hits(
        self,
        archives: &[Archive],
        example: Option<i64>,
        top: usize,
        zone: &TimeZone,
    ) -> Result<Vec<Hit>> {
        let mut best = BinaryHeap::from(self.0);
        let (mut groups, mut further) = (Vec::<Vec<Fragment>>::new(), 0);
        while let Some((score, store, view)) = best.pop().filter(|_| further < FURTHER) {
            let store = -store as usize;
            let number = archives[store].read(|it| stored::object_of(it, -view))?;
            let Some(number) = number.filter(|&it| (store, Some(it)) != (0, example)) else {
                continue;
            };
            let read = |it: &_| {
                Ok(objects::object(it, number)?
                    .zip(objects::view(it, number)?)
                    .zip(stored::looks(it, number)?))
            };
            let Some(((object, view), looks)) = archives[store].read(read)? else { continue };
            let (score, is_full) = (score as f32 * PRECISION, groups.len() == top);
            let fragment = Fragment { store, object, view, looks, score };
            further += usize::from(is_full);
            match groups.iter_mut().find(|group| fragment.belongs_to(group)) {
                Some(group) => group.push(fragment),
                None if is_full => {}
                None => groups.push(vec![fragment]),
            }
        }
        let mut hits = Vec::new();
        for group in groups {
            let Fragment { store, object, view, score, .. } = &group[0];
            let (archive, number) = (&archives[*store], object.number);
            let Some(jpeg) = archive.read(|it| objects::thumbnail(it, number))? else { continue };
            let (time, (file, offset_ms)) =
                (clock::timestamp(view.time_ms), view.place.clone().unzip());
            let others = group[1..].iter().filter(|other| other.store == *store);
            hits.push(Hit {
                rank: hits.len() + 1,
                score: rounded(score.min(1.0).into(), 4),
                object: number,
                source: object.source.to_string(),
                label: object.label.to_string(),
                time: time.display_with_offset(zone.to_offset(time)).to_string(),
                file,
                offset_ms,
                bbox: view.bbox.map(|side| rounded(side.into(), 1)),
                also: others.map(|other| other.object.number).collect(),
                store: (archives.len() > 1).then(|| archive.path.to_owned()),
                time_ms: view.time_ms,
                seen_ms: object.first_ms()..object.last_ms() + 1,
                jpeg: jpeg.bytes,
            });
        }
        Ok(hits)
    }
}
