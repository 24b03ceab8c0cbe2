//! Cuts a stream of coded frames into parts that decode on their own.
//!
//! In an open GOP, the frames just after a keyframe are shown before it, and refer both to it and
//! to the frames before. So the earlier part gets that keyframe too, as a reference only, and the
//! leading frames are that part's.

use std::sync::{Arc, Mutex};

use crate::base::sync::lock;

/// Long enough that restarting a decoder costs little, and short enough to spread a file evenly.
pub const PART_FRAMES: usize = 120;
/// The same for a file of which only the keyframes are decoded, as each is several times the work.
pub const PART_KEYFRAMES: usize = 24;

/// In nanoseconds.
pub type SharedTime = Arc<Mutex<Option<u64>>>;

/// A coded frame, in decoding order.
pub struct Coded<F> {
    pub frame: F,
    /// When it is shown, if it is.
    pub time: Option<u64>,
    /// If decoding can start here: the frame, made fit to be a decoder's first.
    pub entry: Option<F>,
}

/// A coded frame for a worker.
pub struct PartPacket<F> {
    pub frame: F,
    /// The last time that the earlier parts show. It is final before this part's first picture is
    /// out of its decoder.
    pub follows: SharedTime,
    /// Another part delivers the picture.
    pub is_reference_only: bool,
}

/// Gives each frame to its parts. A part is a function `P` that takes them, and ends when dropped.
pub struct Cutter<F, P> {
    /// The later part gets the leading frames too, as references only. H.264 numbers them with the
    /// rest and so would miss them, while H.265 is made to do without.
    repeats_leading_frames: bool,
    part_frames: usize,
    /// The last time that is shown so far, and the last before the current part.
    latest: Option<u64>,
    follows: SharedTime,
    current: Option<P>,
    frames: usize,
    /// The part before, until it is known to have all of its frames.
    closing: Option<Closing<F, P>>,
}

struct Closing<F, P> {
    part: P,
    /// The next part's first frame, until this part turns out to need it.
    keyframe: Option<F>,
    keyframe_time: u64,
}

impl<F: Clone, P: FnMut(PartPacket<F>)> Cutter<F, P> {
    pub fn new(repeats_leading_frames: bool, part_frames: usize) -> Self {
        let (latest, follows) = Default::default();
        Self {
            repeats_leading_frames,
            part_frames,
            latest,
            follows,
            current: None,
            frames: 0,
            closing: None,
        }
    }

    /// `open` starts the next part, or fails if decoding has been given up.
    pub fn add(
        &mut self,
        Coded { frame, time, entry }: Coded<F>,
        open: &mut impl FnMut() -> Option<P>,
    ) {
        let packet =
            |frame, follows, is_reference_only| PartPacket { frame, follows, is_reference_only };
        self.closing.take_if(|closing| time.is_none_or(|time| time >= closing.keyframe_time));
        if let Some(Closing { part, keyframe, .. }) = &mut self.closing {
            let latest = lock(&self.follows).max(time);
            *lock(&self.follows) = latest;
            if let Some(keyframe) = keyframe.take() {
                part(packet(keyframe, SharedTime::default(), true));
            }
            if let Some(current) = self.current.as_mut().filter(|_| self.repeats_leading_frames) {
                current(packet(frame.clone(), self.follows.clone(), true));
            }
            return part(packet(frame, SharedTime::default(), false));
        }
        let (mut frame, is_shown_entry) = (frame, entry.is_some() && time.is_some());
        if let (true, Some(entry), Some(keyframe_time)) =
            (self.frames >= self.part_frames, entry, time)
        {
            let keyframe = Some(std::mem::replace(&mut frame, entry));
            self.closing =
                self.current.take().map(|part| Closing { part, keyframe, keyframe_time });
            (self.frames, self.follows) = (0, Arc::new(Mutex::new(self.latest)));
        }
        self.latest = self.latest.max(time);
        self.current = self.current.take().or_else(open);
        if let Some(part) = &mut self.current {
            part(packet(frame, self.follows.clone(), false));
            // Every part shows a keyframe, whose pixels skipped frames can go with.
            self.frames += usize::from(self.frames > 0 || is_shown_entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn parts_deliver_each_frame_once_and_hold_what_it_refers_to() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let parts = RefCell::new(Vec::<Vec<PartPacket<u64>>>::new());
            let mut open = || {
                parts.borrow_mut().push(Vec::new());
                let (parts, index) = (&parts, parts.borrow().len() - 1);
                Some(move |packet| parts.borrow_mut()[index].push(packet))
            };
            // Runs of B frames, each coded after the frame that follows it; some of those are keyframes.
            let (mut cutter, mut shown, mut anchors) =
                (Cutter::new(seed % 2 == 0, PART_FRAMES), 0, Vec::new());
            while shown < 1_000 {
                let anchor = shown + rng.u64(0..4);
                for time in std::iter::once(anchor).chain(shown..anchor) {
                    let entry = (time == anchor && rng.u8(..20) == 0).then_some(time);
                    cutter.add(Coded { frame: time, time: Some(time), entry }, &mut open);
                }
                shown = anchor + 1;
                anchors.resize(shown as usize, anchor);
            }

            let parts = parts.borrow();
            let delivered = |part: &Vec<PartPacket<u64>>| {
                let own = part.iter().filter(|packet| !packet.is_reference_only);
                let mut times = Vec::from_iter(own.map(|packet| packet.frame));
                times.sort();
                times
            };
            assert!(parts.len() > 2);
            assert_eq!(Vec::from_iter(parts.iter().flat_map(delivered)), Vec::from_iter(0..shown));
            for part in parts.iter() {
                let follows = part.iter().filter_map(|packet| *lock(&packet.follows)).max();
                assert_eq!(follows, delivered(part)[0].checked_sub(1), "seed {seed}");
                let has = |time: &u64| part.iter().any(|packet| packet.frame == *time);
                assert!(
                    delivered(part).iter().all(|time| has(&anchors[*time as usize])),
                    "seed {seed}"
                );
            }
        }
    }
}
