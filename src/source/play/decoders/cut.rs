//! Cuts a stream of coded frames into runs that decode on their own.
//!
//! In an open GOP, the frames just after a keyframe are shown before it, and refer both to it and
//! to the frames before. So the earlier run gets that keyframe too, as a reference only, and the
//! leading frames are that run's.

/// The fewest frames of a run: enough that restarting a decoder costs little. Each one more takes
/// the memory of a frame for each decoder.
pub const RUN_FRAMES: usize = 48;
/// The same where all are keyframes, as each is several times the work.
pub const RUN_KEYFRAMES: usize = 8;

/// A coded frame, in decoding order.
pub struct Coded<F> {
    pub frame: F,
    /// When it is shown, if it is.
    pub time: Option<u64>,
    /// If decoding can start here: the frame, made fit to be a decoder's first, and whether it
    /// starts an open GOP.
    pub entry: Option<(F, bool)>,
}

/// A run that takes frames, and ends when it is dropped.
pub trait Dealt<F> {
    /// Unless it `is_shown` here, the frame is only a reference.
    fn add(&mut self, frame: F, is_shown: bool);
}

/// Gives each frame to its runs.
pub struct Cutter<F, R> {
    /// The later run gets the leading frames too, as references only. H.264 numbers them with the
    /// rest and so would miss them, while H.265 is made to do without.
    repeats_leading_frames: bool,
    run_frames: usize,
    current: Option<R>,
    frames: usize,
    /// The run before, until it is known to have all of its frames.
    closing: Option<Closing<F, R>>,
}

struct Closing<F, R> {
    run: R,
    /// The next run's first frame, until this run turns out to need it.
    keyframe: Option<F>,
    keyframe_time: u64,
}

impl<F: Clone, R: Dealt<F>> Cutter<F, R> {
    /// A run is cut at the first entry after it has `run_frames`.
    pub fn new(repeats_leading_frames: bool, run_frames: usize) -> Self {
        Self { repeats_leading_frames, run_frames, current: None, frames: 0, closing: None }
    }

    pub fn current(&self) -> Option<&R> {
        self.current.as_ref()
    }

    /// `open` starts the next run, or fails if decoding has been given up.
    pub fn add(
        &mut self,
        Coded { mut frame, time, entry }: Coded<F>,
        open: &mut impl FnMut() -> Option<R>,
    ) {
        let leads = |keyframe_time| entry.is_none() && time.is_some_and(|it| it < keyframe_time);
        self.closing.take_if(|closing| !leads(closing.keyframe_time));
        if let Some(Closing { run, keyframe, .. }) = &mut self.closing {
            keyframe.take().into_iter().for_each(|keyframe| run.add(keyframe, false));
            if let Some(current) = self.current.as_mut().filter(|_| self.repeats_leading_frames) {
                current.add(frame.clone(), false);
            }
            return run.add(frame, true);
        }
        if let (true, Some((entry, is_open)), Some(keyframe_time)) =
            (self.frames >= self.run_frames, entry, time)
        {
            let keyframe = Some(std::mem::replace(&mut frame, entry));
            let run = self.current.take().filter(|_| is_open);
            (self.closing, self.frames) =
                (run.map(|run| Closing { run, keyframe, keyframe_time }), 0);
        }
        self.current = self.current.take().or_else(open);
        if let Some(run) = &mut self.current {
            run.add(frame, true);
            self.frames += usize::from(time.is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use super::*;

    type Listed = Rc<RefCell<Vec<(u64, bool)>>>;

    impl Dealt<u64> for Listed {
        fn add(&mut self, time: u64, is_shown: bool) {
            self.borrow_mut().push((time, is_shown));
        }
    }

    #[test]
    fn runs_deliver_each_frame_once_and_hold_what_it_refers_to() {
        for seed in 0..50 {
            let (mut rng, mut runs) = (fastrand::Rng::with_seed(seed), Vec::new());
            let mut open = || {
                runs.push(Listed::default());
                runs.last().cloned()
            };
            // Rows of B frames, each coded after the frame that follows it; some of those are keyframes.
            let (mut cutter, mut shown, mut anchors) =
                (Cutter::new(seed % 2 == 0, 48), 0, Vec::new());
            while shown < 1_000 {
                let anchor = shown + rng.u64(0..4);
                for time in std::iter::once(anchor).chain(shown..anchor) {
                    let is_entry = time == anchor && rng.u8(..20) == 0;
                    let entry = is_entry.then(|| (time, anchor > shown || rng.bool()));
                    cutter.add(Coded { frame: time, time: Some(time), entry }, &mut open);
                }
                shown = anchor + 1;
                anchors.resize(shown as usize, anchor);
            }

            let delivered = |run: &Listed| {
                let mut times =
                    Vec::from_iter(run.borrow().iter().filter(|it| it.1).map(|it| it.0));
                times.sort();
                times
            };
            assert!(runs.len() > 2);
            assert_eq!(Vec::from_iter(runs.iter().flat_map(delivered)), Vec::from_iter(0..shown));
            for run in &runs {
                let has = |time: u64| run.borrow().iter().any(|packet| packet.0 == time);
                assert!(delivered(run).iter().all(|&it| has(anchors[it as usize])), "seed {seed}");
            }
        }
    }
}
