//! Lists a stream's packets in the order in which they are shown, so that those which are kept from
//! the decoder can take their places among the frames that come out of it.

use std::collections::VecDeque;

use crate::source::decode::pixels::Showing;

/// No codec shows a picture further than this from where it is coded.
const MOST_REORDERED: usize = 16;
/// More than a decoder with a thread for each of many keyframes holds back.
const MOST_LISTED: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Withheld,
    Decoded,
    /// Decoded, with its number among the keyframes.
    Keyframe(u64),
}

#[derive(Debug, Clone, Copy)]
pub struct Routed {
    pub showing: Showing,
    pub route: Route,
    /// Counts the keyframes coded up to it. Times may start again at one, so nothing is sorted past it.
    pub group: u64,
}

#[derive(Default)]
pub struct DisplayOrder {
    entries: VecDeque<Routed>,
    /// The time of the last entry that has left.
    left: Option<gst::ClockTime>,
}

impl DisplayOrder {
    /// Where a packet of `group` belongs that is shown at `time`.
    fn place(&self, time: Option<gst::ClockTime>, group: u64) -> usize {
        let is_later = |entry: &&Routed| entry.group == group && entry.showing.time > time;
        let recent = self.entries.iter().rev().take(time.map_or(0, |_| MOST_REORDERED));
        self.entries.len() - recent.take_while(is_later).count()
    }

    /// The time of the packet that is shown just before such a one, of those so far.
    pub fn before(&self, time: Option<gst::ClockTime>, group: u64) -> Option<gst::ClockTime> {
        let earlier = self.place(time, group).checked_sub(1);
        earlier.map_or(self.left, |earlier| self.entries[earlier].showing.time)
    }

    /// Lists a packet by its time.
    pub fn insert(&mut self, entry: Routed) {
        self.entries.insert(self.place(entry.showing.time, entry.group), entry);
        if self.entries.len() > MOST_LISTED {
            self.entries.pop_front();
        }
    }

    /// Lists a packet that bears only the time of its decoding. The nth picture that is shown gets
    /// the nth such time, so one that `leads` the keyframe before it changes places with that.
    pub fn append(&mut self, mut entry: Routed, leads: bool) {
        if let Some(keyframe) = self.entries.back_mut().filter(|_| leads) {
            std::mem::swap(&mut keyframe.route, &mut entry.route);
        }
        self.entries.push_back(entry);
    }

    /// The position of the packet that a decoded frame came from, by its time or else its number.
    pub fn find(&self, time: Option<gst::ClockTime>, keyframe: Option<u64>) -> Option<usize> {
        let by_time = |entry: &Routed| entry.route != Route::Withheld && entry.showing.time == time;
        let by_number =
            |number| self.entries.iter().position(|it| it.route == Route::Keyframe(number));
        time.and_then(|_| self.entries.iter().position(by_time)).or_else(|| by_number(keyframe?))
    }

    /// Whether the first packet is withheld, and no packet can come any more that is shown before it.
    pub fn has_settled_front(&self) -> bool {
        self.entries.len() > MOST_REORDERED && self.entries[0].route == Route::Withheld
    }

    pub fn pop(&mut self) -> Option<Routed> {
        self.entries.pop_front().inspect(|entry| self.left = entry.showing.time)
    }

    pub fn awaits_frames(&self) -> bool {
        self.entries.iter().any(|entry| entry.route != Route::Withheld)
    }
}
