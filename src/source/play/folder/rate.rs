//! The frame rate of raw video that states none.

use std::sync::Once;

use crate::base::error::{Error, Result};
use crate::source::address::{Address, local};
use crate::source::decode::bitstream;
use crate::source::decode::timeline::DEFAULT_STEP_MS;
use crate::source::plan::SourcePlan;

/// How far into a file its first parameter sets are looked for.
const SEARCHED: u64 = 1 << 20;

/// Says how far apart the frames of a source's files are.
pub struct RawRate {
    /// Whether its times become clock times or speeds.
    pub is_needed: bool,
    pub warning: Once,
}

impl RawRate {
    /// The `step_ms` for the file that `plan` is about.
    pub fn step_ms(&self, plan: &SourcePlan) -> Result<Option<f64>> {
        let Address::File(path) = &plan.address else { return Ok(None) };
        let starts_raw = || matches!(local::head(path, 4)[..], [0, 0, 1, _] | [0, 0, 0, 0 | 1]);
        let is_raw = || starts_raw() && bitstream::lacks_rate(&local::head(path, SEARCHED));
        if !path.is_file() {
            return Ok(None);
        } else if !(is_raw() || local::is_mjpeg(path)) {
            let warn = || {
                log::warn!("{}: `fps` has no effect, as the video states its rate", plan.subject)
            };
            plan.mode.fps.inspect(|_| self.warning.call_once(warn));
            return Ok(None);
        }
        let lack = "this raw video does not state its frame rate";
        match plan.mode.fps {
            Some(fps) => Ok(Some(1000.0 / fps)),
            None if self.is_needed => Err(Error::failure(format!(
                "{lack}, so its clock times and speeds cannot be known; give the rate as --fps"
            ))),
            None => {
                let warn =
                    || log::warn!("{}: {lack}; without --fps it is taken as 30", plan.subject);
                self.warning.call_once(warn);
                Ok(Some(DEFAULT_STEP_MS))
            }
        }
    }
}
