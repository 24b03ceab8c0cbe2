//! A source's annotated picture, made only when a viewer asks for one.
//!
//! Each request fetches one picture, so a slow viewer just asks less often, and with no viewer no
//! frame carries its pixels.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use crate::config::Config;
use crate::error::{Context, Result};
use crate::geometry::Size;
use crate::layout::Layout;
use crate::sink::Delivery;
use crate::sink::draw::{Canvas, Painter};
use crate::sync::lock;
use crate::telemetry::{SourceState, SourceStats};

const JPEG_QUALITY: u8 = 82;
/// The least time between two pictures of one source.
const SOURCE_GAP: Duration = Duration::from_millis(66);
/// The least time between two pictures of any sources.
const OVERALL_GAP: Duration = Duration::from_millis(16);
/// After this long without a frame, the viewer gets the last picture again.
const FRAME_WAIT: Duration = Duration::from_secs(5);

/// Spaces out all sources' pictures, so that any number of viewers cost at most half a core.
pub struct Budget {
    next_turn: Mutex<Instant>,
    gap: Mutex<Duration>,
}

impl Budget {
    pub fn new() -> Self {
        Self { next_turn: Mutex::new(Instant::now()), gap: Mutex::new(OVERALL_GAP) }
    }

    fn take_turn(&self) -> Instant {
        let mut next_turn = lock(&self.next_turn);
        let turn = Instant::now().max(*next_turn);
        *next_turn = turn + *lock(&self.gap);
        turn
    }

    /// Takes note of how long a picture took.
    fn charge(&self, work: Duration) {
        let mut gap = lock(&self.gap);
        *gap = OVERALL_GAP.max((*gap * 3 + work * 2) / 4);
    }
}

pub struct Preview {
    stats: Arc<SourceStats>,
    budget: Arc<Budget>,
    painter: Mutex<Painter>,
    /// The request that is waiting for a frame.
    waiting: Mutex<Option<oneshot::Sender<Arc<Delivery>>>>,
    /// Locked while a picture is made, so a source has at most one frame held.
    last: tokio::sync::Mutex<Option<Made>>,
}

struct Made {
    jpeg: Bytes,
    asked: Instant,
    done: Instant,
}

impl Preview {
    pub fn new(config: &Config, stats: Arc<SourceStats>, budget: Arc<Budget>) -> Self {
        let painter = Mutex::new(Painter::new(config, &stats.name));
        Self { stats, budget, painter, waiting: Mutex::default(), last: Default::default() }
    }

    /// Passes the frame on if it has a picture and a viewer is waiting. Never blocks.
    pub fn offer(&self, delivery: &Arc<Delivery>) {
        if delivery.picture.is_some()
            && let Some(viewer) = lock(&self.waiting).take()
        {
            let _ = viewer.send(delivery.clone());
        }
    }

    /// A fresh JPEG with no side over `side`, or else the last one, if there ever was one.
    /// Viewers who ask at the same time share a picture, at the first one's size.
    pub async fn picture(self: Arc<Self>, side: u32) -> Result<Option<Bytes>> {
        let arrived = Instant::now();
        let mut last = self.last.lock().await;
        let running = self.stats.status().state == SourceState::Running;
        if running && last.as_ref().is_none_or(|made| made.done < arrived) {
            sleep_until(last.as_ref().map_or(arrived, |made| made.asked + SOURCE_GAP)).await;
            sleep_until(self.budget.take_turn()).await;
            let (asked, (viewer, frame)) = (Instant::now(), oneshot::channel());
            *lock(&self.waiting) = Some(viewer);
            self.stats.want_next_picture();
            if let Ok(Ok(delivery)) = timeout(FRAME_WAIT, frame).await {
                let preview = self.clone();
                let work = tokio::task::spawn_blocking(move || preview.render(delivery, side));
                let jpeg = work.await.context("drawing")??;
                *last = Some(Made { jpeg, asked, done: Instant::now() });
            }
        }
        Ok(last.as_ref().map(|made| made.jpeg.clone()))
    }

    fn render(&self, delivery: Arc<Delivery>, side: u32) -> Result<Bytes> {
        let began = Instant::now();
        let mut canvas = Canvas::of(&delivery, |frame| Canvas::rgb(shrunk(frame, side)))?;
        lock(&self.painter).paint(&mut canvas, &delivery.report, &delivery.counts);
        // The picture pins a decoder's buffer.
        drop(delivery);
        let jpeg = canvas.jpeg(JPEG_QUALITY)?;
        self.budget.charge(began.elapsed());
        Ok(jpeg.into())
    }
}

/// The frame's true shape in square pixels, with no side over `side`.
fn shrunk(frame: &Layout, side: u32) -> Size {
    let upright = frame.upright();
    let (width, height) = (upright.width as f32 * frame.upright_aspect(), upright.height as f32);
    let scale = (side as f32 / width.max(height)).min(1.0);
    let [width, height] = [width, height].map(|length| ((length * scale).round() as u32).max(1));
    Size::new(width, height)
}
