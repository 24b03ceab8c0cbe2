//! Decides which parts of each frame to hide. It follows objects by itself, as it must cover them
//! from their first weak sighting on, with or without tracking, and while they are missed.

use crate::base::report::FrameReport;

/// x1, y1, x2, y2 in the frame's pixels.
type Corners = [f32; 4];

/// What is added to each side of a box, as a share of it.
const MARGIN: f32 = 0.1;
/// An object that the detector misses stays covered for this long, and for two inferred frames.
const HOLD_SECONDS: f32 = 2.0;
/// How fast the cover of an unseen object grows on each side, in its own sizes a second.
const DRIFT: f32 = 0.15;
/// How fast an object may be moving that has been seen only once, in its longer sides a second.
const UNKNOWN_SPEED: f32 = 2.0;
/// A cover shrinks this slowly, as a box may have only a part of its object for some frames.
const SHRINK_SECONDS: f32 = 0.25;
/// Sightings this far apart give a speed that owes nothing to earlier ones.
const SPEED_SECONDS: f32 = 0.2;

/// The parts of a source's picture to hide.
#[derive(Debug, Default)]
pub struct Hidden {
    /// In the frame of a result.
    pub now: Vec<Corners>,
    /// If that frame was inferred, in those between it and the inferred one before.
    pub since_inferred: Vec<Corners>,
}

/// One source's hidden objects.
#[derive(Default)]
pub struct Blur {
    objects: Vec<Object>,
    /// The times of the last result, and of the last inferred one.
    last_ms: Option<f64>,
    inferred_ms: Option<f64>,
}

struct Object {
    /// Where it was last seen, and that with the parts that it had shortly before.
    seen: Corners,
    extent: Corners,
    /// In pixels a second.
    velocity: Option<[f32; 2]>,
    /// From its first sighting to its last, and from then on.
    known_seconds: f32,
    unseen_seconds: f32,
    misses: u32,
    /// Its cover in the last inferred frame.
    cover: Corners,
}

impl Blur {
    /// Takes the boxes of the hidden classes that were found in `report`'s frame.
    pub fn update(&mut self, report: &FrameReport, found: &[Corners]) -> Hidden {
        let (now_ms, is_inferred) = (report.pts_ms, report.is_inferred() && !report.lost);
        let since =
            |last: Option<f64>| last.map_or(0.0, |last| ((now_ms - last) / 1e3).max(0.0) as f32);
        let elapsed = since(self.last_ms.replace(now_ms));
        for object in &mut self.objects {
            object.unseen_seconds += elapsed;
            object.misses += u32::from(is_inferred);
        }
        let mut hidden = Hidden::default();
        if is_inferred {
            let elapsed = since(self.inferred_ms.replace(now_ms));
            self.follow(found, elapsed);
            self.objects.retain_mut(|object| {
                let now = object.cover_now();
                hidden.since_inferred.push(hull(std::mem::replace(&mut object.cover, now), now));
                object.unseen_seconds <= HOLD_SECONDS || object.misses <= 2
            });
        }
        hidden.now.extend(self.objects.iter().map(Object::cover_now));
        hidden
    }

    /// Gives each box to the nearest object that has none, or makes it a new one.
    fn follow(&mut self, found: &[Corners], elapsed: f32) {
        let mut pairs = Vec::new();
        for (index, object) in self.objects.iter().enumerate() {
            let near = |(at, bbox): (usize, &Corners)| Some((object.distance(*bbox)?, index, at));
            pairs.extend(found.iter().enumerate().filter_map(near));
        }
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut unclaimed = Vec::from_iter(found.iter().copied().map(Some));
        for (_, index, at) in pairs {
            let object = &mut self.objects[index];
            if let Some(bbox) = unclaimed[at].take_if(|_| object.misses > 0) {
                object.see(bbox);
            }
        }
        self.objects.extend(unclaimed.into_iter().flatten().map(|bbox| Object {
            seen: bbox,
            extent: bbox,
            velocity: None,
            known_seconds: 0.0,
            unseen_seconds: 0.0,
            misses: 0,
            cover: grown(bbox, [unknown_reach(bbox, elapsed); 2]),
        }));
    }
}

impl Object {
    /// How far `bbox` is from where it should be, in its longer sides, if it can be this object.
    fn distance(&self, bbox: Corners) -> Option<f32> {
        let (expected, side) = (self.moved(self.seen), longer_side(self.seen).max(1.0));
        let apart = (0..4).map(|edge| (bbox[edge] - expected[edge]).abs()).fold(0.0, f32::max);
        let reach = match self.velocity {
            Some(_) => 0.6 + 0.5 * self.unseen_seconds.min(1.0),
            None => 0.6 + 2.0 * UNKNOWN_SPEED * self.unseen_seconds.min(0.5),
        };
        Some(apart / side).filter(|&distance| distance <= reach)
    }

    fn see(&mut self, bbox: Corners) {
        let (seconds, before) = (self.unseen_seconds, self.moved(self.extent));
        let kept = (-seconds / SHRINK_SECONDS).exp();
        self.extent = hull(bbox, std::array::from_fn(|edge| mix(bbox[edge], before[edge], kept)));
        if seconds > 0.0 {
            let weight = self.velocity.map_or(1.0, |_| (seconds / SPEED_SECONDS).min(1.0));
            self.velocity = Some([0, 1].map(|axis| {
                let step = bbox[axis] - self.seen[axis] + bbox[axis + 2] - self.seen[axis + 2];
                mix(self.velocity.unwrap_or_default()[axis], step / 2.0 / seconds, weight)
            }));
        }
        self.known_seconds += seconds;
        (self.seen, self.unseen_seconds, self.misses) = (bbox, 0.0, 0);
    }

    /// It may have stopped or gone on, so both places are covered.
    fn cover_now(&self) -> Corners {
        let [x1, y1, x2, y2] = self.extent;
        let share = MARGIN + DRIFT * self.unseen_seconds.min(HOLD_SECONDS);
        // A single sighting that the next inferred frame does not repeat was seldom an object.
        let is_unknown = self.velocity.is_none() && self.misses == 0;
        let reach = if is_unknown { unknown_reach(self.seen, self.unseen_seconds) } else { 0.0 };
        let margins = [x2 - x1, y2 - y1].map(|side| side * share + reach + 1.0);
        grown(hull(self.extent, self.moved(self.extent)), margins)
    }

    /// The speed of a missed object that was only glimpsed is not trusted far.
    fn moved(&self, bbox: Corners) -> Corners {
        let trusted =
            if self.misses == 0 { f32::MAX } else { 2.0 * self.known_seconds.min(HOLD_SECONDS) };
        let seconds = self.unseen_seconds.min(trusted);
        let velocity = self.velocity.unwrap_or_default();
        std::array::from_fn(|edge| bbox[edge] + velocity[edge % 2] * seconds)
    }
}

fn unknown_reach(bbox: Corners, seconds: f32) -> f32 {
    longer_side(bbox) * UNKNOWN_SPEED * seconds.min(1.0)
}

fn longer_side([x1, y1, x2, y2]: Corners) -> f32 {
    (x2 - x1).max(y2 - y1)
}

fn mix(from: f32, to: f32, weight: f32) -> f32 {
    from + (to - from) * weight
}

fn hull(a: Corners, b: Corners) -> Corners {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

fn grown([x1, y1, x2, y2]: Corners, [across, down]: [f32; 2]) -> Corners {
    [x1 - across, y1 - down, x2 + across, y2 + down]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(frame: u32, is_inferred: bool) -> FrameReport {
        let (pts_ms, inferred) = (f64::from(frame) * 40.0, Some(is_inferred));
        FrameReport { pts_ms, inferred, ..FrameReport::default() }
    }

    fn is_under(bbox: Corners, covers: &[Corners]) -> bool {
        covers.iter().any(|&cover| hull(cover, bbox) == cover)
    }

    #[test]
    fn walkers_are_covered_in_missed_skipped_and_dropped_frames() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let walkers =
                [0.0, 2000.0].map(|start| (start, rng.f32() * 8.0 - 4.0, rng.f32() * 4.0 - 2.0));
            let at = |frame: u32| {
                walkers.map(|(start, across, down)| {
                    let (x, y) = (start + across * frame as f32, down * frame as f32);
                    [x, y, x + 30.0, y + 80.0]
                })
            };
            let (mut blur, every, has_fill) = (Blur::default(), rng.u32(1..12), rng.bool());
            let (gap, mut last) = (rng.u32(25..50)..rng.u32(50..62), 0);
            for frame in (0..100).filter(|frame| has_fill || frame % every == 0) {
                let is_seen = frame % every == 0 && !gap.contains(&frame);
                let found = if is_seen { &at(frame)[..] } else { &[] };
                let covers = blur.update(&report(frame, frame % every == 0), found);
                assert!(at(frame).iter().all(|&bbox| is_under(bbox, &covers.now)), "{frame}");
                if frame % every == 0 {
                    let mut between = (std::mem::replace(&mut last, frame)..=frame).flat_map(at);
                    assert!(between.all(|bbox| is_under(bbox, &covers.since_inferred)));
                }
            }
        }
    }

    #[test]
    fn a_head_that_the_box_loses_stays_covered_and_whoever_has_gone_is_forgotten() {
        let (mut blur, whole) = (Blur::default(), [0.0, 0.0, 30.0, 80.0]);
        (0..10).for_each(|frame| drop(blur.update(&report(frame, true), &[whole])));
        assert!(is_under(whole, &blur.update(&report(10, true), &[[0.0, 30.0, 30.0, 80.0]]).now));
        let left = (11..70).map(|frame| blur.update(&report(frame, true), &[]).now.len());
        assert_eq!(left.sum::<usize>(), 50);
    }
}
