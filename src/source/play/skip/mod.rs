//! Leaves out frames on purpose. The `filter` keeps packets from the decoder; the [`Skipper`] takes
//! each frame after that, with or without pixels, and says which the models see.
//!
//! A skipped frame is only counted, unless it gets a result (`fill`) or a sink shows it. Then it goes
//! to the consumer in its turn, with a slot that is not one of the models'.

mod filter;
mod grid;
mod order;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub use filter::PacketFilter;

use super::motion::MotionGate;
use crate::base::error::Result;
use crate::base::pool::{Lease, Pool, Slot};
use crate::frame::{Frame, FrameMeta, Staged};
use crate::source::context::{Needs, SourceContext};
use crate::source::decode::pixels::Decoded;
use grid::Periods;

/// Skipped frames that may wait for an earlier frame's result: with pixels, and without.
const SLOTS: [usize; 2] = [32, 1024];

const FRAMES_BETWEEN_LOOKS: u64 = 32;

/// Chooses among one source's frames, which it is given in order.
pub struct Skipper {
    context: SourceContext,
    needs: Needs,
    /// It must never wait for a slot.
    is_live: bool,
    grid: Option<Periods>,
    motion: Option<MotionGate>,
    /// How many frames were examined for motion.
    examined: u64,
    /// Those of the frame that is being sent, if they are known.
    cells: Option<Vec<[f32; 3]>>,
    fill: bool,
    slots: [Pool; 2],
    /// With `fill`: what stands in for the pixels that a skipped frame does not bring.
    last: Option<Frame>,
    /// Skipped frames that wait for an earlier one to be sent, or for the first pixels.
    held: VecDeque<HeldFrame>,
    /// A frame that was taken waits for a slot, and the skipped ones after it must wait too.
    pub is_behind: bool,
}

struct HeldFrame {
    meta: FrameMeta,
    frame: Option<Frame>,
    slot: Slot,
}

impl Skipper {
    /// The times of a camera's frames may `jitter`.
    pub fn new(context: &SourceContext, is_live: bool, jitters: bool) -> Self {
        let settings = context.consumer.settings();
        let skips = settings.skips_frames();
        let pool = |slots| Pool::new(if skips { slots } else { 0 }, context.pool.allocator());
        Self {
            context: context.clone(),
            needs: context.consumer.needs(),
            is_live,
            grid: settings.detect_fps.map(|fps| Periods::new(fps, jitters)),
            motion: settings.motion.then(|| MotionGate::new(settings.roi)),
            examined: 0,
            cells: None,
            fill: skips && settings.fill,
            slots: SLOTS.map(pool),
            last: None,
            held: VecDeque::new(),
            is_behind: false,
        }
    }

    /// Whether the next frame is to be given to [`Self::send`], and not to [`Self::skip`].
    pub fn takes(&mut self, pts_ms: f64) -> bool {
        self.grid.as_mut().is_none_or(|grid| grid.takes(pts_ms))
    }

    /// [`Self::send`] for a decoder's frame.
    pub(super) fn send_decoded(
        &mut self,
        mut pixels: Decoded,
        meta: FrameMeta,
        lease: Lease,
    ) -> Result<bool> {
        self.cells = pixels.cells.take();
        let (frame, slot) = pixels.fill(lease, &self.context.gpu)?;
        self.send(Staged { meta: FrameMeta { staged: Instant::now(), ..meta }, frame, slot })
    }

    /// [`Self::skip`] for a decoder's frame.
    pub(super) fn skip_decoded(&mut self, pixels: Decoded, meta: FrameMeta) -> Result<bool> {
        let (gpu, has_pixels) = (self.context.gpu.clone(), pixels.memory.is_some());
        self.skip(meta, has_pixels.then_some(|lease| pixels.keepable()?.fill(lease, &gpu)))
    }

    /// Sends a frame to the models, if it moves. False once no more frames are wanted.
    pub fn send(&mut self, mut staged: Staged) -> Result<bool> {
        let Staged { meta, frame, slot } = &mut staged;
        if let Some(motion) = &mut self.motion {
            // A reload may have changed the areas.
            if self.examined.is_multiple_of(FRAMES_BETWEEN_LOOKS) {
                motion.ignore(self.context.consumer.settings().ignores);
            }
            self.examined += 1;
            meta.skipped = !motion.wakes(frame, self.cells.take(), meta.pts_ms)?;
        }
        if self.fill && !(meta.skipped && self.last.is_some()) {
            self.last = Some(frame.keepable()?);
        }
        let number = meta.frame;
        let is_open = self.release(|held| held.meta.frame < number);
        if !meta.skipped {
            return Ok(self.context.consumer.frame(staged) && self.go_on() && is_open);
        }
        if self.fill || self.needs.wants_picture() {
            if let Some(own) = self.slots[0].try_take() {
                *slot = own.into_slot();
            }
            let Staged { meta, frame, slot } = staged;
            self.held.push_front(HeldFrame { meta, frame: Some(frame.keepable()?), slot });
        } else {
            self.count(1);
        }
        Ok(self.go_on() && is_open)
    }

    /// Skips a frame. `stage` is called for its pixels if it has any and they are wanted. False once
    /// no more frames are.
    pub fn skip(
        &mut self,
        meta: FrameMeta,
        stage: Option<impl FnOnce(Lease) -> Result<(Frame, Slot)>>,
    ) -> Result<bool> {
        let is_shown = self.needs.wants_picture() || self.fill && self.last.is_none();
        let stage = stage.filter(|_| is_shown);
        let pool = &self.slots[usize::from(stage.is_none())];
        let lease = match stage.is_some() || self.fill {
            false => None,
            true if self.is_live || !self.held.is_empty() => pool.try_take(),
            true => pool.take(&self.context.stop),
        };
        let (frame, slot) = match (lease, stage) {
            (Some(lease), Some(stage)) => stage(lease).map(|(frame, slot)| (Some(frame), slot))?,
            (Some(lease), None) => (None, lease.into_slot()),
            (None, _) => {
                self.count(1);
                return Ok(true);
            }
        };
        if self.fill && frame.is_some() {
            self.last.clone_from(&frame);
        }
        self.held.push_back(HeldFrame { meta: FrameMeta { skipped: true, ..meta }, frame, slot });
        Ok(self.is_behind || self.go_on())
    }

    /// No frame that was taken waits any longer.
    pub fn go_on(&mut self) -> bool {
        self.is_behind = false;
        self.release(|_| true)
    }

    fn release(&mut self, is_due: impl Fn(&HeldFrame) -> bool) -> bool {
        while let Some(held) = self.held.front().filter(|held| is_due(held))
            && let Some(frame) = held.frame.as_ref().or(self.last.as_ref()).cloned()
            && let Some(HeldFrame { meta, slot, .. }) = self.held.pop_front()
        {
            if !self.context.consumer.frame(Staged { meta, frame, slot }) {
                return false;
            }
        }
        true
    }

    /// The consumer counts those that it gets.
    fn count(&self, skipped: usize) {
        self.context.stats.skipped.fetch_add(skipped as u64, Relaxed);
    }
}

impl Drop for Skipper {
    fn drop(&mut self) {
        self.count(self.held.len());
    }
}
