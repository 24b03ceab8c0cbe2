//! Values that are out of range, and keys that have no effect.

use super::check_alerts::first_broken;
use super::choices::{BackendChoice, MemoryMode, Precision};
use super::keys::{Config, MAX_BATCH, MAX_SOURCES, SourceConfig};
use super::path::{refuse_device, refuse_url};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Resize;

impl Config {
    /// Refuses values that are out of range, and alerts that do not fit the rest.
    pub(crate) fn check(&self) -> Result<()> {
        self.check_ranges().and_then(|()| self.check_alerts())
    }

    /// What holds whatever flags are laid over the config, such as `--line` and `--evidence`.
    pub(super) fn check_ranges(&self) -> Result<()> {
        let within =
            |value: Option<usize>, most| value.is_none_or(|value| (1..=most).contains(&value));
        let positive = |value: Option<f64>| value.is_none_or(|value| value > 0.0 && value < 1e9);
        first_broken([
            ((0.0..=1.0).contains(&self.conf), "conf must be from 0 to 1"),
            ((0.0..=1.0).contains(&self.iou), "iou must be from 0 to 1"),
            (self.max_det > 0, "max_det must be at least 1"),
            (within(self.batch, MAX_BATCH), "batch must be from 1 to 256"),
            (within(self.contexts, 16), "contexts must be from 1 to 16"),
            (within(self.split, 32), "split must be from 1 to 32"),
            (self.workspace_mib != Some(0), "workspace_mib must be at least 1"),
            (self.max_frames != Some(0), "max_frames must be at least 1"),
            (positive(self.duration), "duration must be a positive number of seconds"),
            (positive(self.rotate_seconds), "rotate_seconds must be a positive number of seconds"),
            (
                self.save_size.is_none_or(|side| (16..=8192).contains(&side)),
                "save_size must be from 16 to 8192",
            ),
            (self.max_crops > 0, "max_crops must be at least 1"),
            (positive(self.reid_seconds), "reid_seconds must be a positive number of seconds"),
            (positive(self.keep_days), "keep_days must be a positive number"),
            (positive(self.keep_gib), "keep_gib must be a positive number"),
            (self.sources.len() <= MAX_SOURCES, "the limit is 256 sources"),
            (!self.models.is_empty(), "there must be at least one model"),
        ])?;
        let written = [
            ("jsonl", &self.jsonl),
            ("save", &self.save_on_disk()),
            ("summary", &self.summary),
            ("trace", &self.trace),
            ("mot", &self.mot),
            ("csv", &self.csv),
            ("crops", &self.crops),
            ("dataset", &self.dataset),
            ("store", &self.store),
            ("evidence", &self.evidence),
        ];
        for (key, path) in written {
            let Some(path) = path else { continue };
            refuse_url(path).and_then(|()| refuse_device(path)).context(key)?;
        }
        self.save_stream()?;
        self.settings_of(&SourceConfig::default()).check()?;
        self.sources.iter().try_for_each(|source| self.settings_of(source).check())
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
        let mut warnings = Vec::new();
        let mut idle = |applies: bool, when: &str, keys: &[(&str, bool)]| {
            let set = keys.iter().filter(|(_, is_set)| applies && *is_set);
            warnings.extend(set.map(|(key, _)| format!("{key} has no effect {when}")));
        };
        let for_saving = [
            ("rotate_seconds", self.rotate_seconds.is_some()),
            ("save_size", self.save_size.is_some()),
        ];
        idle(self.save.is_none(), "without save", &for_saving);
        let is_stream = self.save.is_some() && self.save_on_disk().is_none();
        idle(is_stream, "when save is a stream", &for_saving[..1]);
        let for_evidence =
            [("keep_days", self.keep_days.is_some()), ("keep_gib", self.keep_gib.is_some())];
        idle(self.evidence.is_none(), "without evidence", &for_evidence);
        let is_int8 = self.precision == Some(Precision::Int8);
        idle(!is_int8, "unless precision is int8", &[("calibrate", self.calibrate.is_some())]);
        let for_the_gpu = [
            ("device", self.device != 0),
            ("precision", self.precision.is_some()),
            ("timing_cache", self.timing_cache.is_some()),
            ("workspace_mib", self.workspace_mib.is_some()),
            ("dla", self.dla.is_some()),
            ("memory", self.memory != MemoryMode::Auto),
        ];
        idle(self.backend == BackendChoice::Cpu, "on the CPU back end", &for_the_gpu);
        let own = self.models.iter().map(|model| &model.preprocess);
        for changes in own.chain([&self.preprocess]).flatten() {
            let Some(resize) = changes.resize else { continue };
            let unused = [
                ("crop_fraction", changes.crop_fraction.is_some() && resize != Resize::CenterCrop),
                (
                    "pad",
                    changes.pad.is_some() && matches!(resize, Resize::Stretch | Resize::CenterCrop),
                ),
            ];
            idle(true, "with this kind of resize", &unused);
        }
        warnings
    }
}
