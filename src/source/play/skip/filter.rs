//! Keeps packets from the decoder that no frame which is looked at needs, and hands on a frame
//! without pixels for each, in its turn. So frames keep the numbers and times of a full run.

use std::sync::{Arc, Mutex};

use gst::prelude::*;

use super::grid::Periods;
use super::order::{DisplayOrder, Route, Routed};
use crate::base::plugins::{media_type, on_event, pad, set_if_present};
use crate::base::sync::lock;
use crate::config::SourceSettings;
use crate::frame::nal::Standard;
use crate::source::context::{Needs, SourceContext};
use crate::source::decode::decoder::{self, DecoderBin};
use crate::source::decode::picture::{CodedPicture, HeaderReader, PictureKind};
use crate::source::decode::pixels::{Decoded, Showing, milliseconds};
use crate::source::decode::{hints, jetson};
use crate::telemetry::SourceStats;

/// A stream with this many packets and no keyframe gets a warning.
const LONGEST_GOP: u64 = 3000;

/// Takes each frame in order, and returns its time in the results if it got one.
type Deliver = Box<dyn FnMut(Decoded) -> Option<f64> + Send>;

/// Stands before and behind a decoder. Clones are the same filter.
#[derive(Clone)]
pub struct PacketFilter(Arc<Mutex<FilterState>>);

struct FilterState {
    keyframes: bool,
    grid: Option<Periods>,
    /// Packets come no faster than they are recorded, so a decoder must hold no keyframe back.
    is_live: bool,
    /// Packets come long before their frames.
    reads_ahead: bool,
    needs: Needs,
    stats: Arc<SourceStats>,
    deliver: Deliver,
    stream: StreamState,
}

/// What is known of the stream since it last started.
#[derive(Default)]
struct StreamState {
    order: DisplayOrder,
    /// The keyframes so far, and the packets since the last.
    group: u64,
    group_packets: u64,
    /// Set from a keyframe until the first packet that is shown after it.
    opening: Option<Opening>,
    /// The time of the last keyframe that went to the decoder.
    last_keyframe: Option<gst::ClockTime>,
    /// What takes the stream's times to the results', once a frame has shown that.
    offset_ms: Option<f64>,
    has_untimed_packets: bool,
    /// The time of the last keyframe, and whether any came before the one before it.
    group_time: Option<gst::ClockTime>,
    has_stepped_back: bool,
    /// That of the first, and whether the last begins a GOP that is not needed.
    first_time: Option<gst::ClockTime>,
    is_early: bool,
    has_decoded: bool,
    /// Its packets cannot be matched with frames, so all are decoded.
    is_opaque: bool,
}

struct Opening {
    time: Option<gst::ClockTime>,
    is_open: bool,
    is_decoded: bool,
    /// The keyframe, if it was decoded before it was known what is shown before it.
    frame: Option<Decoded>,
}

/// What to do with a packet.
#[derive(Default)]
struct Verdict {
    route: Option<Route>,
    /// The decoder must first give up its frames, and forget them.
    drains: bool,
    /// The decoder will not have the pictures that were coded before it.
    is_alone: bool,
}

impl PacketFilter {
    pub fn new(
        context: &SourceContext,
        is_live: bool,
        deliver: impl FnMut(Decoded) -> Option<f64> + Send + 'static,
    ) -> Self {
        let SourceSettings { keyframes, detect_fps, .. } = context.consumer.settings();
        let (grid, stats) =
            (detect_fps.map(|fps| Periods::new(fps, is_live)), context.stats.clone());
        let (deliver, stream) = (Box::new(deliver), StreamState::default());
        let needs = context.consumer.needs();
        let reads_ahead = false;
        let state =
            FilterState { keyframes, grid, is_live, reads_ahead, needs, stats, deliver, stream };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Starts to filter the packets of `decoder`, whose codec is that of `caps`.
    pub fn attach(&self, decoder: &DecoderBin, caps: &gst::CapsRef) {
        let FilterState { keyframes, grid, needs: Needs { from_ms, .. }, .. } = *lock(&self.0);
        if !keyframes && grid.is_none() && from_ms == 0.0 {
            return;
        }
        // A Jetson's decoder starts again only with new caps, but can be told to hold nothing back.
        let is_jetson = decoder.chosen.name == jetson::DECODER;
        let (filter, headers) = (self.clone(), Mutex::new(HeaderReader::new(media_type(caps))));
        decoder.entrance.add_probe(gst::PadProbeType::BUFFER, move |entrance, info| {
            let admit = |packet| filter.admit(entrance, packet, &mut lock(&headers), is_jetson);
            if info.buffer_mut().is_none_or(admit) {
                gst::PadProbeReturn::Ok
            } else {
                gst::PadProbeReturn::Handled
            }
        });
        let filter = self.clone();
        on_event(&decoder.entrance, move |entrance, event| {
            if let gst::EventView::Caps(event) = event.view() {
                let stream = &mut lock(&filter.0).stream;
                stream.is_opaque = is_opaque(event.caps());
                if let Some(element) = entrance.parent_element().filter(|_| is_jetson && keyframes)
                    && !stream.is_opaque
                {
                    set_if_present(&element, "disable-dpb", true);
                }
            }
        });
        let (filter, Ok(exit)) = (self.clone(), pad(&decoder.bin, "src")) else { return };
        on_event(&exit, move |_, event| {
            if event.type_() == gst::EventType::Eos {
                filter.finish();
            }
        });
    }

    /// Whether `packet` goes on to the decoder.
    fn admit(
        &self,
        entrance: &gst::Pad,
        packet: &mut gst::Buffer,
        headers: &mut HeaderReader,
        is_jetson: bool,
    ) -> bool {
        let is_flagged = !packet.flags().contains(gst::BufferFlags::DELTA_UNIT);
        let Ok(mut picture) = packet.map_readable().map(|bytes| headers.read(&bytes, is_flagged))
        else {
            return true;
        };
        // Its time does not tell whether it is looked at.
        if headers.is_misdated(packet.pts()) && picture.kind == PictureKind::Disposable {
            picture.kind = PictureKind::Reference;
        }
        let caps = entrance.current_caps().unwrap_or_else(gst::Caps::new_any);
        let showing = Showing::of(entrance, packet).filter(|_| is_shown(packet, media_type(&caps)));
        let mut filter = lock(&self.0);
        let verdict = filter.judge(picture, showing, packet.pts().is_some(), media_type(&caps));
        drop(filter);
        if verdict.drains && !is_jetson {
            decoder::drain(entrance);
        }
        if let Some(Route::Keyframe(number)) = verdict.route {
            let renumbers = verdict.is_alone && picture.kind == PictureKind::OpenKeyframe;
            let bytes = packet.map_readable().ok().filter(|_| renumbers && !is_jetson);
            if let Some(bytes) = bytes.and_then(|bytes| headers.renumbered(&bytes)) {
                packet.make_mut().replace_all_memory(gst::Memory::from_mut_slice(bytes));
            }
            hints::mark(packet.make_mut(), &hints::KEYFRAME, number);
        }
        verdict.route != Some(Route::Withheld)
    }

    pub fn picks_keyframes(&self) -> bool {
        lock(&self.0).keyframes
    }

    /// Says that the packets for `decoder`, which come with `caps`, are read far ahead of their frames.
    pub fn read_ahead(&self, decoder: &DecoderBin, caps: &gst::CapsRef) {
        let state = &mut *lock(&self.0);
        // A recording's first frame keeps its own time.
        (state.reads_ahead, state.stream.offset_ms) = (true, Some(0.0));
        let codec = media_type(caps).to_owned();
        let is_indexed =
            Standard::of(&codec).is_some() && caps.iter().any(|it| it.has_field("codec_data"));
        let (true, Ok(input)) =
            (is_indexed && state.keyframes && !state.needs.packets, pad(&decoder.bin, "sink"))
        else {
            return;
        };
        // There are thousands of packets for each keyframe's time in a decoder, so those that the
        // container has not marked are not even parsed. Only the parser knows how a stream starts.
        let filter = self.clone();
        input.add_probe(gst::PadProbeType::BUFFER, move |input, info| {
            let filter = &mut *lock(&filter.0);
            let is_spare = |packet: &&gst::Buffer| {
                packet.flags().contains(gst::BufferFlags::DELTA_UNIT)
                    && packet.pts().and(packet.duration()).is_some()
                    && filter.stream.group > 1
                    && !filter.stream.is_opaque
            };
            let Some(packet) = info.buffer().filter(is_spare) else {
                return gst::PadProbeReturn::Ok;
            };
            filter.judge(CodedPicture::default(), Showing::of(input, packet), true, &codec);
            gst::PadProbeReturn::Handled
        });
    }

    /// Takes a frame from the decoder.
    pub fn decoded(&self, frame: Decoded) {
        lock(&self.0).decoded(frame);
    }

    /// The stream has broken off, perhaps with minutes of keyframes inside `decoder`.
    pub fn drain(&self, decoder: &DecoderBin) {
        if lock(&self.0).keyframes && !decoder.chosen.is_hardware {
            decoder::drain(&decoder.entrance);
            self.finish();
        }
    }

    /// The stream has ended, and may start again.
    fn finish(&self) {
        let filter = &mut *lock(&self.0);
        filter.close_opening();
        // A decoder that gives nothing has failed, which skipped frames must not hide.
        if filter.stream.has_decoded || !filter.stream.order.awaits_frames() {
            while filter.pass_over() {}
        }
        filter.stream =
            StreamState { is_opaque: filter.stream.is_opaque, ..StreamState::default() };
    }
}

impl FilterState {
    /// A packet without a `showing` gives no frame. One that is not `timed` has only its decoding time.
    fn judge(
        &mut self,
        picture: CodedPicture,
        showing: Option<Showing>,
        is_timed: bool,
        codec: &str,
    ) -> Verdict {
        let time = showing.and_then(|showing| showing.time);
        let leads = self.stream.opening.as_ref().is_some_and(|keyframe| {
            let is_earlier = if is_timed { time < keyframe.time } else { picture.may_lead };
            keyframe.is_open && is_earlier && !picture.is_keyframe()
        });
        let mut drains = !leads && self.close_opening() && self.is_live && !picture.is_keyframe();
        self.count(picture);
        self.stream.has_untimed_packets |= !is_timed;
        if picture.is_keyframe() && time.is_some() {
            self.stream.has_stepped_back |=
                std::mem::replace(&mut self.stream.group_time, time) >= time;
            self.stream.first_time = self.stream.first_time.or(time);
            let since =
                time.zip(self.stream.first_time).and_then(|(at, first)| at.checked_sub(first));
            self.stream.is_early = since.is_some_and(|it| milliseconds(it) < self.needs.from_ms)
                && picture.kind != PictureKind::OpenKeyframe
                && !(self.stream.has_stepped_back || self.stream.has_untimed_packets);
        }
        let StreamState { group, is_opaque, .. } = self.stream;
        let route = match (self.keyframes, picture.is_keyframe()) {
            (true, true) if is_opaque || !self.is_spare(self.stream.last_keyframe, time) => {
                Route::Keyframe(group)
            }
            // Only the decoder knows which of the packets around the start give a frame.
            _ if is_opaque || group == 0 || group == 1 && leads => return Verdict::default(),
            (true, _) => Route::Withheld,
            (false, false) if self.stream.is_early && group > 1 => Route::Withheld,
            (false, _) => {
                let is_still = matches!(codec, "image/jpeg" | "image/png");
                let is_spare = (is_still || picture.kind == PictureKind::Disposable)
                    && !self.stream.has_untimed_packets
                    && !self.needs.wants_picture()
                    && self.is_spare(self.stream.order.before(time, group), time);
                if is_spare { Route::Withheld } else { Route::Decoded }
            }
        };
        let is_decoded = route != Route::Withheld;
        if picture.is_keyframe() && !is_opaque {
            let is_open = picture.kind == PictureKind::OpenKeyframe;
            self.stream.opening = Some(Opening { time, is_open, is_decoded, frame: None });
            drains = self.keyframes && is_decoded && is_open && group > 1;
        }
        if let Route::Keyframe(_) = route {
            self.stream.last_keyframe = time;
        }
        match showing.map(|showing| Routed { showing, route, group }) {
            Some(entry) if is_timed => self.stream.order.insert(entry),
            Some(entry) if self.keyframes => self.stream.order.append(entry, leads),
            _ => {}
        }
        while self.stream.order.has_settled_front() {
            self.pass_over();
        }
        Verdict { route: Some(route), drains, is_alone: self.keyframes && !is_opaque }
    }

    fn count(&mut self, picture: CodedPicture) {
        let StreamState { group, group_packets, .. } = &mut self.stream;
        *group += u64::from(picture.is_keyframe());
        *group_packets = if picture.is_keyframe() { 0 } else { *group_packets + 1 };
        if self.keyframes && *group_packets == LONGEST_GOP {
            let name = &self.stats.name;
            log::warn!("{name}: no keyframe in {LONGEST_GOP} frames; `detect_fps` suits it better");
        }
    }

    /// Whether `detect_fps` is sure to skip a frame at `time` that follows one at `earlier`.
    fn is_spare(&self, earlier: Option<gst::ClockTime>, time: Option<gst::ClockTime>) -> bool {
        // After a step back, the offset of frames from long before may no longer hold.
        let offset_ms =
            self.stream.offset_ms.filter(|_| !(self.reads_ahead && self.stream.has_stepped_back));
        let in_results = |time: Option<_>| Some(milliseconds(time?) + offset_ms?);
        let times = in_results(earlier).zip(in_results(time));
        self.grid.zip(times).is_some_and(|(grid, (earlier, time))| grid.skips_after(earlier, time))
    }

    /// Nothing more is shown before the last keyframe. Says whether that may be inside the decoder.
    fn close_opening(&mut self) -> bool {
        match self.stream.opening.take() {
            Some(Opening { frame: Some(frame), .. }) => {
                self.decoded(frame);
                false
            }
            opening => self.keyframes && opening.is_some_and(|keyframe| keyframe.is_decoded),
        }
    }

    fn decoded(&mut self, mut frame: Decoded) {
        let stream = &mut self.stream;
        // The decoder's guess at a time that it was not given may be that of another packet.
        let is_guess = self.keyframes && (stream.has_untimed_packets || stream.is_opaque);
        let found = stream.order.find(frame.showing.time.filter(|_| !is_guess), frame.keyframe);
        if let Some(opening) = stream.opening.as_mut().filter(|it| it.is_open && self.keyframes)
            && frame.keyframe == Some(stream.group)
        {
            return opening.frame = Some(frame);
        }
        (0..found.unwrap_or(0)).for_each(|_| _ = self.pass_over());
        let entry = found.and_then(|_| self.stream.order.pop());
        // Raw video has no packets, and each of its frames is a keyframe.
        if self.keyframes && (self.stream.group > 0 || self.stream.group_packets > 0) {
            frame.is_wanted = entry.is_some();
            if let Some(entry) = entry.filter(|_| !self.stream.is_opaque) {
                frame.showing = entry.showing;
            }
        }
        self.stream.has_decoded = true;
        let stream_ms = frame.stream_ms().filter(|_| entry.is_some());
        self.stream.offset_ms = (self.deliver)(frame).zip(stream_ms).map(|(at, own)| at - own);
    }

    /// Hands on the first packet if it was withheld; any other was lost in the decoder. False if
    /// there is none.
    fn pass_over(&mut self) -> bool {
        let entry = self.stream.order.pop();
        if let Some(Routed { showing, route: Route::Withheld, .. }) = entry {
            (self.deliver)(Decoded { showing, ..Decoded::default() });
        }
        entry.is_some()
    }
}

/// Fields may be packets of their own, and MPEG-2 and MPEG-4 with B-frames come with packed frames
/// and missing times.
fn is_opaque(caps: &gst::CapsRef) -> bool {
    let Some(fields) = caps.structure(0) else { return true };
    match media_type(caps) {
        "video/x-h264" | "video/x-h265" => decoder::is_interlaced(fields),
        "video/mpeg" => fields.get::<&str>("profile") != Ok("simple"),
        "video/x-vp8" | "video/x-vp9" | "video/x-av1" | "video/x-msmpeg" => false,
        codec => !codec.starts_with("image/"),
    }
}

/// VP8, VP9 and AV1 have pictures that are only references.
fn is_shown(packet: &gst::Buffer, codec: &str) -> bool {
    let is_hidden_vp8 =
        || packet.map_readable().is_ok_and(|it| it.first().is_some_and(|tag| tag & 16 == 0));
    !(packet.flags().contains(gst::BufferFlags::DECODE_ONLY)
        || codec == "video/x-vp8" && is_hidden_vp8())
}
