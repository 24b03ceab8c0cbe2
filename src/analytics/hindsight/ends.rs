//! How an object moved where its path begins and ends, and where it was in the frame beyond.

use std::array::from_fn;
use std::collections::HashMap;

use crate::analytics::object::{Object, PathPoint};

/// An end's velocity is the mean over this time.
const WINDOW_MS: i64 = 600;
/// A path goes on for one frame, and for no less than this.
const LEAST_REACH_MS: i64 = 125;
/// A box this near to the picture's edge, as a share of the picture, has reached it.
const EDGE: f32 = 0.01;
/// The cells of the [`Flow`] along each side of the picture.
const CELLS: f32 = 16.0;
/// The least length of a cell's mean velocity, as a share of its mean speed.
const AGREEMENT: f32 = 0.8;

/// Of a box's four edges, in fractions of the frame a millisecond.
pub type Velocity = [f32; 4];

/// A path's beginning or its end.
#[derive(Debug, Clone, Copy)]
pub struct End {
    pub point: PathPoint,
    pub velocity: Option<Velocity>,
}

impl End {
    /// The beginning and the end. What was seen only once moves as others do at that place.
    pub fn both(object: &Object, flow: &Flow) -> [Self; 2] {
        let [first, last] = [0, object.path.len() - 1].map(|index| object.path[index]);
        let window = WINDOW_MS.max(object.step_ms.into()).min(last.time_ms - first.time_ms);
        [(first, window), (last, -window)].map(|(point, inwards)| {
            let own = object.box_at(point.time_ms + inwards).filter(|_| window > 0);
            let own = own.map(|inner| from_fn(|i| (inner[i] - point.bbox[i]) / inwards as f32));
            Self { point, velocity: own.or_else(|| flow.usual(point.bbox)) }
        })
    }

    /// Where it is after `ms`, or was before, or where it reaches the picture's edge sooner.
    fn beyond(&self, ms: i64) -> Option<PathPoint> {
        let PathPoint { time_ms, bbox, .. } = self.point;
        let step = self.velocity?.map(|speed| speed * ms as f32);
        // What recedes slows in the picture as it shrinks.
        let growth = [0, 1].map(|i| (step[i + 2] - step[i]) / (bbox[i + 2] - bbox[i]));
        let mut share = (1.0 - growth[0].min(growth[1]).min(0.0)).recip();
        for side in 0..4 {
            let (room, out) =
                if side < 2 { (bbox[side], -step[side]) } else { (1.0 - bbox[side], step[side]) };
            if out > 0.0 {
                share = share.min((room - EDGE) / out);
            }
        }
        let ms = (ms as f32 * share.max(0.0)) as i64;
        let bbox = from_fn(|i| bbox[i] + share * step[i]);
        (ms != 0).then_some(PathPoint { time_ms: time_ms + ms, bbox, is_cut: true, ..self.point })
    }
}

/// Adds where the object was in the frame before its first and after its last, at each end at
/// which the video `goes_on`. It was there, although it was not found.
pub fn extend(object: &mut Object, flow: &Flow, goes_on: [bool; 2]) {
    let ([first, last], step) =
        (End::both(object, flow), LEAST_REACH_MS.max(object.step_ms.into()));
    object.path.extend(last.beyond(step).filter(|_| goes_on[1]));
    object.path.splice(..0, first.beyond(-step).filter(|_| goes_on[0]));
}

/// How objects move at the places where one was seen only once.
#[derive(Debug, Default)]
pub struct Flow(HashMap<[i32; 2], Passes>);

/// Sums over the moves through one cell.
#[derive(Debug, Default)]
struct Passes {
    velocity: Velocity,
    speed: f32,
    count: f32,
}

impl Flow {
    pub fn learn(objects: &[Object]) -> Self {
        let glimpses = objects.iter().filter(|it| it.path.len() == 1);
        let mut cells: HashMap<_, Passes> =
            glimpses.map(|it| (cell(it.path[0].bbox), Passes::default())).collect();
        if cells.is_empty() {
            return Self(cells);
        }
        for pair in objects.iter().flat_map(|it| it.path.windows(2)) {
            let (from, to) = (pair[0].bbox, pair[1].bbox);
            let ms = (pair[1].time_ms - pair[0].time_ms).max(1) as f32;
            let velocity: Velocity = from_fn(|i| (to[i] - from[i]) / ms);
            let places = (length(velocity) * ms * CELLS) as u32 + 1;
            for share in (0..places).map(|place| (place as f32 + 0.5) / places as f32) {
                let place = cell(from_fn(|i| from[i] + share * (to[i] - from[i])));
                if let Some(passes) = cells.get_mut(&place) {
                    passes.velocity = from_fn(|i| passes.velocity[i] + velocity[i]);
                    passes.speed += length(velocity);
                    passes.count += 1.0;
                }
            }
        }
        Self(cells)
    }

    /// `None` unless several have passed there, and the same way.
    fn usual(&self, bbox: [f32; 4]) -> Option<Velocity> {
        let Passes { velocity, speed, count } = self.0.get(&cell(bbox))?;
        (*count >= 2.0 && length(*velocity) > AGREEMENT * speed)
            .then(|| velocity.map(|sum| sum / count))
    }
}

fn cell([x1, _, x2, y2]: [f32; 4]) -> [i32; 2] {
    [(x1 + x2) / 2.0, y2].map(|place| (place * CELLS) as i32)
}

/// Of the move of a box's foot.
fn length([x1, _, x2, y2]: Velocity) -> f32 {
    (((x1 + x2) / 2.0).powi(2) + y2 * y2).sqrt()
}
