//! A path as bytes: a Protocol Buffers message with six numbers for each point.

use prost::Message;
use rusqlite::types::Type;

use crate::analytics::PathPoint;

/// The frame's sides, in the units of stored boxes.
const SIDE: f32 = 10_000.0;

/// Each point's time, x1, y1, x2 and y2, less those of the point before, and then its flags. The
/// first time counts from the object's `first_ms`.
#[derive(Message)]
struct Steps {
    #[prost(sint64, repeated, tag = "1")]
    numbers: Vec<i64>,
}

pub fn encode(points: &[PathPoint], first_ms: i64) -> Vec<u8> {
    let (mut numbers, mut last) = (Vec::with_capacity(6 * points.len()), [first_ms, 0, 0, 0, 0]);
    for point in points {
        let [x1, y1, x2, y2] = point.bbox.map(|edge| (edge * SIDE).round() as i64);
        let now = [point.time_ms, x1, y1, x2, y2];
        numbers.extend(now.iter().zip(last).map(|(now, last)| now - last));
        numbers.push(i64::from(point.is_cut) | i64::from(point.follows_gap) << 1);
        last = now;
    }
    Steps { numbers }.encode_to_vec()
}

/// Adds to `points`.
pub fn decode(bytes: &[u8], first_ms: i64, points: &mut Vec<PathPoint>) -> rusqlite::Result<()> {
    let mut steps = Steps { numbers: Vec::with_capacity(bytes.len()) };
    steps.merge(bytes).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(0, Type::Blob, Box::new(error))
    })?;
    let mut now = [first_ms, 0, 0, 0, 0];
    points.extend(steps.numbers.as_chunks().0.iter().map(|&[time, x1, y1, x2, y2, flags]| {
        now.iter_mut().zip([time, x1, y1, x2, y2]).for_each(|(it, by)| *it = it.wrapping_add(by));
        let [time_ms, bbox @ ..] = now;
        let bbox = bbox.map(|edge| edge as f32 / SIDE);
        PathPoint { time_ms, bbox, is_cut: flags & 1 != 0, follows_gap: flags & 2 != 0 }
    }));
    Ok(())
}
