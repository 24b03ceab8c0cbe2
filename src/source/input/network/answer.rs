//! Tells by its first bytes what a web server answers with, as cameras label it wrongly or not at
//! all: MJPEG, one picture, a page, or something for the demuxer.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use gst::prelude::*;
use memchr::memmem;

use super::playlist;
use crate::base::error::{Context, Result};
use crate::base::sync::lock;
use crate::source::address::jpeg;
use crate::source::address::remote::Remote;
use crate::source::bus::{BusEvent, Cause, Fault};
use crate::source::decode::jpeg::splitter::{Piece, Splitter};

/// Text that is longer is not the header of a picture.
const MAX_TEXT_BYTES: usize = 4096;
const MAX_HELD_BYTES: usize = 64 << 20;

/// What goes downstream, which it does once the lock is free: a demuxer may seek from its thread.
enum Downstream {
    Buffer(gst::Buffer),
    Event(gst::Event),
}

type Sorted = Result<Vec<Downstream>, Fault>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum AnswerKind {
    /// JPEG pictures after headers, or one straight after another.
    Mjpeg,
    /// A picture with no header: a snapshot, unless another follows.
    Picture,
    /// Words for people, such as those of a camera that is starting.
    Page,
    Hls,
    Dash,
    Other,
}

/// `None` while more bytes are needed. An answer that ends there is a page.
fn kind(head: &[u8]) -> Option<AnswerKind> {
    let holds = |word: &str| memmem::find(head, word.as_bytes()).is_some();
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let binary = &text[text.iter().take_while(|byte| is_text(byte)).count()..];
    let is_markup = text.starts_with(b"<") || text.starts_with(b"{");
    if image::guess_format(text).is_ok_and(|format| format.reading_enabled()) {
        Some(AnswerKind::Picture)
    } else if binary.starts_with(&jpeg::START) {
        Some(AnswerKind::Mjpeg)
    } else if text.starts_with(b"#EXTM3U") {
        Some(AnswerKind::Hls)
    } else if is_markup && holds("<MPD") {
        Some(AnswerKind::Dash)
    } else if text.starts_with(b"v=0") || is_markup && holds("<SmoothStreamingMedia") {
        Some(AnswerKind::Other)
    } else if is_markup || binary.len() < 16 {
        (head.len() > MAX_TEXT_BYTES).then_some(AnswerKind::Page)
    } else {
        Some(AnswerKind::Other)
    }
}

#[derive(Default)]
struct Sorter {
    kind: Option<AnswerKind>,
    /// The answer so far, until it is known to be a stream.
    head: Vec<u8>,
    /// They wait with it, since caps must come before them.
    events: Vec<gst::Event>,
    splitter: Splitter,
    /// The JPEG pictures that are whole and not yet sent.
    pictures: Vec<Vec<u8>>,
    /// MJPEG carries no times, so its frames get those of their arrival, from the first.
    start: Option<Instant>,
    snapshot: Arc<Mutex<Option<Vec<u8>>>>,
    /// Whether the answer is a playlist that no longer needs its own URL.
    is_resolved: Arc<AtomicBool>,
}

/// An element that cuts MJPEG into whole pictures, puts a lone picture into `snapshot`, fails on a
/// page, and lets all else through.
pub fn sorter(remote: &Remote, snapshot: &Arc<Mutex<Option<Vec<u8>>>>) -> Result<gst::Element> {
    let sorter = Arc::new(Mutex::new(Sorter { snapshot: snapshot.clone(), ..Sorter::default() }));
    let is_resolved = lock(&sorter).is_resolved.clone();
    let output = gst::Pad::builder(gst::PadDirection::Src)
        .name("src")
        .query_function(move |pad, parent, query| {
            let is_answered = gst::Pad::query_default(pad, parent, query);
            if let gst::QueryViewMut::Uri(query) = query.view_mut() {
                playlist::hide_secrets(query, is_resolved.load(Relaxed));
            }
            is_answered
        })
        .build();
    let (remote, for_events, exit) =
        (remote.clone(), (sorter.clone(), output.clone()), output.clone());
    let input = gst::Pad::builder(gst::PadDirection::Sink)
        .name("sink")
        .chain_function(move |_, _, buffer| {
            let sorted = lock(&sorter).take(buffer, &exit);
            send(sorted, &exit)
        })
        .event_function(move |pad, parent, event| {
            if !event.is_serialized() {
                return gst::Pad::event_default(pad, parent, event);
            }
            let (sorter, exit) = &for_events;
            let sorted = lock(sorter).note(event, exit, &remote);
            send(sorted, exit).is_ok()
        })
        .build();
    let element = gst::Bin::new();
    element.add_pad(&input).and_then(|()| element.add_pad(&output)).context("GStreamer")?;
    Ok(element.upcast())
}

fn send(sorted: Sorted, exit: &gst::Pad) -> Result<gst::FlowSuccess, gst::FlowError> {
    let outputs = sorted.map_err(|fault| {
        BusEvent::Failed(fault).post_at(exit);
        gst::FlowError::Flushing
    });
    for output in outputs? {
        match output {
            Downstream::Buffer(buffer) => _ = exit.push(buffer)?,
            Downstream::Event(event) => _ = exit.push_event(event),
        }
    }
    Ok(gst::FlowSuccess::Ok)
}

fn page() -> Fault {
    let text = "it answers with a web page or other text, not with video; it may be starting, or \
                this may be the address of its viewer and not of its stream";
    Fault::new(Cause::Access, text)
}

impl Sorter {
    fn take(&mut self, buffer: gst::Buffer, exit: &gst::Pad) -> Sorted {
        if self.kind == Some(AnswerKind::Other) {
            return Ok(vec![Downstream::Buffer(buffer)]);
        }
        let bytes = buffer.map_readable().map_err(|error| Fault::new(Cause::Access, error))?;
        if self.kind != Some(AnswerKind::Mjpeg) {
            self.head.extend_from_slice(&bytes);
        }
        if self.splitter.waiting().max(self.head.len()) > MAX_HELD_BYTES {
            let text = "its picture or playlist is larger than the limit of 64 MiB";
            return Err(Fault::new(Cause::Access, text));
        }
        let is_new = self.kind.is_none();
        self.kind = self.kind.or_else(|| kind(&self.head));
        if is_new && self.kind == Some(AnswerKind::Picture) {
            // Scripts on cameras print a blank line too many.
            self.head = self.head.trim_ascii_start().to_vec();
        }
        match self.kind {
            None | Some(AnswerKind::Hls) => Ok(Vec::new()),
            Some(AnswerKind::Page) => Err(page()),
            Some(AnswerKind::Dash | AnswerKind::Other) => Ok(self.release(buffer.pts())),
            Some(AnswerKind::Mjpeg | AnswerKind::Picture) => {
                self.splitter.push(if is_new { &self.head } else { &bytes });
                Ok(self.whole_pictures(exit))
            }
        }
    }

    /// Lets through what has waited, and from now on all else.
    fn release(&mut self, time: Option<gst::ClockTime>) -> Vec<Downstream> {
        let is_dash = self.kind.replace(AnswerKind::Other) == Some(AnswerKind::Dash);
        // GStreamer takes a DASH playlist of some lengths for plain XML.
        if is_dash {
            let caps = gst::Caps::new_empty_simple("application/dash+xml");
            self.events.insert(0, gst::event::Caps::new(&caps));
        }
        let mut head = gst::Buffer::from_mut_slice(std::mem::take(&mut self.head));
        head.make_mut().set_offset(0);
        head.make_mut().set_pts(time);
        head.make_mut().set_dts(time);
        self.events.drain(..).map(Downstream::Event).chain([Downstream::Buffer(head)]).collect()
    }

    fn whole_pictures(&mut self, exit: &gst::Pad) -> Vec<Downstream> {
        while let Some(piece) = self.splitter.next() {
            match piece {
                Piece::Picture(picture) => self.pictures.push(picture),
                Piece::Cut(_) if self.start.is_some() => BusEvent::Damage.post_at(exit),
                Piece::Cut(_) => {}
            }
        }
        // A photo may have a preview or a depth map appended, which its MPF segment announces.
        let is_stream = self.kind == Some(AnswerKind::Mjpeg)
            || self.pictures.len() > 1
                && self.head.starts_with(&jpeg::START)
                && memmem::find(&self.pictures[0], b"MPF\0").is_none();
        let mut outputs = Vec::new();
        if !is_stream {
            return outputs;
        } else if self.start.is_none() {
            (self.kind, self.head) = (Some(AnswerKind::Mjpeg), Vec::new());
            let caps =
                gst::Caps::builder("image/jpeg").field("framerate", gst::Fraction::new(0, 1));
            let segment = gst::FormattedSegment::<gst::ClockTime>::new();
            let events = [gst::event::Caps::new(&caps.build()), gst::event::Segment::new(&segment)];
            outputs.extend(events.map(Downstream::Event));
        }
        let start = *self.start.get_or_insert_with(Instant::now);
        outputs.extend(self.pictures.drain(..).map(|picture| {
            let mut buffer = gst::Buffer::from_mut_slice(picture);
            buffer.make_mut().set_pts(gst::ClockTime::try_from(start.elapsed()).ok());
            Downstream::Buffer(buffer)
        }));
        outputs
    }

    fn note(&mut self, event: gst::Event, exit: &gst::Pad, remote: &Remote) -> Sorted {
        use gst::EventType::{Eos, StreamStart};
        let mut outputs = Vec::new();
        match (self.kind, event.type_()) {
            (Some(AnswerKind::Other), _) | (_, StreamStart) | (Some(AnswerKind::Mjpeg), Eos) => {
                outputs.push(Downstream::Event(event));
            }
            (Some(AnswerKind::Hls), Eos) => {
                let text = String::from_utf8_lossy(&self.head);
                self.head = playlist::resolve(&text, exit, remote).into();
                self.is_resolved.store(true, Relaxed);
                outputs = self.release(None);
                outputs.push(Downstream::Event(event));
            }
            (Some(AnswerKind::Picture), Eos) => {
                *lock(&self.snapshot) = Some(std::mem::take(&mut self.head));
                BusEvent::Ended.post_at(exit);
            }
            (None, Eos) if self.head.is_empty() => {
                return Err(Fault::new(Cause::Access, "its answer is empty"));
            }
            (None, Eos) => return Err(page()),
            (None | Some(AnswerKind::Hls), _) => self.events.push(event),
            _ => {}
        }
        Ok(outputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_of_one_kind_however_few_bytes_come_at_a_time() {
        let binary = |start: &[u8]| [start, &[1; 40]].concat();
        for (answer, expected) in [
            (binary(b"\xff\xd8\xff\xe0"), AnswerKind::Picture),
            (binary(b"\x89PNG\r\n\x1a\n"), AnswerKind::Picture),
            (binary(b"\r\n--b\nContent-Type: text/plain\n\n\xff\xd8\xff"), AnswerKind::Mjpeg),
            (binary(b"\r\n\xff\xd8\xff\xe0"), AnswerKind::Picture),
            (binary(b"FLV"), AnswerKind::Other),
            (binary(b"--b\r\n\r\n\x89PNG\r\n\x1a\n"), AnswerKind::Other),
            ("\u{feff}#EXTM3U\n".into(), AnswerKind::Hls),
            ("<?xml version='1.0'?><MPD>".into(), AnswerKind::Dash),
            (format!("\n<html>启动{}", "中".repeat(MAX_TEXT_BYTES)).into(), AnswerKind::Page),
        ] {
            let first = (0..=answer.len()).find_map(|length| kind(&answer[..length]));
            assert_eq!(first, Some(expected), "{}", answer[..9].escape_ascii());
        }
    }
}
