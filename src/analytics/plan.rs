//! What holds for one source's results, read from the config once.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::tz::TimeZone;

use super::filter::Filter;
use super::merge::Merge;
use super::reid::DEFAULT_SECONDS;
use crate::base::clock;
use crate::config::{AlertConfig, Config, GroundConfig, LineConfig, SourceSettings, ZoneConfig};

/// All that is done with what the models find in one source. A reload compares two of these.
#[derive(Debug, Clone, PartialEq)]
pub struct AnalysisPlan {
    pub source: Arc<str>,
    pub filter: Filter,
    pub roi: Option<[f64; 4]>,
    pub skips_frames: bool,
    /// Skipped frames get results of their own.
    pub fills: bool,
    pub is_tracking: bool,
    /// Something other than the store asks for tracks, so images are the frames of a video.
    pub tracks_images: bool,
    pub keeps_objects: bool,
    pub keeps_thumbnails: bool,
    /// A later run may resume its recordings in the middle, as a replay never does.
    pub has_checkpoints: bool,
    pub lines: Vec<LineConfig>,
    pub zones: Vec<ZoneConfig>,
    pub ground: Option<GroundConfig>,
    pub alerts: Vec<AlertConfig>,
    /// That of the alerts' `hours`, and of the names of their evidence.
    pub timezone: TimeZone,
    /// The folder for snapshots and clips.
    pub evidence: Option<PathBuf>,
    /// With `reid`, how long it remembers.
    pub reid_seconds: Option<f64>,
    /// `reid`'s vectors go into the results.
    pub writes_vectors: bool,
    pub max_crops: usize,
    pub blurs: bool,
    /// With `blur`, the live page may ask at any time for a frame to show in place of a skipped one.
    pub needs_stand_in: bool,
    /// A recording goes on from the store's totals, as a camera always does.
    pub resumes: bool,
}

impl AnalysisPlan {
    /// The config has passed `check_rules`, and `settings` are those of `source`.
    pub fn new(config: &Config, source: &str, settings: &SourceSettings) -> Self {
        let ignores = config.ignores_on(source).chain(&settings.ignores).cloned().collect();
        let merge = Merge::new(&config.merge, config.iou);
        let (skips_frames, blurs) = (settings.skips_frames(), !config.blur.is_empty());
        Self {
            source: source.into(),
            filter: Filter { min_size: settings.min_size, ignores, merge },
            roi: settings.roi,
            skips_frames,
            fills: settings.fill,
            is_tracking: config.is_tracking(),
            tracks_images: config.asks_for_tracks(),
            keeps_objects: config.store.is_some(),
            has_checkpoints: config.store.is_some(),
            keeps_thumbnails: config.keeps_thumbnails(),
            lines: config.lines_on(source).cloned().collect(),
            zones: config.zones_on(source).cloned().collect(),
            ground: config.ground_on(source).cloned(),
            alerts: config.alerts_on(source).cloned().collect(),
            // An unknown name is refused when the source is planned.
            timezone: clock::zone(settings.timezone.as_deref())
                .unwrap_or_else(|_| TimeZone::system()),
            evidence: config.evidence.clone(),
            reid_seconds: (config.reid.as_ref())
                .map(|_| config.reid_seconds.unwrap_or(DEFAULT_SECONDS)),
            writes_vectors: config.embeddings,
            max_crops: config.max_crops,
            blurs,
            needs_stand_in: blurs && skips_frames && config.serve.is_some(),
            resumes: config.resume,
        }
    }

    /// The same for a source that may be of images. One photo has nothing to do with the next.
    pub fn for_source(self, is_images: bool) -> Self {
        let are_photos = is_images && self.keeps_objects && !self.tracks_images;
        Self { is_tracking: self.is_tracking && !are_photos, ..self }
    }

    /// Whether any frame may be wanted once its result is made.
    pub fn holds_frames(&self) -> bool {
        self.needs_stand_in
            || self.keeps_thumbnails
            || self.alerts.iter().any(AlertConfig::has_evidence)
    }

    pub fn has_clips(&self) -> bool {
        self.alerts.iter().any(|alert| alert.clip.is_some())
    }

    /// That of `source` under a config file with this text.
    #[cfg(test)]
    pub fn parse(toml: &str, source: &str) -> Self {
        Self::new(&toml::from_str(toml).unwrap(), source, &SourceSettings::default())
    }
}

/// What a run needs of a source besides the frames for its models. It is fixed when the source starts.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// An output shows every frame, also the skipped ones.
    pub every_picture: bool,
    /// Each frame is held until its result is made, so they must come in order.
    pub frames: bool,
    /// Clips are cut from the compressed video.
    pub packets: bool,
    /// Of a GOP that begins less than this far into a file, the keyframe will do.
    pub from_ms: f64,
    /// The live page sets this when it would show a frame, and the frame that it gets clears it.
    pub next_picture: Arc<AtomicBool>,
}

impl Needs {
    /// Whether an output would show the next frame.
    pub fn wants_picture(&self) -> bool {
        self.every_picture || self.next_picture.load(Relaxed)
    }
}
