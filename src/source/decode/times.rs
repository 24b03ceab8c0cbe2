//! Gives pictures the times of their packets, for codecs in which each packet shows one picture
//! and they come out in order.
//!
//! Before GStreamer 1.24, nvcodec expects a packet to decode one picture and show that one. In VP9
//! and AV1 it may also hold hidden pictures, or show an earlier one, and later pictures then get
//! earlier packets' times. The GIF decoder gives every picture the first one's.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use gst::prelude::*;

use crate::base::plugins::on_buffer;
use crate::base::sync::lock;

/// The time and duration of each packet whose picture has not come out yet.
#[derive(Default)]
struct Pending(VecDeque<(gst::ClockTime, Option<gst::ClockTime>)>);

impl Pending {
    fn enter(&mut self, packet: &gst::BufferRef) {
        // The pieces of one packet have its time, or none.
        let is_new = |time: &gst::ClockTime| self.0.back().is_none_or(|last| last.0 != *time);
        self.0.extend(packet.pts().filter(is_new).map(|time| (time, packet.duration())));
    }

    fn stamp(&mut self, picture: &mut gst::Buffer) {
        // A wrong time is always too early, so a later packet's means that pictures were dropped.
        let dropped = self.0.iter().position(|packet| Some(packet.0) == picture.pts());
        self.0.drain(..dropped.unwrap_or(0));
        if let Some((time, duration)) = self.0.pop_front()
            && picture.pts() != Some(time)
        {
            picture.make_mut().set_pts(time);
            picture.make_mut().set_duration(duration);
        }
    }
}

/// Stamps the pictures that pass `exit` from the packets that passed `entrance`.
pub fn restore(entrance: &gst::Pad, exit: &gst::Pad) {
    let pending = Arc::new(Mutex::new(Pending::default()));
    let entered = pending.clone();
    let watched = gst::PadProbeType::BUFFER | gst::PadProbeType::EVENT_FLUSH;
    entrance.add_probe(watched, move |_, info| {
        match info.buffer() {
            Some(packet) => lock(&entered).enter(packet),
            None => lock(&entered).0.clear(),
        }
        gst::PadProbeReturn::Ok
    });
    on_buffer(exit, move |_, picture| lock(&pending).stamp(picture));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::plugins::linked_pads;

    #[test]
    fn pictures_with_stale_times_get_their_own_and_dropped_ones_shift_nothing() {
        gst::init().unwrap();
        let at = |ms: u64| {
            let mut buffer = gst::Buffer::new();
            buffer.make_mut().set_pts(gst::ClockTime::from_mseconds(ms));
            buffer
        };
        let [(entered, _packets), (left, pictures)] =
            [(); 2].map(|()| crossbeam_channel::unbounded());
        let [[source, entrance], [exit, _sink]] = [entered, left].map(|to| linked_pads(|_| {}, to));
        restore(&entrance, &exit);
        let stamped = || Vec::from_iter(pictures.try_iter().map(|it| it.pts().unwrap().mseconds()));
        let push = |pad: &gst::Pad, times: &[u64]| {
            times.iter().for_each(|&ms| _ = pad.push(at(ms)).unwrap());
        };
        push(&source, &[0, 40, 40, 80, 300, 340, 380, 420, 460]);
        push(&exit, &[0, 0, 40, 80, 380, 300]);
        assert_eq!(stamped(), [0, 40, 80, 300, 380, 420]);

        source.push_event(gst::event::FlushStop::new(false));
        source
            .push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
        push(&source, &[0, 40]);
        push(&exit, &[7, 0]);
        assert_eq!(stamped(), [0, 40]);
    }
}
