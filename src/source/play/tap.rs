//! Passes a stream's packets on for clips. Each waits until a frame that needed it has got its time,
//! as only that ties the stream's clock to the results'.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use gst::prelude::*;

use crate::base::plugins::on_buffer;
use crate::base::sync::lock;
use crate::frame::Packet;
use crate::source::FrameConsumer;
use crate::source::decode::pixels::milliseconds;

/// More than any decoder holds, and than a pool of them is ahead.
const MOST_WAITING: [usize; 2] = [10_000, 200_000];
/// How far past the oldest packet a frame's own is sought. Times may start again further on.
const NEAR: usize = 64;

/// Clones share the packets.
#[derive(Clone, Default)]
pub struct PacketTap(Arc<Mutex<VecDeque<Waiting>>>);

struct Waiting {
    buffer: gst::Buffer,
    caps: gst::Caps,
    /// In the stream, in milliseconds.
    time: Option<f64>,
}

impl PacketTap {
    /// Collects what passes `pad`.
    pub fn attach(&self, pad: &gst::Pad, reads_ahead: bool) {
        let waiting = self.0.clone();
        lock(&waiting).clear();
        on_buffer(pad, move |pad, buffer| {
            if let Some(caps) = pad.current_caps() {
                let (time, mut waiting) = (running_time(pad, buffer), lock(&waiting));
                if waiting.len() == MOST_WAITING[usize::from(reads_ahead)] {
                    waiting.pop_front();
                }
                waiting.push_back(Waiting { buffer: buffer.clone(), caps, time });
            }
        });
    }

    /// Passes on the packets up to that of the frame that the stream shows at `shown`, and the
    /// results at `pts_ms`.
    pub fn release(
        &self,
        shown: Option<f64>,
        pts_ms: f64,
        epoch: u32,
        consumer: &dyn FrameConsumer,
    ) {
        let mut waiting = lock(&self.0);
        let own = waiting.iter().take(NEAR).position(|packet| packet.time == shown);
        // It may have left already, before a B-frame's, or bear another time than its frame.
        let is_due = |packet: &&Waiting| packet.time <= shown;
        let due = || waiting.iter().take(NEAR).take_while(is_due).count();
        let count = own.map_or_else(due, |own| own + 1);
        for Waiting { buffer, caps, time } in waiting.drain(..count) {
            let pts_ms = pts_ms + time.zip(shown).map_or(0.0, |(time, shown)| time - shown);
            consumer.packet(Packet { buffer, caps, epoch, pts_ms });
        }
    }

    /// Forgets the oldest packet, as another decoder has delivered its frame.
    pub fn pass_over(&self) {
        lock(&self.0).pop_front();
    }
}

/// It is negative for a packet that an edit list hides.
fn running_time(pad: &gst::Pad, packet: &gst::Buffer) -> Option<f64> {
    let event = pad.sticky_event::<gst::event::Segment>(0)?;
    let segment = event.segment().downcast_ref::<gst::ClockTime>()?;
    Some(match segment.to_running_time_full(packet.pts().or(packet.dts())?)? {
        gst::Signed::Positive(time) => milliseconds(time),
        gst::Signed::Negative(time) => -milliseconds(time),
    })
}
