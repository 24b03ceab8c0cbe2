//! Turns one source's tracks into objects. At each commit the store gets all that is new of them, so
//! it has the objects of the time that it covers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::following::{Following, Moment, Namesakes};
use super::thumbnails::{HeldFrame, Thumbnail, Workers};
use crate::analytics::{Object, PathPoint, TrackTraits, find_repeats};
use crate::base::followed::{BestView, Certainty};
use crate::base::report::{Detection, FrameReport};
use crate::frame::Frame;
use crate::store::objects::{ObjectUpdate, View};
use crate::store::{Row, Rows};

#[derive(Default)]
pub struct Objects {
    /// By their tracks' serial numbers.
    open: BTreeMap<u64, Following>,
    /// The store has yet to hear of their ends.
    ended: Vec<Following>,
    photos: Vec<Vec<(ObjectUpdate, Thumbnail)>>,
    traits: TrackTraits,
    namesakes: Namesakes,
    last_ms: Option<i64>,
}

impl Objects {
    /// Takes each inferred frame, with its pixels if it has a best view.
    pub fn see(&mut self, now: &Moment, frame: Option<&Frame>, workers: &Workers) {
        let (report, tracks) = (now.report, &now.report.followed.tracks);
        if report.followed.is_photo {
            return self.add_photo(now, frame, workers);
        }
        self.traits.update(report);
        self.end(workers, |serial, object| {
            now.is_stored && object.is_new
                || tracks.binary_search_by_key(&serial, |track| track.serial).is_err()
        });
        let step_ms = self.last_ms.replace(now.time_ms).map_or(1, |last_ms| now.time_ms - last_ms);
        let found: HashMap<_, _> =
            report.tracked().map(|(_, track, found)| (track, found)).collect();
        for track in tracks {
            let (object, id) =
                (self.open.entry(track.serial).or_default(), track.found.and(track.shown_as));
            object.see(track, id.and_then(|id| found.get(&id).copied()), now, step_ms);
            id.inspect(|&id| object.describe(self.traits.get(id)));
        }
        for best in &report.followed.views {
            if let Some((object, frame)) = self.open.get_mut(&best.serial).zip(frame) {
                object.thumbnail.offer(view(now, best), HeldFrame::new(frame, report));
            }
        }
        Thumbnail::advance(self.open.values_mut().map(|it| &mut it.thumbnail), report, workers);
    }

    /// Ends those that `is_over` chooses, by their serial numbers.
    pub fn end(&mut self, workers: &Workers, is_over: impl Fn(u64, &Following) -> bool) {
        for (_, mut object) in self.open.extract_if(.., |&serial, object| is_over(serial, object)) {
            // One that an earlier run has stored may lack its picture.
            if object.is_object() || !object.is_new && object.thumbnail.is_offered() {
                object.update.has_ended = true;
                object.thumbnail.cut_out(workers);
                self.ended.push(object);
            }
        }
    }

    /// How many rows wait that will not change.
    pub fn waiting(&self) -> usize {
        self.ended.len() + self.photos.len()
    }

    /// Starts on the pictures that a commit will wait for.
    pub fn hurry(&mut self, workers: &Workers) {
        let open = self.open.values_mut().filter(|object| object.is_object());
        open.for_each(|object| object.thumbnail.hurry(workers));
    }

    /// Adds the rows that bring the store up to date. It numbers new objects in the order in which
    /// they were confirmed, whenever the commits come.
    pub fn commit(&mut self, source: &Arc<str>, rows: &mut Rows) {
        let open = self.open.values_mut().filter(|object| object.is_object());
        let mut all = Vec::from_iter(self.ended.iter_mut().chain(open));
        all.sort_by_key(|object| object.update.key);
        for object in all {
            let has_ended = object.update.has_ended;
            let now_ms = self.last_ms.filter(|_| !has_ended).unwrap_or(i64::MAX);
            object.update.view = object.thumbnail.take(now_ms);
            if object.has_news || has_ended || object.update.view.is_some() {
                rows.push((source.clone(), Row::Object(object.take(&mut self.namesakes).into())));
            }
        }
        self.ended.clear();
        let with_view = |(update, mut thumbnail): (_, Thumbnail)| ObjectUpdate {
            view: thumbnail.take(i64::MAX),
            ..update
        };
        for photo in self.photos.drain(..) {
            rows.push((source.clone(), Row::Photo(photo.into_iter().map(with_view).collect())));
        }
    }

    fn add_photo(&mut self, now: &Moment, frame: Option<&Frame>, workers: &Workers) {
        let (report, repeats, mut all) = (now.report, find_repeats(now.report), Vec::new());
        let (sides, traits) = ([report.width, report.height], traits_by_position(report));
        let is_own =
            |(at, it): &(usize, &Detection)| it.parent.is_none() && !repeats.contains_key(at);
        for (at, found) in report.detections.iter().enumerate().filter(is_own) {
            let bbox = [0, 1, 2, 3].map(|i| found.bbox[i] / sides[i % 2] as f32);
            let object = Object {
                path: vec![PathPoint { time_ms: now.time_ms, bbox, ..PathPoint::default() }],
                frame: sides,
                detections: 1,
                score: found.score,
                certainty: Certainty::Proven,
                traits: traits.get(at as u64).clone(),
                place: now.place(),
                ..Object::default()
            };
            let mut thumbnail = Thumbnail::default();
            let best = report.followed.views.iter().find(|best| best.detection == at);
            if let Some((best, frame)) = best.zip(frame) {
                thumbnail.offer(view(now, best), HeldFrame::new(frame, report));
                thumbnail.cut_out(workers);
            }
            let votes = vec![(found.label.clone(), found.class, 1)];
            all.push((
                ObjectUpdate { object, votes, has_ended: true, ..Default::default() },
                thumbnail,
            ));
        }
        self.photos.extend((!all.is_empty()).then_some(all));
    }
}

fn view(now: &Moment, best: &BestView) -> View {
    let bbox = now.report.detections[best.detection].bbox;
    View { time_ms: now.time_ms, place: now.place(), bbox, quality: best.quality }
}

/// Those of a photo's detections, as if each were a track.
fn traits_by_position(photo: &FrameReport) -> TrackTraits {
    let (mut report, mut traits) = (photo.clone(), TrackTraits::default());
    for (position, found) in (0..).zip(&mut report.detections) {
        found.track = found.parent.is_none().then_some(position);
    }
    traits.update(&report);
    traits
}
