//! A source's annotated picture, made only when a viewer asks for one.
//!
//! Each request fetches one picture, so a slow viewer just asks less often, and with no viewer no
//! frame carries its pixels.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::base::error::Result;
use crate::base::sync::lock;
use crate::sink::draw::Painter;
use crate::sink::{Delivery, OutputRules, SourceInfo};
use crate::telemetry::{SourceState, SourceStats};

const JPEG_QUALITY: u8 = 82;
/// The least time between two pictures of one source.
const SOURCE_GAP: Duration = Duration::from_millis(66);
/// The least time between two pictures of any sources.
const OVERALL_GAP: Duration = Duration::from_millis(16);
/// How long a request for a picture stands.
pub const FRAME_WAIT: Duration = Duration::from_secs(5);
/// How many sizes of one source's picture are drawn and kept.
const MAX_SIZES: usize = 8;

/// Spaces out all sources' pictures, so that any number of viewers cost at most half a core.
pub struct RateLimiter {
    next_turn: Mutex<Instant>,
    gap: Mutex<Duration>,
}

impl RateLimiter {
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
    next_picture: Arc<AtomicBool>,
    limiter: Arc<RateLimiter>,
    painter: Mutex<Painter>,
    demand: Mutex<PictureDemand>,
    /// The last picture of each size, oldest first.
    pictures: watch::Sender<Vec<CachedJpeg>>,
}

#[derive(Default)]
struct PictureDemand {
    /// The longest sides that viewers want, and when each was last asked for.
    sides: BTreeMap<u32, Instant>,
    /// Whether [`Preview::draw_while_wanted`] runs. Only one does, so at most one frame is held.
    is_served: bool,
    /// Takes the next frame, with the time at which it was decoded.
    next_frame: Option<oneshot::Sender<(Arc<Delivery>, Instant)>>,
}

#[derive(Clone)]
pub struct CachedJpeg {
    /// Counts the source's drawn frames from 1.
    pub number: u64,
    pub decoded: Instant,
    pub bytes: Result<Bytes>,
    side: u32,
}

impl Preview {
    pub fn new(rules: &OutputRules, source: &SourceInfo, limiter: Arc<RateLimiter>) -> Self {
        let (stats, next_picture) = (source.stats.clone(), source.next_picture.clone());
        let mut painter = Painter::of(rules, &stats.name);
        // The page has today's counts beside the picture.
        painter.shows_totals = false;
        let (demand, pictures) = Default::default();
        Self { stats, next_picture, limiter, painter: painter.into(), demand, pictures }
    }

    pub fn set_rules(&self, rules: &OutputRules) {
        lock(&self.painter).follow(rules, &self.stats.name);
    }

    /// Passes the frame on if it has a picture and one is wanted. Never blocks.
    pub fn offer(&self, delivery: &Arc<Delivery>) {
        if delivery.frame.is_some()
            && let Some(next_frame) = lock(&self.demand).next_frame.take()
        {
            let latency = Duration::from_millis(delivery.report.latency_ms as u64);
            let _ = next_frame.send((delivery.clone(), Instant::now() - latency));
        }
    }

    /// A picture later than `number`, with no side over `side`, if there is one within `wait`.
    /// One that comes later is kept for the next request, so a viewer need not wait at all.
    pub async fn after(
        self: &Arc<Self>,
        number: u64,
        side: u32,
        wait: Duration,
    ) -> Option<CachedJpeg> {
        let running = self.stats.status().state == SourceState::Running;
        let fits = |picture: &CachedJpeg| picture.side == side && picture.number > number;
        if running {
            self.request(side);
            let mut pictures = self.pictures.subscribe();
            let _ = timeout(wait, pictures.wait_for(|all| all.iter().any(fits))).await;
        }
        self.pictures.borrow().iter().find(|picture| fits(picture)).cloned()
    }

    /// A new picture, or else the last one, if there ever was one.
    pub async fn next_or_last(self: &Arc<Self>, side: u32) -> Option<CachedJpeg> {
        let next = self.after(self.last_number(), side, FRAME_WAIT).await;
        let pictures = self.pictures.borrow();
        next.or_else(|| pictures.iter().max_by_key(|old| (old.number, old.side == side)).cloned())
    }

    fn last_number(&self) -> u64 {
        self.pictures.borrow().last().map_or(0, |picture| picture.number)
    }

    fn request(self: &Arc<Self>, side: u32) {
        let mut demand = lock(&self.demand);
        if demand.sides.len() < MAX_SIZES || demand.sides.contains_key(&side) {
            demand.sides.insert(side, Instant::now());
        }
        if !std::mem::replace(&mut demand.is_served, true) {
            tokio::spawn(self.clone().draw_while_wanted());
        }
    }

    fn is_still_wanted(&self) -> bool {
        let mut demand = lock(&self.demand);
        demand.sides.retain(|_, asked| asked.elapsed() < FRAME_WAIT);
        demand.is_served = !demand.sides.is_empty();
        demand.is_served
    }

    async fn draw_while_wanted(self: Arc<Self>) {
        while self.is_still_wanted() {
            sleep_until(self.limiter.take_turn()).await;
            let (asked, (sender, frame)) = (Instant::now(), oneshot::channel());
            lock(&self.demand).next_frame = Some(sender);
            self.next_picture.store(true, Relaxed);
            if let Ok(Ok((delivery, decoded))) = timeout(FRAME_WAIT, frame).await {
                let preview = self.clone();
                let _ = tokio::task::spawn_blocking(move || preview.draw(&delivery, decoded)).await;
            }
            sleep_until(asked + SOURCE_GAP).await;
        }
    }

    /// Draws the frame in every size that is wanted.
    fn draw(&self, delivery: &Delivery, decoded: Instant) {
        let (began, number) = (Instant::now(), self.last_number() + 1);
        let sides = std::mem::take(&mut lock(&self.demand).sides);
        for side in sides.into_keys() {
            let picture = lock(&self.painter).picture(delivery, side);
            let bytes = picture.and_then(|it| it.to_jpeg(JPEG_QUALITY)).map(Bytes::from);
            self.pictures.send_modify(|pictures| {
                pictures.retain(|old| old.side != side);
                pictures.push(CachedJpeg { number, decoded, bytes, side });
                pictures.drain(..pictures.len().saturating_sub(MAX_SIZES));
            });
        }
        self.limiter.charge(began.elapsed());
    }
}
