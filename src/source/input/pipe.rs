//! Learns from a pipe's bytes, as they pass, what a file tells before it is read: how a photo is
//! turned, and whether the video is cut short.

use std::path::Path;
use std::sync::Mutex;

use gst::prelude::*;

use super::Input;
use crate::base::error::Result;
use crate::base::plugins;
use crate::base::sync::lock;
use crate::source::address::jpeg;
use crate::source::bus::BusEvent;
use crate::source::decode::hints::ORIENTATIONS;
use crate::source::demuxer::container::{self, HEAD};

/// What is kept of the bytes that have passed.
#[derive(Default)]
struct Passed {
    len: u64,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// In an MP4, where the next box starts, and where the last one with frames ends.
    next_box: u64,
    frames_end: u64,
    is_turned: bool,
}

impl Passed {
    fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.head.extend(bytes.iter().take(HEAD - self.head.len()));
        self.tail.drain(..self.tail.len().saturating_sub(jpeg::MAX_PADDING));
        self.tail.extend(bytes);
        if container::is_mp4(&self.head) {
            let read = |at, into: &mut [u8]| self.read(at, into);
            for (name, body) in Vec::from_iter(container::boxes(&read, self.next_box..u64::MAX)) {
                self.next_box = body.end;
                if matches!(&name, b"mdat" | b"moof") && body.end < u64::MAX {
                    self.frames_end = body.end;
                }
            }
        }
    }

    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let kept = [(0, &self.head), (self.len - self.tail.len() as u64, &self.tail)];
        let found = kept.iter().find_map(|(start, bytes)| {
            bytes.get(usize::try_from(at.checked_sub(*start)?).ok()?..)?.get(..into.len())
        });
        found.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }

    fn is_cut(&self) -> bool {
        self.frames_end > self.len
            || container::examine_bytes(&|at, into| self.read(at, into), self.len).truncated
    }

    /// The tag for a photo's orientation, once.
    fn orientation(&mut self) -> Option<gst::TagList> {
        let exif = jpeg::orientation(&self.head).filter(|_| !self.is_turned)?;
        self.is_turned = true;
        let (mut tags, name) = (gst::TagList::new(), ORIENTATIONS.get(usize::from(exif) - 1)?);
        tags.make_mut().add::<gst::tags::ImageOrientation>(name, gst::TagMergeMode::Replace);
        Some(tags)
    }
}

/// The input whose `source` reads the pipe at `path`.
pub fn watch(source: gst::Element, path: &Path) -> Result<Input> {
    let (passed, shown) = (Mutex::new(Passed::default()), path.display().to_string());
    let watched = gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_DOWNSTREAM;
    plugins::pad(&source, "src")?.add_probe(watched, move |output, info| {
        if let Some(bytes) = info.buffer().and_then(|buffer| buffer.map_readable().ok()) {
            lock(&passed).add(&bytes);
            let tags = lock(&passed).orientation();
            if let Some(tags) = tags {
                output.push_event(gst::event::Tag::new(tags));
            }
        } else if info.event().is_some_and(|event| event.type_() == gst::EventType::Eos)
            && lock(&passed).is_cut()
            && let Some(source) = output.parent_element()
        {
            log::warn!("{shown}: the video is truncated");
            BusEvent::Damage.post(&source);
        }
        gst::PadProbeReturn::Ok
    });
    Input::of(&[source])
}
