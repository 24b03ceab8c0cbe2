//! The keys that may stand at the top of a config and in a `[[source]]`, which wins.

use super::{Config, IgnoreConfig, SourceConfig};
use crate::base::error::{Error, Result};

/// The smallest side of a tile.
const MIN_TILE: u32 = 32;

/// What holds for one source. [`Config`] describes the fields.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SourceSettings {
    pub roi: Option<[f64; 4]>,
    pub tile: Option<u32>,
    pub tile_overlap: f64,
    pub min_size: f32,
    /// Only the source's own; see [`Config::ignores_on`].
    pub ignores: Vec<IgnoreConfig>,
    pub detect_fps: Option<f64>,
    pub keyframes: bool,
    pub motion: bool,
    pub fill: bool,
    pub files: Option<String>,
    pub fps: Option<f64>,
    pub time_from_name: Option<String>,
    pub start_time: Option<String>,
    pub timezone: Option<String>,
}

impl Config {
    pub(crate) fn settings_of(&self, source: &SourceConfig) -> SourceSettings {
        let text =
            |own: &Option<String>, all: &Option<String>| own.as_ref().or(all.as_ref()).cloned();
        SourceSettings {
            roi: source.roi.or(self.roi),
            tile: source.tile.or(self.tile),
            tile_overlap: source.tile_overlap.or(self.tile_overlap).unwrap_or(0.2),
            min_size: source.min_size.or(self.min_size).unwrap_or(0.0),
            ignores: source.ignores.clone(),
            detect_fps: source.detect_fps.or(self.detect_fps),
            keyframes: source.keyframes.unwrap_or(self.keyframes),
            motion: source.motion.unwrap_or(self.motion),
            fill: source.fill.unwrap_or(self.fill),
            files: text(&source.files, &self.files),
            fps: source.fps.or(self.fps),
            time_from_name: text(&source.time_from_name, &self.time_from_name),
            start_time: text(&source.start_time, &self.start_time),
            timezone: text(&source.timezone, &self.timezone),
        }
    }
}

impl SourceSettings {
    /// Whether some frames go by without being inferred.
    pub fn skips_frames(&self) -> bool {
        self.detect_fps.is_some() || self.keyframes || self.motion
    }

    /// Refuses values that are out of range.
    pub fn check(&self) -> Result<()> {
        check_roi(self.roi)?;
        super::check_alerts::first_broken([
            (self.tile.is_none_or(|side| side >= MIN_TILE), "tile must be at least 32 pixels"),
            (
                (0.0..=0.75).contains(&self.tile_overlap),
                "tile_overlap is a share of a tile, from 0 to 0.75",
            ),
            ((0.0..1e6).contains(&self.min_size), "min_size must be a number of pixels from 0 up"),
            (
                self.fps.is_none_or(|rate| (0.1..=1000.0).contains(&rate)),
                "fps must be from 0.1 to 1000",
            ),
            (
                self.detect_fps.is_none_or(|rate| rate > 0.0 && rate.is_finite()),
                "detect_fps must be a positive number",
            ),
        ])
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
