//! Marks one recording's frames as its own, on their way to the source's consumer.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use super::entries::PlaylistItem;
use super::progress::FolderProgress;
use crate::base::sync::{Stop, lock};
use crate::config::SourceSettings;
use crate::frame::{Packet, Staged};
use crate::source::clock::Clock;
use crate::source::context::Played;
use crate::source::{FrameConsumer, Needs, SourceContext};

pub struct RecordingConsumer {
    source: SourceContext,
    pub entry: PlaylistItem,
    pub played: Mutex<Played>,
    /// Set for a folder's video. Its turn is raised once the files before it have ended.
    pub folder: Option<(Arc<FolderProgress>, Stop)>,
    /// Set for images that have their times in their names.
    pub names: Option<Clock>,
}

impl RecordingConsumer {
    pub fn new(entry: &PlaylistItem, source: &SourceContext) -> Self {
        let (source, entry) = (source.clone(), entry.clone());
        Self { source, entry, played: Mutex::default(), folder: None, names: None }
    }

    /// How much of the recording has been played, if a frame has.
    pub fn length_ms(&self) -> Option<f64> {
        Some((lock(&self.played).end_ms - self.entry.recording.first_ms.get()?).max(0.0))
    }

    /// The same on the clock.
    pub fn span(&self) -> Option<Range<i64>> {
        let start_ms = self.entry.recording.start.get()?.time_ms;
        Some(start_ms..start_ms + self.length_ms()?.round() as i64)
    }

    /// Tells the store, unless the player was stopped.
    pub fn finish(&self) {
        let length_ms = self.length_ms().filter(|&ms| ms > 0.0 && !self.source.stop.is_raised());
        length_ms.map(|ms| self.entry.recording.length_ms.set(ms.round() as i64));
    }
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
        if self.folder.is_some() {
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

    fn await_turn(&self) {
        self.folder.iter().for_each(|(_, turn)| _ = turn.channel().recv());
    }

    fn opened(&self, frames: u64) {
        if let Some((progress, _)) = &self.folder {
            self.source.stats.status().expected_frames = progress.expect(&self.entry, frames);
        }
    }

    fn played(&self, played: Played) {
        *lock(&self.played) = played;
        if played.frames > 0 && !self.source.stop.is_raised() {
            self.opened(played.frames);
        }
    }
}
