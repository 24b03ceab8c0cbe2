//! Decodes a video as a run does, so that its frames have the times that the store has.

use std::path::Path;
use std::sync::{Arc, Mutex};

use crossbeam_channel::Sender;

use crate::base::error::Result;
use crate::base::pool::{self, Pool};
use crate::base::sync::{Stop, lock};
use crate::frame::{Frame, Staged};
use crate::source::{FrameConsumer, Needs, PlannedSource, SourceContext};
use crate::telemetry::SourceStats;

const SLOTS: usize = 4;
/// Hardly any GOP is longer, so those that begin earlier than this before a time do not reach it.
const USUAL_GOP_MS: i64 = 12_000;

struct Reader {
    frames: Mutex<Option<Sender<Staged>>>,
    from_ms: f64,
}

impl FrameConsumer for Reader {
    fn frame(&self, staged: Staged) -> bool {
        lock(&self.frames).as_ref().is_some_and(|frames| frames.send(staged).is_ok())
    }

    fn needs(&self) -> Needs {
        Needs { from_ms: self.from_ms, ..Needs::default() }
    }
}

/// Gives `take` each frame from `from_ms` on with its time in the video, for as long as it says true.
pub fn read(
    path: &Path,
    fps: Option<f64>,
    from_ms: i64,
    mut take: impl FnMut(&Frame, i64) -> Result<bool>,
) -> Result<()> {
    let source = PlannedSource::of_video(path, fps)?;
    // A frame is sure to be the first that is wanted only if the one before it was decoded too.
    for decoded_ms in [(from_ms - USUAL_GOP_MS).max(0), 0] {
        let (mut next, mut has_begun, mut is_sure) = (0, false, decoded_ms == 0);
        decode(&source, decoded_ms, |frame, number, offset_ms| {
            let follows_on = std::mem::replace(&mut next, number + 1) == number;
            if offset_ms < from_ms {
                return Ok(true);
            }
            is_sure |= !std::mem::replace(&mut has_begun, true) && follows_on;
            Ok(is_sure && take(frame, offset_ms)?)
        })?;
        if is_sure {
            break;
        }
    }
    Ok(())
}

/// Gives `take` each frame with its number and time, but only keyframes until about `from_ms`.
fn decode(
    source: &PlannedSource,
    from_ms: i64,
    mut take: impl FnMut(&Frame, u64, i64) -> Result<bool>,
) -> Result<()> {
    let (sender, frames) = crossbeam_channel::unbounded();
    let reader = Arc::new(Reader { frames: Some(sender).into(), from_ms: from_ms as f64 });
    let context = SourceContext {
        index: 0,
        pool: Pool::new(SLOTS, pool::heap()),
        consumer: reader.clone(),
        stop: Stop::default(),
        stats: Arc::new(SourceStats::new(source.name())),
        gpu: None,
    };
    std::thread::scope(|scope| {
        let playing = scope.spawn(|| {
            let played = source.run(&context);
            lock(&reader.frames).take();
            played
        });
        let (mut first_ms, stop) = (None, context.stop.raise_on_drop());
        for Staged { meta, frame, .. } in frames {
            let offset_ms = (meta.pts_ms - *first_ms.get_or_insert(meta.pts_ms)).round() as i64;
            if !take(&frame, meta.frame, offset_ms)? {
                return Ok(());
            }
        }
        drop(stop);
        playing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
