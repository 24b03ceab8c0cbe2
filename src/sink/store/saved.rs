//! Tells the store which times a saved video shows, so that `clip` finds them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::camera_time::{CameraTime, arrival_ms};
use crate::base::report::FrameReport;
use crate::store::videos::SavedMark;
use crate::store::{Row, Store};

/// How far a video's own time may drift from the clock's between two marks.
const DRIFT_MS: i64 = 100;

/// One source's.
pub struct SavedTimes {
    store: Store,
    camera: Option<CameraTime>,
    /// At the last mark, the clock's time less the video's.
    ahead_ms: i64,
    is_blurred: bool,
}

impl SavedTimes {
    pub fn new(store: &Store, is_live: bool, is_blurred: bool) -> Self {
        Self {
            store: store.clone(),
            camera: is_live.then(CameraTime::default),
            ahead_ms: 0,
            is_blurred,
        }
    }

    /// The frame of `report` is written `offset_ms` into the video at `path`.
    pub fn note(&mut self, report: &FrameReport, path: &Path, offset_ms: f64) {
        let time_ms = match (&report.place, &mut self.camera) {
            (Some(place), _) => place.time_ms,
            (None, Some(camera)) => camera.of(report),
            (None, None) => arrival_ms(report),
        };
        let (offset_ms, is_steady) = (offset_ms.round() as i64, report.place.is_none());
        if (offset_ms == 0 || (time_ms - offset_ms - self.ahead_ms).abs() > DRIFT_MS)
            && let (Ok(path), Ok(file)) = (std::path::absolute(path), path.metadata())
        {
            self.ahead_ms = time_ms - offset_ms;
            let mark = SavedMark {
                path,
                inode: file.ino(),
                offset_ms,
                time_ms,
                is_steady,
                is_blurred: self.is_blurred,
            };
            self.store.add(report.source.clone(), Row::Saved(mark));
        }
    }
}
