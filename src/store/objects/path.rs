//! A path as bytes: a Protocol Buffers message with six numbers for each point.

use prost::Message;
use prost::encoding::decode_varint;
use rusqlite::types::Type;

use crate::analytics::PathPoint;

/// The frame's sides, in the units of stored boxes.
const SIDE: f32 = 10_000.0;
const TAG: u8 = 0x0A;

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

/// Adds to `points`. Reports spend much of their time here, so it reads [`Steps`] in one pass, with
/// no list of numbers between.
pub fn decode(bytes: &[u8], first_ms: i64, points: &mut Vec<PathPoint>) -> rusqlite::Result<()> {
    read(bytes, first_ms, points).ok_or_else(|| {
        rusqlite::Error::FromSqlConversionFailure(0, Type::Blob, "a path is damaged".into())
    })
}

fn read(bytes: &[u8], mut time_ms: i64, points: &mut Vec<PathPoint>) -> Option<()> {
    let mut rest = bytes.strip_prefix(&[TAG])?;
    if decode_varint(&mut rest).ok()? != rest.len() as u64 {
        return None;
    }
    points.reserve(rest.len() / 6 + 2);
    let mut edges = [0i32; 4];
    while !rest.is_empty() {
        time_ms = time_ms.wrapping_add(number(&mut rest)?);
        for edge in &mut edges {
            *edge = edge.wrapping_add(number(&mut rest)? as i32);
        }
        let (bbox, flags) = (edges.map(|edge| edge as f32 / SIDE), number(&mut rest)?);
        points.push(PathPoint {
            time_ms,
            bbox,
            is_cut: flags & 1 != 0,
            follows_gap: flags & 2 != 0,
        });
    }
    Some(())
}

#[inline(always)]
fn number(rest: &mut &[u8]) -> Option<i64> {
    let zigzag;
    (zigzag, *rest) = match **rest {
        [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7F) | u64::from(high) << 7, rest),
        ref long => {
            let mut rest = long;
            (decode_varint(&mut rest).ok()?, rest)
        }
    };
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}
