//! Playing a source to its end: from its pipeline or its files to its outlet.

mod feed;
pub mod folder;
mod images;
mod linger;
mod motion;
mod pace;
mod session;
pub mod skip;
mod split;
mod tap;
mod video;

use std::sync::atomic::Ordering::Relaxed;

use super::address::Address;
use super::outlet::Outlet;
use super::plan::SourcePlan;
use crate::base::error::Result;

/// Says whether it was played to its end, unless it was stopped. Frames before `from_ms` will be
/// left out on their way, which would leave a split file's parts short.
pub fn run(plan: &SourcePlan, outlet: &Outlet, from_ms: i64) -> Result<bool> {
    match &plan.address {
        Address::Images(path) => images::run(path, plan, outlet)?,
        _ if from_ms > 0 => video::run(plan, outlet, 0)?,
        _ => split::run(plan, outlet).map_or(Ok(()), |done| video::run(plan, outlet, done))?,
    }
    Ok(plan.max_frames.is_none_or(|most| outlet.stats.decoded.load(Relaxed) < most))
}
