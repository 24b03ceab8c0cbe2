//! Values that are out of range, and keys that have no effect.

use super::address::is_stream;
use super::choices::{BackendChoice, Precision};
use super::keys::{Config, KEYS, MAX_SOURCES, SourceSettings};
use super::path::{refuse_device, refuse_url};
use crate::base::error::{Context, Error, Result, require};
use crate::base::geometry::Resize;

impl Config {
    /// Refuses values that are out of range, and alerts that do not fit the rest.
    pub(crate) fn check(&self) -> Result<()> {
        require(!self.search || self.store.is_some(), "search needs a store: add --store FILE")?;
        self.check_ranges().and_then(|()| self.check_alerts())
    }

    /// What holds whatever flags are laid over the config, such as `--line` and `--evidence`.
    pub(super) fn check_ranges(&self) -> Result<()> {
        self.check_values()?;
        require(self.sources.len() <= MAX_SOURCES, "the limit is 256 sources")?;
        require(!self.models.is_empty(), "there must be at least one model")?;
        for (key, path) in self.written() {
            refuse_url(path).and_then(|()| refuse_device(path)).context(key)?;
        }
        self.check_prompts()?;
        self.save_stream()?;
        self.sources.iter().try_for_each(|source| self.settings_of(source).check())
    }

    fn check_values(&self) -> Result<()> {
        let broken = KEYS.iter().find_map(|key| Some((key.name, (key.broken_rule)(self)?)));
        broken.map_or(check_roi(self.roi), |(key, rule)| Err(Error::usage(format!("{key} {rule}"))))
    }

    /// For a source whose results have no `time`.
    pub(crate) fn check_without_clock(&self, source: &str) -> Result<()> {
        self.alerts_on(source).find(|alert| !alert.hours.is_empty()).map_or(Ok(()), |alert| {
            Err(Error::usage(format!(
                "alert `{}` has `hours`, but {source} has no clock time; give start_time or \
                 time_from_name",
                alert.name
            )))
        })
    }

    /// A warning for each key that is set, but that other settings leave without effect.
    pub fn warnings(&self) -> Vec<String> {
        let for_the_gpu = ["device", "precision", "timing_cache", "workspace_mib", "dla", "memory"];
        let is_stream = self.save.as_deref().is_some_and(is_stream);
        let idle: [(bool, &str, &[&str]); _] = [
            (self.save.is_none(), "without save", &["rotate_seconds", "save_size"]),
            (is_stream, "when save is a stream", &["rotate_seconds"]),
            (self.evidence.is_none(), "without evidence", &["keep_gib"]),
            (
                self.evidence.is_none() && self.store.is_none(),
                "without evidence or a store",
                &["keep_days"],
            ),
            (!self.search, "without search", &["search_model"]),
            (self.store.is_none(), "without a store", &["thumbnails"]),
            (self.precision != Some(Precision::Int8), "unless precision is int8", &["calibrate"]),
            (self.backend == BackendChoice::Cpu, "on the CPU back end", &for_the_gpu),
        ];
        let (default, mut warnings) = (Self::default(), Vec::new());
        let mut warn = |key, when| warnings.push(format!("{key} has no effect {when}"));
        for (_, when, names) in idle.into_iter().filter(|(applies, ..)| *applies) {
            let keys = KEYS.iter().filter(|key| names.contains(&key.name));
            keys.filter(|key| (key.differs)(self, &default)).for_each(|key| warn(key.name, when));
        }
        let own = self.models.iter().map(|model| &model.preprocess);
        for changes in own.chain([&self.preprocess]).flatten() {
            let Some(resize) = changes.resize else { continue };
            if changes.crop_fraction.is_some() && resize != Resize::CenterCrop {
                warn("crop_fraction", "with this kind of resize");
            }
            if changes.pad.is_some() && matches!(resize, Resize::Stretch | Resize::CenterCrop) {
                warn("pad", "with this kind of resize");
            }
        }
        warnings
    }
}

impl SourceSettings {
    /// Refuses values that are out of range.
    pub fn check(&self) -> Result<()> {
        self.to_config().check_values()
    }
}

fn check_roi(roi: Option<[f64; 4]>) -> Result<()> {
    let Some(roi @ [x1, y1, x2, y2]) = roi else { return Ok(()) };
    let rule = if roi.iter().any(|&value| value > 1.0) {
        "must be fractions of the frame from 0 to 1, not pixels: divide by its width and height"
    } else if !roi.iter().all(|&value| value >= 0.0) {
        "must be fractions of the frame from 0 to 1"
    } else if x1 >= x2 || y1 >= y2 {
        "is x1, y1, x2, y2: the top left corner and then the bottom right, so x1 < x2 and y1 < y2"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("roi {roi:?} {rule}")))
}
