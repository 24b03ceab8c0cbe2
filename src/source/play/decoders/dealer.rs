//! Takes a recording's packets as they are about to enter its own decoder, and deals them to the pool
//! in runs. All that comes before and after a decoder is the same with and without it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use crossbeam_channel::{Receiver, Sender, bounded, select};
use gst::prelude::*;

use super::cut::{Coded, Cutter, Dealt, RUN_FRAMES, RUN_KEYFRAMES};
use super::entries::Entries;
use super::pool::Ticket;
use super::run::{Input, Packet, Run, Stream};
use crate::base::error::Result;
use crate::base::plugins::media_type;
use crate::base::sync::{Stop, lock};
use crate::source::decode::decoder::{DecoderBin, is_interlaced};
use crate::source::decode::hints::SharedHints;
use crate::source::decode::pixels::Showing;
use crate::source::play::skip::PacketFilter;

/// Packets that may wait for one worker. A longer run holds the reader up.
const QUEUED_PACKETS: usize = 600;
/// The same in bytes, where a whole file is one run. Such codecs include those for editing, with
/// megabytes in each packet.
const QUEUED_BYTES: usize = 128 << 20;

pub struct Dealer {
    /// A pipeline that has hung is left behind, and must not keep the pool open.
    ticket: Weak<Ticket>,
    stream: Arc<Stream>,
    hints: SharedHints,
    state: Mutex<DealerState>,
}

#[derive(Default)]
struct DealerState {
    /// From the stream's first packet until its end.
    pass: Option<Pass>,
    /// Closes when the last pass has ended and has all of its frames back.
    handed_back: Option<Receiver<()>>,
    /// The stream has broken off.
    is_closed: bool,
}

struct Pass {
    entries: Entries,
    cutter: Cutter<Packet, OpenRun>,
    pending: Sender<()>,
}

/// A run that may get more packets. It ends when this is dropped.
struct OpenRun {
    inputs: Sender<Input>,
    length: Arc<AtomicU64>,
    cancel: Stop,
}

impl Dealer {
    /// Stands before `decoder`, which was built for `caps`, if the pool does better than that.
    pub fn attach(
        ticket: &Arc<Ticket>,
        decoder: &DecoderBin,
        caps: &gst::Caps,
        hints: &SharedHints,
        filter: &PacketFilter,
        cancel: &Stop,
    ) -> Result<Option<Arc<Self>>> {
        if !ticket.admits(&decoder.chosen, caps)? {
            return Ok(None);
        }
        filter.read_ahead(decoder, caps);
        let stream = Arc::new(Stream {
            caps: caps.clone(),
            is_hardware: decoder.chosen.is_hardware,
            entrance: decoder.entrance.downgrade(),
            filter: filter.clone(),
            cancel: cancel.clone(),
            has_failed: false.into(),
        });
        let (ticket, hints) = (Arc::downgrade(ticket), hints.clone());
        let dealer = Arc::new(Self { ticket, stream, hints, state: Mutex::default() });
        let (own, watched) =
            (dealer.clone(), gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_DOWNSTREAM);
        decoder.entrance.add_probe(watched, move |entrance, info| {
            let event = info.event().map(|event| event.type_());
            let is_taken = info.buffer().is_some_and(|packet| own.deal(entrance, packet));
            match event {
                Some(gst::EventType::Eos) => own.end_pass(),
                Some(gst::EventType::SegmentDone) => own.drain(),
                Some(_) => return gst::PadProbeReturn::Ok,
                None => {}
            }
            // What follows the end of a stream takes its frames to be complete.
            if own.stream.cancel.is_raised() {
                info.flow_res = Err(gst::FlowError::Flushing);
            } else if !is_taken {
                return gst::PadProbeReturn::Ok;
            }
            gst::PadProbeReturn::Handled
        });
        Ok(Some(dealer))
    }

    /// The stream has broken off. Waits for the frames of its packets so far.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.end_pass();
    }

    /// Whether one of the pool's decoders has ended the stream.
    pub fn has_failed(&self) -> bool {
        self.stream.has_failed.load(Relaxed)
    }

    /// False if the packet is left to the stream's own decoder.
    fn deal(&self, entrance: &gst::Pad, packet: &gst::Buffer) -> bool {
        let DealerState { pass, handed_back, is_closed } = &mut *lock(&self.state);
        let ticket = self.ticket.upgrade().filter(|ticket| ticket.is_open() && !*is_closed);
        let (Some(ticket), Some(caps)) = (ticket, entrance.current_caps()) else {
            return *is_closed;
        };
        let Pass { entries, cutter, pending } = pass.get_or_insert_with(|| {
            let (pending, closed) = bounded(0);
            *handed_back = Some(closed);
            self.begin_pass(&caps, pending)
        });
        let segment = entrance.sticky_event::<gst::event::Segment>(0).map(gst::Event::from);
        let showing = Showing::of(entrance, packet);
        let time = showing.and_then(|showing| showing.time);
        let depth = queue_depth(media_type(&caps), packet.size());
        let frame = Packet { buffer: packet.clone(), caps, segment, time };
        let entry = entries
            .read(packet)
            .map(|(buffer, is_open)| (Packet { buffer, ..frame.clone() }, is_open));
        let nanoseconds = showing.map(|_| time.map_or(0, gst::ClockTime::nseconds));
        cutter.add(Coded { frame, time: nanoseconds, entry }, &mut || {
            let ((sender, inputs), length) = (bounded(depth), Arc::<AtomicU64>::default());
            let (stream, hints, pending) =
                (self.stream.clone(), *lock(&self.hints), pending.clone());
            ticket.send(Run { stream, hints, inputs, length: length.clone(), pending })?;
            Some(OpenRun { inputs: sender, length, cancel: self.stream.cancel.clone() })
        });
        true
    }

    fn begin_pass(&self, caps: &gst::Caps, pending: Sender<()>) -> Pass {
        let codec = media_type(caps);
        let only_keyframes =
            self.stream.filter.picks_keyframes() && !caps.iter().any(is_interlaced);
        let entries = Entries::new(codec, self.stream.is_hardware || only_keyframes);
        let are_all_keyframes = only_keyframes || codec == "image/jpeg";
        let run_frames = if are_all_keyframes { RUN_KEYFRAMES } else { RUN_FRAMES };
        Pass { entries, cutter: Cutter::new(codec == "video/x-h264", run_frames), pending }
    }

    fn drain(&self) {
        let state = lock(&self.state);
        state
            .pass
            .iter()
            .flat_map(|pass| pass.cutter.current())
            .for_each(|it| it.send(Input::Drain));
    }

    /// Lets the next recording's runs start, and waits for the frames of this one's.
    fn end_pass(&self) {
        let mut state = lock(&self.state);
        if state.pass.take().is_some() {
            self.ticket.upgrade().iter().filter(|it| it.turn.is_some()).for_each(|it| it.close());
        }
        let Some(handed_back) = state.handed_back.clone() else { return };
        drop(state);
        select! {
            recv(handed_back) -> _ => {}
            recv(self.stream.cancel.channel()) -> _ => {}
        }
    }
}

/// How many packets may wait in a run of `codec` whose first has `bytes`.
fn queue_depth(codec: &str, bytes: usize) -> usize {
    let fitting = QUEUED_BYTES.checked_div(bytes).filter(|_| !Entries::knows(codec));
    fitting.unwrap_or(QUEUED_PACKETS).clamp(1, QUEUED_PACKETS)
}

impl OpenRun {
    fn send(&self, input: Input) {
        select! {
            send(self.inputs, input) -> _ => {}
            recv(self.cancel.channel()) -> _ => {}
        }
    }
}

impl Dealt<Packet> for OpenRun {
    fn add(&mut self, packet: Packet, is_shown: bool) {
        self.length.fetch_add(is_shown.into(), Relaxed);
        self.send(if is_shown { Input::Packet(packet) } else { Input::Reference(packet) });
    }
}
