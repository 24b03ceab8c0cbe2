//! An MP4's index: its times, whether it is to be shown mirrored, and patches for the durations that
//! would mislead GStreamer's demuxer, in a file or a stream.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;

use gst::prelude::*;
use gst::{PadProbeReturn as Verdict, PadProbeType as Type};

use crate::base::geometry::Orientation;
use crate::base::sync::lock;
use crate::frame::boxes::{Bytes, HEADER, boxes, children, descend, is_mp4, read};

/// A larger index is passed on as it is.
const MAX_INDEX: u64 = 64 << 20;

/// Four bytes to read in place of the file's own at that offset.
type Patch = (u64, [u8; 4]);

/// The seconds since 1904 at which the MP4 at `path` was created, and its milliseconds if it has them.
pub fn times(path: &Path) -> Option<(i64, Option<i64>)> {
    let opened = path.is_file().then(|| File::open(path).ok())??;
    let file: Bytes = &|at, into| opened.read_exact_at(into, at).is_ok();
    read::<8>(file, 0).filter(|head| is_mp4(head))?;
    let header = descend(file, &(0..opened.metadata().ok()?.len()), &[b"moov", b"mvhd"])?;
    let created = number(file, header.start + 4 + extra_bytes(file, &header)?)?;
    let length = Length::read(file, header).filter(|it| (1..u32::MAX).contains(&it.ticks));
    Some((created.into(), length.map(|it| i64::from(it.ticks) * 1000 / it.ticks_per_second as i64)))
}

/// The length of a movie or a track, from its header.
struct Length {
    /// Where `ticks` is in the file.
    at: u64,
    ticks: u32,
    ticks_per_second: f64,
}

impl Length {
    fn read(file: Bytes, header: Range<u64>) -> Option<Self> {
        let extra = extra_bytes(file, &header)?;
        let (scale_at, at) = (header.start + 12 + 2 * extra, header.start + 16 + 3 * extra);
        let scale = number(file, scale_at).filter(|&scale| scale > 0)?;
        Some(Self { at, ticks: number(file, at)?, ticks_per_second: scale.into() })
    }

    fn of_track(file: Bytes, track: &Range<u64>) -> Option<Self> {
        Self::read(file, descend(file, track, &[b"mdia", b"mdhd"])?)
    }

    fn seconds(&self) -> f64 {
        f64::from(self.ticks) / self.ticks_per_second
    }

    /// Makes it longer by `seconds`, unless it is not known.
    fn extend(&self, seconds: f64) -> Option<Patch> {
        let added = (seconds * self.ticks_per_second).ceil() as u32;
        let ticks = self.ticks.checked_add(added).filter(|_| self.ticks > 0 && added > 0)?;
        Some((self.at, ticks.to_be_bytes()))
    }
}

fn number(file: Bytes, at: u64) -> Option<u32> {
    read(file, at).map(u32::from_be_bytes)
}

/// Version 1 of a box has times of eight bytes, whose low halves are enough here.
fn extra_bytes(file: Bytes, body: &Range<u64>) -> Option<u64> {
    read(file, body.start).map(|[version]| if version == 1 { 4 } else { 0 })
}

/// The lengths by which GStreamer's demuxer would lose frames.
///
/// It holds the keyframes' unedited times against the movie's length, and so ends a trimmed file
/// too early. It skips video that lasts under a fifth of the movie, taking it for a preview. And
/// in a stream it ends the video once the sound is past it, though its last frames may come later.
pub fn patches(file: Bytes, index: Range<u64>) -> Option<[Option<Patch>; 3]> {
    let movie = Length::read(file, descend(file, &index, &[b"mvhd"])?)?;
    let tracks: Vec<_> = children(file, index, *b"trak").collect();
    let starts =
        tracks.iter().filter_map(|track| Some(TrackEdit::read(file, track, &movie)?.start));
    let hidden = starts.fold(0.0, f64::max);
    let is_video = |track: &&Range<u64>| {
        let handler = descend(file, track, &[b"mdia", b"hdlr"]);
        handler.and_then(|handler| read(file, handler.start + 8)) == Some(*b"vide")
    };
    let videos = tracks.iter().filter(is_video);
    let videos = videos.filter_map(|track| Some((track, Length::of_track(file, track)?)));
    let (track, video) = videos.max_by(|a, b| a.1.seconds().total_cmp(&b.1.seconds()))?;
    let lacking = Some(movie.seconds() + hidden - video.seconds()).filter(|&seconds| seconds > 1.0);
    // An edit that cuts the video's end off must stay as it is.
    let shows_the_end =
        |edit: &TrackEdit| edit.start + edit.length.seconds() > video.seconds() - 0.01;
    let edit = TrackEdit::read(file, track, &movie).filter(shows_the_end);
    Some([
        movie.extend(hidden),
        lacking.and_then(|seconds| video.extend(seconds)),
        lacking.and_then(|seconds| edit?.length.extend(seconds)),
    ])
}

/// The part of a track that its edit list shows.
struct TrackEdit {
    /// In seconds.
    start: f64,
    length: Length,
}

impl TrackEdit {
    fn read(file: Bytes, track: &Range<u64>, movie: &Length) -> Option<Self> {
        let edits = descend(file, track, &[b"edts", b"elst"])?;
        let extra = extra_bytes(file, &edits)?;
        // An empty edit, whose start is -1, may come before the real one.
        let entries = (edits.start + 8..edits.end).step_by(12 + 2 * extra as usize).take(2);
        let start = |entry| Some((number(file, entry + 4 + 2 * extra)? as i32, entry + extra));
        let (start, at) = entries.filter_map(start).max()?;
        Some(Self {
            start: f64::from(start) / Length::of_track(file, track)?.ticks_per_second,
            length: Length { at, ticks: number(file, at)?, ..*movie },
        })
    }
}

/// From the matrix of the first track that has a picture.
pub fn orientation(file: Bytes, index: Range<u64>) -> Option<Orientation> {
    // A track header ends with the matrix's nine numbers, the width and the height.
    let mut headers =
        children(file, index, *b"trak").flat_map(|track| children(file, track, *b"tkhd"));
    let [a, b, _, c, d, ..] = headers.find_map(|header| {
        let bytes = read::<44>(file, header.end.checked_sub(44)?)?;
        let numbers: [i32; 11] =
            std::array::from_fn(|n| i32::from_be_bytes(bytes.as_chunks().0[n]));
        (numbers[9] != 0).then_some(numbers)
    })?;
    // The stored pixel (x, y) is shown at (a x + c y, b x + d y).
    match (a.signum(), b.signum(), c.signum(), d.signum()) {
        (1, 0, 0, 1) => None,
        (x, 0, 0, y) => Some(Orientation { flip_x: x < 0, flip_y: y < 0, transpose: false }),
        (0, y, x, 0) => Some(Orientation { flip_x: x < 0, flip_y: y < 0, transpose: true }),
        _ => None,
    }
}

#[derive(Default)]
struct Search {
    /// The start of the index, or of a header that is not whole yet.
    held: Option<gst::Buffer>,
    /// Where the next box starts, from the first byte that has not been passed on.
    next: u64,
}

/// Patches the index on its way into the demuxer's `input`. From a file it is pulled in one piece,
/// and a stream's is held back until it is whole.
pub fn patch_index(input: &gst::Pad) {
    input.add_probe(Type::PULL | Type::BUFFER, |_, info| {
        let patched = info.buffer_mut().and_then(|buffer| {
            let len = buffer.size() as u64;
            let (name, index) = boxes(&bytes_of(buffer), 0..len).next()?;
            (name == *b"moov" && index.end <= len).then(|| patch(buffer, index))?
        });
        patched.map_or(Verdict::Ok, |()| Verdict::Remove)
    });
    // GStreamer 1.14 prints an alarm for each buffer that is held back at an input.
    input.connect_linked(|_, output| hold_index(output));
}

fn bytes_of(buffer: &gst::Buffer) -> impl Fn(u64, &mut [u8]) -> bool {
    |at, into| {
        at.saturating_add(into.len() as u64) <= buffer.size() as u64
            && buffer.copy_to_slice(at as usize, into).is_ok()
    }
}

fn patch(buffer: &mut gst::Buffer, index: Range<u64>) -> Option<()> {
    let patches = patches(&bytes_of(buffer), index)?;
    for (at, bytes) in patches.into_iter().flatten() {
        let _ = buffer.make_mut().copy_from_slice(at as usize, &bytes);
    }
    Some(())
}

fn hold_index(output: &gst::Pad) {
    let search = Mutex::new(Search::default());
    output.add_probe(Type::PUSH | Type::BUFFER | Type::EVENT_DOWNSTREAM, move |_, info| {
        let search = &mut *lock(&search);
        // The demuxer has asked for the box after the frames.
        if info.event().is_some_and(|event| event.type_() == gst::EventType::Segment) {
            *search = Search::default();
        }
        let Some(buffer) = info.buffer_mut() else { return Verdict::Ok };
        if let Some(mut held) = search.held.take() {
            held.append(buffer.clone());
            *buffer = held;
        }
        let len = buffer.size() as u64;
        while search.next < len {
            let found = boxes(&bytes_of(buffer), search.next..u64::MAX).next();
            match found {
                Some((name, body)) if name != *b"moov" => search.next = body.end,
                Some((_, index)) if index.end <= len => {
                    patch(buffer, index);
                    return Verdict::Remove;
                }
                Some((_, index)) if index.end > len + MAX_INDEX => return Verdict::Remove,
                None if search.next + HEADER as u64 <= len => return Verdict::Remove,
                _ => {
                    search.held = Some(buffer.clone());
                    return Verdict::Handled;
                }
            }
        }
        search.next -= len;
        Verdict::Ok
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What comes out when `bytes` go in as pieces of `piece`.
    fn pass(bytes: &[u8], piece: usize) -> Vec<u8> {
        let (sender, passed) = crossbeam_channel::unbounded();
        let [source, _input] = crate::base::plugins::linked_pads(patch_index, sender);
        for piece in bytes.chunks(piece) {
            source.push(gst::Buffer::from_slice(piece.to_vec())).unwrap();
        }
        passed.try_iter().flat_map(|buffer| buffer.map_readable().unwrap().to_vec()).collect()
    }

    #[test]
    fn only_the_length_changes_in_pieces_of_any_size_and_noise_causes_no_panic() {
        gst::init().unwrap();
        let boxed = |name: &[u8], body: &[u8]| {
            [&(body.len() as u32 + 8).to_be_bytes(), name, body].concat()
        };
        let header = |name, seconds: u32| {
            boxed(name, [0, 0, 0, 1, seconds].map(u32::to_be_bytes).as_flattened())
        };
        let file = |video_seconds| {
            let media = [header(b"mdhd", video_seconds), boxed(b"hdlr", b"\0\0\0\0\0\0\0\0vide")];
            let index = [header(b"mvhd", 100), boxed(b"trak", &boxed(b"mdia", &media.concat()))];
            [boxed(b"ftyp", b"isom"), boxed(b"mdat", &[7; 50]), boxed(b"moov", &index.concat())]
                .concat()
        };
        let mut random = fastrand::Rng::with_seed(1);
        for piece in 1..200 {
            let mut bytes = file(1);
            assert_eq!(pass(&bytes, piece), file(100), "{piece}");
            for _ in 0..10 {
                bytes[random.usize(..file(1).len())] = random.choice([0, 1, 9, 255]).unwrap();
                assert!(pass(&bytes, piece).len() <= bytes.len());
            }
        }
    }
}
