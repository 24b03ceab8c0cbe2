//! Makes the store's pictures, on threads of their own. An object's best view so far is held as a
//! frame, and cut out only once no better one has come for a while.

use std::cell::RefCell;

use crossbeam_channel::{Receiver, bounded};

use crate::base::ahead::Ahead;
use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::base::report::FrameReport;
use crate::frame::{FORESIGHT_MS, Frame};
use crate::store::objects::{Jpeg, View};

pub const JPEG_QUALITY: u8 = 85;
const LONGEST_SIDE: f32 = 320.0;
/// A view is cut out once it has been the best for this long.
const HOLD_MS: f64 = 1_500.0;
/// It replaces the one in the store after this long, or at its object's end.
const SETTLED_MS: f64 = 5_000.0;
/// Beyond this many frames of one source, the oldest views are cut out early.
const MOST_FRAMES: usize = 8;
const QUEUED_JOBS: usize = 32;

/// The threads, which end with it.
pub struct Workers {
    jobs: RefCell<Ahead<()>>,
    pub blurs: bool,
}

impl Workers {
    pub fn new(threads: usize, blurs: bool) -> Self {
        Self { jobs: Ahead::new("store pictures", threads).into(), blurs }
    }

    /// Jobs start in order. One that fails gives nothing, as counting goes on without its picture.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Receiver<T> {
        let ((done, outcome), mut jobs) = (bounded(1), self.jobs.borrow_mut());
        let added = jobs.add(move || job().map(|made| drop(done.send(made))));
        let ended = std::iter::from_fn(|| jobs.take_ready(QUEUED_JOBS));
        for error in ended.chain([added]).filter_map(Result::err) {
            log::warn!("the store lacks a picture: {error}");
        }
        outcome
    }
}

/// A frame that, with `blur`, also comes to hide what the next ones show.
pub struct HeldFrame {
    pub frame: Frame,
    pts_ms: f64,
    age_ms: f64,
}

impl HeldFrame {
    pub fn new(frame: &Frame, report: &FrameReport) -> Self {
        Self { frame: frame.clone(), pts_ms: report.pts_ms, age_ms: 0.0 }
    }

    /// Takes each later report.
    pub fn foresee(&mut self, later: &FrameReport) {
        if self.age_ms < FORESIGHT_MS && !later.to_hide.is_empty() {
            self.frame = self.frame.clone().foreseeing(&later.to_hide);
        }
        self.age_ms = later.pts_ms - self.pts_ms;
    }

    pub fn is_ready(&self, workers: &Workers) -> bool {
        !workers.blurs || self.age_ms >= FORESIGHT_MS
    }
}

/// One object's.
#[derive(Default)]
pub struct Thumbnail {
    held: Option<(View, HeldFrame)>,
    /// A view that is being cut out or has been.
    made: Option<(View, Receiver<Jpeg>)>,
    is_stored: bool,
}

impl Thumbnail {
    /// Takes a view that is better than any before.
    pub fn offer(&mut self, view: View, frame: HeldFrame) {
        self.held = Some((view, frame));
    }

    pub fn is_offered(&self) -> bool {
        self.held.is_some() || self.made.is_some()
    }

    /// Takes a source's next report, for all of its objects.
    pub fn advance<'a>(
        all: impl Iterator<Item = &'a mut Self>,
        report: &FrameReport,
        workers: &Workers,
    ) {
        let mut holding = Vec::from_iter(all.filter(|it| it.held.is_some()));
        let mut ages = Vec::new();
        for (_, frame) in holding.iter_mut().filter_map(|it| it.held.as_mut()) {
            frame.foresee(report);
            ages.push(frame.age_ms);
        }
        ages.sort_by(f64::total_cmp);
        ages.dedup();
        let limit_ms = ages.get(MOST_FRAMES).map_or(HOLD_MS, |age_ms| age_ms.min(HOLD_MS));
        let is_due = |(_, it): &(View, HeldFrame)| it.age_ms >= limit_ms && it.is_ready(workers);
        for thumbnail in holding.into_iter().filter(|it| it.held.as_ref().is_some_and(is_due)) {
            thumbnail.cut_out(workers);
        }
    }

    /// Before a commit. A kill must leave no object without a picture, so its first does not wait.
    pub fn hurry(&mut self, workers: &Workers) {
        if !self.is_stored && self.held.as_ref().is_some_and(|(_, frame)| frame.is_ready(workers)) {
            self.cut_out(workers);
        }
    }

    pub fn cut_out(&mut self, workers: &Workers) {
        let Some((view, HeldFrame { frame, .. })) = self.held.take() else { return };
        let (bbox, is_blurred) = (view.bbox, workers.blurs);
        let jpeg = workers.run(move || {
            let Size { width, height } = Region::of_box(frame.size(), bbox.map(f64::from)).size;
            let sides = [width as f32 * frame.layout().upright_aspect(), height as f32];
            let scale = (LONGEST_SIDE / sides[0].max(sides[1])).min(1.0);
            let [width, height] = sides.map(|side| ((side * scale).round() as u32).max(1));
            let bytes = frame.crop(bbox, Size::new(width, height))?.to_jpeg(JPEG_QUALITY)?;
            Ok(Jpeg { bytes, is_blurred })
        });
        self.made = Some((view, jpeg));
    }

    /// Waits for the picture that the store is due at `now_ms`, if there is one.
    pub fn take(&mut self, now_ms: i64) -> Option<(View, Jpeg)> {
        let is_due = |(view, _): &mut (View, _)| {
            !self.is_stored || now_ms.saturating_sub(view.time_ms) as f64 >= SETTLED_MS
        };
        let (view, jpeg) = self.made.take_if(is_due)?;
        self.is_stored = true;
        Some((view, jpeg.recv().ok()?))
    }
}
