//! Decodes a video as a run does, so that its frames have the times that the store has.

use std::path::Path;
use std::sync::{Arc, Mutex};

use crossbeam_channel::Sender;

use crate::base::error::Result;
use crate::base::pool::{self, Pool};
use crate::base::sync::{Stop, lock};
use crate::frame::{Frame, Staged};
use crate::source::{FrameConsumer, PlannedSource, SourceContext};
use crate::telemetry::SourceStats;

const SLOTS: usize = 4;

struct Reader {
    frames: Mutex<Option<Sender<Staged>>>,
}

impl FrameConsumer for Reader {
    fn frame(&self, staged: Staged) -> bool {
        lock(&self.frames).as_ref().is_some_and(|frames| frames.send(staged).is_ok())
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
    let (sender, frames) = crossbeam_channel::unbounded();
    let reader = Arc::new(Reader { frames: Some(sender).into() });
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
            if offset_ms >= from_ms && !take(&frame, offset_ms)? {
                return Ok(());
            }
        }
        drop(stop);
        playing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
