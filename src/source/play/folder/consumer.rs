//! Marks one recording's frames as its own, on their way to the source's consumer.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, UNIX_EPOCH};

use super::entries::PlaylistItem;
use crate::config::SourceSettings;
use crate::frame::{Packet, Staged};
use crate::source::clock::Clock;
use crate::source::{FrameConsumer, Needs, SourceContext};

struct RecordingConsumer {
    source: SourceContext,
    entry: PlaylistItem,
    names: Option<Clock>,
}

/// The context in which to play `entry`. `names` is set for images that have their times in those.
pub fn marking(
    entry: &PlaylistItem,
    source: &SourceContext,
    names: Option<&Clock>,
) -> SourceContext {
    let (entry, names) = (entry.clone(), names.cloned());
    let consumer = Arc::new(RecordingConsumer { source: source.clone(), entry, names });
    SourceContext { consumer, ..source.clone() }
}

impl FrameConsumer for RecordingConsumer {
    fn frame(&self, mut staged: Staged) -> bool {
        let (meta, recording) = (&mut staged.meta, &self.entry.recording);
        recording.first_ms.get_or_init(|| meta.pts_ms);
        if self.entry.from_ms > 0 && recording.offset_ms(meta.pts_ms) < self.entry.from_ms as f64 {
            self.source.stats.decoded.fetch_sub(1, Relaxed);
            return true;
        }
        if recording.has_clock {
            let named = self.names.as_ref().zip(meta.file.as_ref());
            let stamp = named.and_then(|(clock, file)| clock.stamp_alone(Path::new(file)).ok());
            meta.time = stamp.map(|it| UNIX_EPOCH + Duration::from_millis(it.start.max(0) as u64));
        }
        meta.recording = Some(recording.clone());
        if recording.is_in_folder {
            meta.file = Some(recording.path.clone());
        }
        self.source.consumer.frame(staged)
    }

    fn settings(&self) -> SourceSettings {
        self.source.consumer.settings()
    }

    fn needs(&self) -> Needs {
        self.source.consumer.needs()
    }

    fn packet(&self, packet: Packet) {
        // Packets come before their frames, and the first one that is shown comes first.
        self.entry.recording.first_ms.get_or_init(|| packet.pts_ms);
        let epoch = packet.epoch + self.entry.recording.start.get().map_or(0, |start| start.epoch);
        let pts_ms = self.entry.recording.source_ms(packet.pts_ms);
        self.source.consumer.packet(Packet { pts_ms, epoch, ..packet });
    }
}
