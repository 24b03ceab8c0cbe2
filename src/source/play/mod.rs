//! Playing a source to its end: from its pipeline or its files to its consumer.

pub mod decoders;
mod feed;
pub mod folder;
pub mod images;
mod motion;
mod pace;
mod session;
pub mod skip;
mod tap;
pub mod video;

use std::sync::atomic::Ordering::Relaxed;

use super::address::Address;
use super::context::SourceContext;
use super::plan::SourcePlan;
use crate::base::error::Result;
use decoders::DecoderPool;

/// Plays a source that is one recording, and says whether it was played to its end, unless it was
/// stopped.
pub fn run(plan: &SourcePlan, context: &SourceContext) -> Result<bool> {
    match &plan.address {
        Address::Images(path) => images::run(path, plan, context)?,
        _ => video::run(plan, context, Some(DecoderPool::new(plan, context).ticket(true)))?,
    }
    Ok(plan.is_within_limit(context.stats.decoded.load(Relaxed)))
}
