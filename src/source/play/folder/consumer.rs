//! Marks one recording's frames as its own, on their way to the source's consumer.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use super::entries::PlaylistItem;
use super::video::FolderVideo;
use crate::base::recording::Recording;
use crate::base::sync::lock;
use crate::config::SourceSettings;
use crate::frame::{Packet, Staged};
use crate::source::clock::Clock;
use crate::source::{FrameConsumer, Needs, SourceContext};

pub struct RecordingConsumer {
    source: SourceContext,
    recording: Arc<Recording>,
    from_ms: f64,
    /// The latest time that it was played to.
    end_ms: Mutex<f64>,
    /// Set for a folder's video.
    pub member: Option<FolderVideo>,
    /// Set for images that have their times in their names.
    pub names: Option<Clock>,
}

impl RecordingConsumer {
    pub fn new(entry: &PlaylistItem, source: &SourceContext) -> Self {
        let (source, recording) = (source.clone(), entry.recording.clone());
        let (from_ms, end_ms) = (entry.from_ms as f64, Mutex::default());
        Self { source, recording, from_ms, end_ms, member: None, names: None }
    }

    /// How much of the recording has been played, if a frame has.
    pub fn length_ms(&self) -> Option<f64> {
        Some((*lock(&self.end_ms) - self.recording.first_ms.get()?).max(0.0))
    }

    /// The same on the clock.
    pub fn span(&self) -> Option<Range<i64>> {
        let start_ms = self.recording.start.get()?.time_ms;
        Some(start_ms..start_ms + self.length_ms()?.round() as i64)
    }

    /// Tells the store, unless the player was stopped.
    pub fn finish(&self) {
        let length_ms = self.length_ms().filter(|&ms| ms > 0.0 && !self.source.stop.is_raised());
        length_ms.map(|ms| self.recording.length_ms.set(ms.round() as i64));
    }
}

impl FrameConsumer for RecordingConsumer {
    fn frame(&self, mut staged: Staged) -> bool {
        let (meta, recording) = (&mut staged.meta, &self.recording);
        recording.first_ms.get_or_init(|| meta.pts_ms);
        self.member.iter().for_each(FolderVideo::pass_counts_on);
        if self.from_ms > 0.0 && recording.offset_ms(meta.pts_ms) < self.from_ms {
            self.source.stats.decoded.fetch_sub(1, Relaxed);
            return true;
        }
        if recording.has_clock {
            let named = self.names.as_ref().zip(meta.file.as_ref());
            let stamp = named.and_then(|(clock, file)| clock.stamp_alone(Path::new(file)).ok());
            meta.time = stamp.map(|it| UNIX_EPOCH + Duration::from_millis(it.start.max(0) as u64));
        }
        meta.recording = Some(recording.clone());
        match &self.member {
            Some(member) => member.send(staged),
            None => self.source.consumer.frame(staged),
        }
    }

    fn settings(&self) -> SourceSettings {
        self.source.consumer.settings()
    }

    fn needs(&self) -> Needs {
        self.source.consumer.needs()
    }

    fn packet(&self, packet: Packet) {
        // Packets come before their frames, and the first one that is shown comes first.
        self.recording.first_ms.get_or_init(|| packet.pts_ms);
        let epoch = packet.epoch + self.recording.start.get().map_or(0, |start| start.epoch);
        let pts_ms = self.recording.source_ms(packet.pts_ms);
        self.source.consumer.packet(Packet { pts_ms, epoch, ..packet });
    }

    fn await_turn(&self) {
        self.member.iter().for_each(FolderVideo::await_turn);
    }

    fn played_to(&self, end_ms: f64) {
        let mut latest = lock(&self.end_ms);
        *latest = latest.max(end_ms);
    }
}
