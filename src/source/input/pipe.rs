//! Learns from a pipe's bytes, as they pass, what a file tells before it is read: how a photo is
//! turned, and whether the video is cut short.

use std::path::Path;
use std::sync::Mutex;

use gst::prelude::*;

use super::Input;
use crate::base::error::Result;
use crate::base::plugins;
use crate::base::sync::lock;
use crate::frame::boxes::{self, BoxWalk};
use crate::source::address::jpeg;
use crate::source::bus::BusEvent;
use crate::source::decode::hints::ORIENTATIONS;
use crate::source::demuxer::container::{self, HEAD};

/// What is kept of the bytes that have passed.
#[derive(Default)]
struct Passed {
    boxes: BoxWalk,
    head: Vec<u8>,
    tail: Vec<u8>,
    is_turned: bool,
}

impl Passed {
    fn add(&mut self, bytes: &[u8]) {
        self.boxes.add(bytes);
        self.head.extend(bytes.iter().take(HEAD - self.head.len()));
        self.tail.drain(..self.tail.len().saturating_sub(jpeg::MAX_PADDING));
        self.tail.extend(bytes);
    }

    fn is_cut(&self) -> bool {
        let (len, tail) = (self.boxes.passed, &self.tail);
        let read = |at, into: &mut [u8]| {
            boxes::copy(&self.head, 0, at, into)
                || boxes::copy(tail, len - tail.len() as u64, at, into)
        };
        self.boxes.least_len > len || container::examine_bytes(&read, len).truncated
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
        {
            log::warn!("{shown}: the video is truncated");
            BusEvent::Damage.post_at(output);
        }
        gst::PadProbeReturn::Ok
    });
    Input::of(&[source])
}
