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

use super::address::Address;
use super::context::SourceContext;
use super::plan::SourcePlan;
use crate::base::error::Result;
use decoders::DecoderPool;
use feed::Played;

/// Plays a source that is one recording.
pub fn run(plan: &SourcePlan, context: &SourceContext) -> (Played, Result<()>) {
    match &plan.address {
        Address::Images(path) => (Played::default(), images::run(path, plan, context)),
        _ => video::run(plan, context, Some(DecoderPool::new(plan, context).ticket(None))),
    }
}
