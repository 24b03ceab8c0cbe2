//! `motion`: whether anything moves. The frame is shrunk where it is, which may be on the GPU, and
//! cut into cells, whose mean colours are compared with a background.

mod background;
mod overlay;
#[cfg(test)]
mod tests;

use crate::base::error::Result;
use crate::base::geometry::{Region, Size};
use crate::config::IgnoreConfig;
use crate::frame::{Frame, Raster};
use background::{Background, CELL, Cell, cells_of};
use overlay::Overlay;

/// The longest side of the shrunk picture. A cell of a 1080p frame is then 16 pixels wide.
const SIDE: u32 = 480;
/// A still scene is inferred this often.
const LONGEST_PAUSE_MS: f64 = 2000.0;
/// Inference goes on for this long after a motion, so that tracks come to rest or end.
const AFTERMATH_MS: f64 = 500.0;

/// Watches one source.
pub struct MotionGate {
    roi: Option<[f64; 4]>,
    ignored: Vec<IgnoreConfig>,
    view: Option<Watched>,
    /// The times of the last frame, and of the last that was inferred.
    seen_ms: Option<f64>,
    woken_ms: f64,
    awake_until_ms: f64,
}

/// What holds for frames of one size.
struct Watched {
    frame: Size,
    is_watched: Vec<bool>,
    background: Background,
    overlay: Overlay,
}

impl MotionGate {
    pub fn new(roi: Option<[f64; 4]>) -> Self {
        Self {
            roi,
            ignored: Vec::new(),
            view: None,
            seen_ms: None,
            woken_ms: f64::NEG_INFINITY,
            awake_until_ms: f64::NEG_INFINITY,
        }
    }

    /// Takes the source's `[[ignore]]` areas. One that is only for some classes is still watched.
    pub fn ignore(&mut self, ignored: Vec<IgnoreConfig>) {
        if ignored != self.ignored {
            (self.ignored, self.view, self.seen_ms) = (ignored, None, None);
        }
    }

    /// Whether to infer the source's next frame, whose [`cells`] may be `known`.
    pub fn wakes(&mut self, frame: &Frame, known: Option<Vec<Cell>>, pts_ms: f64) -> Result<bool> {
        if self.view.take_if(|view| view.frame != frame.size()).is_some() {
            self.seen_ms = None;
        }
        let view =
            self.view.get_or_insert_with(|| Watched::new(frame.size(), self.roi, &self.ignored));
        let now = known.map_or_else(|| cells(frame, self.roi), Ok)?;
        match self.seen_ms.replace(pts_ms) {
            Some(seen_ms) => {
                let changed = view.background.compare(&now, pts_ms - seen_ms);
                let changed = changed.into_iter().filter(|&cell| view.is_watched[cell]);
                let changed = view.overlay.leave_out(changed, pts_ms - seen_ms);
                if !changed.is_empty() {
                    // A digit that is not yet known to be the clock's costs only its own frame.
                    let may_be_clock = changed.iter().all(|&cell| view.overlay.may_cover(cell));
                    let until_ms = if may_be_clock { pts_ms } else { pts_ms + AFTERMATH_MS };
                    self.awake_until_ms = self.awake_until_ms.max(until_ms);
                }
            }
            None => {
                view.background.start(now);
                // A track needs a few frames to start.
                let is_first = self.woken_ms == f64::NEG_INFINITY;
                self.awake_until_ms = if is_first { pts_ms + AFTERMATH_MS / 2.0 } else { pts_ms };
            }
        }
        // Half a millisecond allows for the rounding of times.
        let wakes =
            pts_ms <= self.awake_until_ms || pts_ms + 0.5 >= self.woken_ms + LONGEST_PAUSE_MS;
        if wakes {
            self.woken_ms = pts_ms;
        }
        Ok(wakes)
    }
}

/// The part of a frame that is watched, and its columns and rows of cells.
fn grid(frame: Size, roi: Option<[f64; 4]>) -> (Region, Size) {
    let region = Region::of_fractions(frame, roi);
    let longest = region.size.width.max(region.size.height).max(SIDE);
    let cells = |side: u32| (side * SIDE / longest / CELL as u32).max(1);
    (region, Size::new(cells(region.size.width), cells(region.size.height)))
}

/// This is most of the work, and needs no other frame, so a pool's decoders do it side by side.
pub fn cells(frame: &Frame, roi: Option<[f64; 4]>) -> Result<Vec<Cell>> {
    let (region, Size { width, height }) = grid(frame.size(), roi);
    let mut raster = Raster::rgb(Size::new(width * CELL as u32, height * CELL as u32));
    raster.stretch(region);
    Ok(cells_of(&frame.render(&raster)?, width as usize))
}

impl Watched {
    fn new(frame: Size, roi: Option<[f64; 4]>, ignored: &[IgnoreConfig]) -> Self {
        let (region, cells) = grid(frame, roi);
        // The middle of a column or row of cells, as a fraction of the frame.
        let middle = |axis: usize, index: u32, count: u32, side: u32| {
            let pixels = region.range(axis);
            let inside = (f64::from(index) + 0.5) / f64::from(count) * pixels.len() as f64;
            (f64::from(pixels.start) + inside) / f64::from(side)
        };
        let columns =
            Vec::from_iter((0..cells.width).map(|x| middle(0, x, cells.width, frame.width)));
        let rows =
            Vec::from_iter((0..cells.height).map(|y| middle(1, y, cells.height, frame.height)));
        let points = rows.iter().flat_map(|&y| columns.iter().map(move |&x| [x, y]));
        Self {
            frame,
            is_watched: points.map(|at| !ignored.iter().any(|area| area.hides(at))).collect(),
            background: Background::default(),
            overlay: Overlay::new(columns.len(), &rows),
        }
    }
}
