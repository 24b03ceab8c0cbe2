//! Frames from the program's own memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::select;

use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::{catch_panic, lock, spawn};
use crate::config::SourceSettings;
use crate::frame::{FrameMeta, Image, Staged};
use crate::source::{Skipper, SourceContext};
use crate::telemetry::{DropReason, SourceState};

/// The time between the frames of a recording that gives none.
const STEP_MS: f64 = 1000.0 / 30.0;

/// Frames of your own, which are then tracked, counted and written like any others.
/// See `examples/own_source.rs`.
pub trait Source: Send {
    /// The next frame, which is copied before this is called again; `None` at the end. Give it its
    /// time with [`Image::at`]. Otherwise a recording counts 30 frames a second, and a live source
    /// goes by the clock.
    ///
    /// It is called on a thread of its own and may block: a run that stops does not wait for it.
    /// An error fails this source, and the others go on.
    fn next(&mut self) -> Result<Option<Image<'_>>>;

    /// Whether a frame is dropped while the models are busy. If not, the next call waits.
    fn is_live(&self) -> bool {
        false
    }
}

/// Delivers the frames of `source` until it ends or is stopped.
pub fn run(
    mut source: Box<dyn Source>,
    max_frames: Option<u64>,
    context: &SourceContext,
) -> Result<()> {
    let start = start_of(&context.consumer.settings()).context(&context.stats.name)?;
    let skipper = Skipper::new(context, source.is_live(), source.is_live());
    // A thread that is left blocked in the user's code must not keep the run's channels open.
    let shared = Arc::new(Mutex::new(Some((context.clone(), skipper))));
    let (outcome, ended) = crossbeam_channel::bounded(1);
    let link = shared.clone();
    let mut work = move || catch_panic("it", || pull(source.as_mut(), start, max_frames, &link));
    spawn("own source", move || outcome.send(work()))?;
    let result = select! {
        recv(ended) -> result => result.map_err(Error::failure).flatten(),
        recv(context.stop.channel()) -> _ => Ok(()),
    };
    lock(&shared).take();
    result.context(&context.stats.name)
}

/// When a recording's first frame was taken, if `start_time` says so.
fn start_of(settings: &SourceSettings) -> Result<Option<SystemTime>> {
    let Some(time) = settings.start_time.as_deref().filter(|time| *time != "metadata") else {
        return Ok(None);
    };
    let ms = clock::parse(time, &clock::zone(settings.timezone.as_deref())?)?;
    let ms = u64::try_from(ms).map_err(|_| Error::usage("start_time is before 1970"))?;
    Ok(Some(SystemTime::UNIX_EPOCH + Duration::from_millis(ms)))
}

fn pull(
    source: &mut dyn Source,
    start: Option<SystemTime>,
    max_frames: Option<u64>,
    link: &Mutex<Option<(SourceContext, Skipper)>>,
) -> Result<()> {
    let (is_live, mut first, mut last_ms, mut sent) = (source.is_live(), None, 0.0, 0);
    for number in 0.. {
        let Some(image) = source.next()? else { break };
        let Some((SourceContext { pool, stop, stats, gpu, .. }, skipper)) = &mut *lock(link) else {
            break;
        };
        let meta = FrameMeta::new(number);
        let since_first = meta.decoded - *first.get_or_insert(meta.decoded);
        let by_default =
            if is_live { since_first.as_secs_f64() * 1e3 } else { number as f64 * STEP_MS };
        last_ms = image.pts_ms().unwrap_or(by_default).max(last_ms);
        let is_taken = skipper.takes(last_ms);
        let take = || if is_live { pool.try_take_evenly() } else { pool.take(stop) };
        let lease = is_taken.then(take);
        if stop.is_raised() {
            break;
        }
        if stats.decoded.fetch_add(1, Relaxed) == 0 {
            stats.status().state = SourceState::Running;
        }
        let taken = start.map(|start| start + Duration::from_millis(last_ms.round() as u64));
        let time = is_live.then(SystemTime::now).or(taken);
        let meta = FrameMeta { pts_ms: last_ms, time, ..meta };
        let is_open = match lease {
            Some(Some(lease)) => {
                let (frame, slot) = image.copy(lease, gpu.clone())?;
                let meta = FrameMeta { staged: Instant::now(), ..meta };
                skipper.send(Staged { meta, frame, slot })?
            }
            Some(None) => {
                stats.count_drops(DropReason::Late, 1);
                continue;
            }
            None => skipper.skip(meta, Some(|lease| image.copy(lease, gpu.clone())))?,
        };
        sent += 1;
        if !is_open || Some(sent) == max_frames {
            break;
        }
    }
    Ok(())
}
