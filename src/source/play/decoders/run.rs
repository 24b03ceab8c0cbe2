//! A run of packets on its way to a worker, and what comes of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender};
use gst::glib::WeakRef;

use crate::base::sync::Stop;
use crate::source::bus::BusEvent;
use crate::source::decode::hints::Hints;
use crate::source::decode::pixels::Decoded;
use crate::source::play::skip::PacketFilter;

/// Packets that decode without any others. They may still be coming while it is decoded.
pub struct Run {
    pub stream: Arc<Stream>,
    pub hints: Hints,
    pub inputs: Receiver<Input>,
    /// How many packets it has so far.
    pub length: Arc<AtomicU64>,
    /// Dropped once its frames have been handed back.
    pub pending: Sender<()>,
}

/// With the events that hold for it.
#[derive(Clone)]
pub struct Packet {
    pub buffer: gst::Buffer,
    pub caps: gst::Caps,
    pub segment: Option<gst::Event>,
    /// That of its frame.
    pub time: Option<gst::ClockTime>,
}

pub enum Input {
    Packet(Packet),
    /// Others refer to it, but its frame is another run's.
    Reference(Packet),
    /// The decoder must give up its frames, and forget them.
    Drain,
}

pub enum Output {
    /// With the bytes that it takes of the budget.
    Frame(Box<Decoded>, usize),
    Event(BusEvent),
}

/// The video stream of one session, which gets its frames as if its own decoder had made them.
pub struct Stream {
    /// What that decoder was chosen for.
    pub caps: gst::Caps,
    pub is_hardware: bool,
    pub entrance: WeakRef<gst::Pad>,
    pub filter: PacketFilter,
    /// Raised when no more of its frames are wanted.
    pub cancel: Stop,
    pub has_failed: AtomicBool,
}

impl Stream {
    /// Nothing passes a failure, so the frames so far have no gap.
    pub fn take(&self, output: Output) {
        match output {
            _ if self.cancel.is_raised() => {}
            Output::Frame(frame, _) => self.filter.decoded(*frame),
            Output::Event(event) => {
                if let BusEvent::Failed(_) = event {
                    self.has_failed.store(true, Relaxed);
                    self.cancel.raise();
                }
                self.entrance.upgrade().inspect(|entrance| event.post_at(entrance));
            }
        }
    }
}
