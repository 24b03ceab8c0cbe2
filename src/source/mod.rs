//! Videos, images and cameras, decoded into frame slots.
//!
//! [`plan`] turns the config into [`Source`]s. A video source opens a GStreamer pipeline
//! (`session`) of an `input`, a `demuxer` and a `decoder`; `pixels` describes each decoded frame,
//! and `feed` gives it a time, a number and a slot. `video` watches over all that: it repeats files,
//! reconnects cameras, and falls back to software decoding.

mod address;
mod bus;
mod decode;
mod demuxer;
mod input;
mod outlet;
mod plan;
mod planner;
mod play;
#[cfg(test)]
mod stand_ins;
mod survey;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use outlet::{Intake, Outlet};
pub use plan::Planner;
#[cfg(test)]
use plan::plan;
pub use survey::{Survey, survey};

use crate::base::error::{Context, Result};

/// A checked source, ready to run.
pub struct Source(plan::Plan);

impl Source {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether it keeps only the newest frame.
    pub fn is_live(&self) -> bool {
        self.0.delivery != play::feed::Delivery::Every
    }

    pub fn is_images(&self) -> bool {
        matches!(self.0.address, address::Address::Images(_))
    }

    /// Whether it is read from a disk, and so depends on nobody else for its frames.
    pub fn is_stored(&self) -> bool {
        !self.0.reconnects && self.0.is_rereadable && self.path().is_some()
    }

    /// The local file or folder that it names.
    pub fn path(&self) -> Option<&Path> {
        self.0.address.path()
    }

    /// Every local file that it reads, however that is reached, and the folder if it is one.
    pub fn files(&self) -> Vec<PathBuf> {
        self.0.files.clone()
    }

    /// Delivers frames until the source ends, the frame limit is reached, `stop` is raised or the
    /// channel closes. An error means that the source failed for good.
    pub fn run(&self, outlet: &Outlet) -> Result<()> {
        match &self.0.address {
            address::Address::Images(path) => play::images::run(path, &self.0, outlet),
            _ => play::split::run(&self.0, outlet)
                .map_or(Ok(()), |done| play::video::run(&self.0, outlet, done)),
        }
        .context(&self.0.subject)
    }
}

/// How many inputs a fuzz test tries. `FRAMEPIPE_FUZZ` multiplies them, for a longer run.
#[cfg(test)]
fn fuzz_rounds(quick: usize) -> usize {
    quick * std::env::var("FRAMEPIPE_FUZZ").map_or(1, |times| times.parse().unwrap())
}
