//! Playing a source to its end: from its pipeline or its files to its consumer.

mod feed;
pub mod folder;
mod images;
mod motion;
mod pace;
mod session;
pub mod skip;
mod split;
mod tap;
mod video;

use std::sync::atomic::Ordering::Relaxed;

use super::address::Address;
use super::context::SourceContext;
use super::plan::SourcePlan;
use crate::base::error::Result;

/// Says whether it was played to its end, unless it was stopped. Frames before `from_ms` will be
/// left out on their way, which would leave a split file's parts short.
pub fn run(plan: &SourcePlan, context: &SourceContext, from_ms: i64) -> Result<bool> {
    match &plan.address {
        Address::Images(path) => images::run(path, plan, context)?,
        _ if from_ms > 0 => video::run(plan, context, 0)?,
        _ => split::run(plan, context).map_or(Ok(()), |done| video::run(plan, context, done))?,
    }
    Ok(plan.max_frames.is_none_or(|most| context.stats.decoded.load(Relaxed) < most))
}
