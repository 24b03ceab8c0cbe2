//! Decides which parts of each inferred frame to hide. It follows objects by itself, as it must cover
//! them from their first weak sighting on, with or without tracking, and while they are missed.

use crate::base::geometry::{Region, union};

/// x1, y1, x2, y2 in the frame's pixels.
type Corners = [f32; 4];

/// What is added to each side of a box, as a share of it.
const MARGIN: f32 = 0.1;
/// And above and below one at the picture's left or right, which may hold a leg of whoever comes in.
const EDGE_MARGIN: f32 = 0.4;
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

/// One source's hidden objects.
#[derive(Default)]
pub struct Blur {
    objects: Vec<Object>,
    last_ms: Option<f64>,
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
}

impl Blur {
    /// Takes the boxes of the hidden classes that the models found in `searched`, a part of the frame
    /// at `now_ms`, and gives all that is to be hidden in that frame.
    pub fn update(&mut self, now_ms: f64, searched: Region, found: &[Corners]) -> Vec<Corners> {
        let last_ms = self.last_ms.replace(now_ms).unwrap_or(now_ms);
        for object in &mut self.objects {
            object.unseen_seconds += ((now_ms - last_ms) / 1e3).max(0.0) as f32;
            object.misses += 1;
        }
        self.follow(found);
        self.objects.retain(|object| object.unseen_seconds <= HOLD_SECONDS || object.misses <= 2);
        let ([left, top, right, bottom], [.., width, height]) =
            (searched.corners(), Region::from(searched.frame).corners());
        let around = [
            [0.0, 0.0, width, top],
            [0.0, bottom, width, height],
            [0.0, 0.0, left, height],
            [right, 0.0, width, height],
        ];
        let around = around.into_iter().filter(|[x1, y1, x2, y2]| x1 < x2 && y1 < y2);
        self.objects.iter().map(|object| object.cover(left, right)).chain(around).collect()
    }

    /// Gives each box to the nearest object that has none, or makes it a new one.
    fn follow(&mut self, found: &[Corners]) {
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
        self.extent = union(bbox, std::array::from_fn(|edge| mix(bbox[edge], before[edge], kept)));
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

    /// It may have stopped or gone on, so both places are covered. The models see from `left` to `right`.
    fn cover(&self, left: f32, right: f32) -> Corners {
        let [x1, y1, x2, y2] = self.extent;
        let drift = DRIFT * self.unseen_seconds.min(HOLD_SECONDS);
        let across = (x2 - x1) * (MARGIN + drift) + 1.0;
        let is_at_edge = x1 - across < left || x2 + across > right;
        let down = (y2 - y1) * (if is_at_edge { EDGE_MARGIN } else { MARGIN } + drift) + 1.0;
        grown(union(self.extent, self.moved(self.extent)), [across, down])
    }

    /// The speed of a missed object that was only glimpsed is not trusted far.
    fn moved(&self, bbox: Corners) -> Corners {
        let seconds = self.unseen_seconds.min(2.0 * self.known_seconds.min(HOLD_SECONDS));
        let velocity = self.velocity.unwrap_or_default();
        std::array::from_fn(|edge| bbox[edge] + velocity[edge % 2] * seconds)
    }
}

fn longer_side([x1, y1, x2, y2]: Corners) -> f32 {
    (x2 - x1).max(y2 - y1)
}

fn mix(from: f32, to: f32, weight: f32) -> f32 {
    from + (to - from) * weight
}

fn grown([x1, y1, x2, y2]: Corners, [across, down]: [f32; 2]) -> Corners {
    [x1 - across, y1 - down, x2 + across, y2 + down]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::geometry::Size;

    fn update(blur: &mut Blur, frame: u32, found: &[Corners]) -> Vec<Corners> {
        blur.update(f64::from(frame) * 40.0, Size::new(4000, 4000).into(), found)
    }

    fn is_under(bbox: Corners, covers: &[Corners]) -> bool {
        covers.iter().any(|&cover| union(cover, bbox) == cover)
    }

    #[test]
    fn walkers_are_covered_while_they_are_missed_at_any_rate() {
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
            let (mut blur, every) = (Blur::default(), rng.usize(1..12));
            let gap = rng.u32(25..50)..rng.u32(50..62);
            for frame in (0..100).step_by(every) {
                let found = if gap.contains(&frame) { &[] } else { &at(frame)[..] };
                let covers = update(&mut blur, frame, found);
                assert!(at(frame).iter().all(|&bbox| is_under(bbox, &covers)), "{frame}");
            }
        }
    }

    #[test]
    fn exactly_what_was_not_searched_is_covered() {
        let (mut rng, frame) = (fastrand::Rng::with_seed(3), Size::new(30, 20));
        for _ in 0..100 {
            let roi = [0.0, 0.0, 0.6, 0.6].map(|from| from + f64::from(rng.u8(0..=4)) / 10.0);
            let searched = Region::of_fractions(frame, Some(roi));
            let covers = Blur::default().update(0.0, searched, &[]);
            for [x, y] in (0..600).map(|at| [at % 30, at / 30]) {
                let is_searched = searched.range(0).contains(&x) && searched.range(1).contains(&y);
                assert_ne!(
                    is_under([x, y, x + 1, y + 1].map(|at| at as f32), &covers),
                    is_searched
                );
            }
        }
    }

    #[test]
    fn a_body_at_the_edge_has_its_head_covered() {
        for (x, is_covered) in [(0.0, true), (500.0, false), (3980.0, true)] {
            let covers = update(&mut Blur::default(), 0, &[[x, 130.0, x + 20.0, 230.0]]);
            assert_eq!(is_under([x, 100.0, x + 20.0, 130.0], &covers), is_covered);
        }
    }

    #[test]
    fn a_head_that_the_box_loses_stays_covered_and_whoever_has_gone_is_forgotten() {
        let (mut blur, whole) = (Blur::default(), [0.0, 0.0, 30.0, 80.0]);
        (0..10).for_each(|frame| drop(update(&mut blur, frame, &[whole])));
        assert!(is_under(whole, &update(&mut blur, 10, &[[0.0, 30.0, 30.0, 80.0]])));
        let left = (11..70).map(|frame| update(&mut blur, frame, &[]).len());
        assert_eq!(left.sum::<usize>(), 50);
    }
}
