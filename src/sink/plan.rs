//! What has been decided about one output before it opens.

use std::path::PathBuf;
use std::sync::Arc;

use super::message::SourceInfo;
use super::room::Disks;
use super::rules::OutputRules;
use crate::base::sync::Stop;
use crate::store::Store;

#[derive(Clone)]
pub struct OutputPlan {
    /// Its key in the config.
    pub name: &'static str,
    pub path: PathBuf,
    /// The run has a store, a page, MQTT or alerts.
    pub is_service: bool,
    /// The run writes other files as it goes.
    pub has_others: bool,
    pub is_tracking: bool,
    /// Those that the models can give a box, in their order; `None` if no model gives boxes.
    pub labels: Option<Vec<Arc<str>>>,
    pub rules: Arc<OutputRules>,
    pub disks: Disks,
    pub store: Option<Store>,
    /// Ends the run without an error, as when stdout's reader has gone.
    pub stop: Stop,
}

impl OutputPlan {
    /// Whether a failure to write what comes from `source` is tried again, and does not end the output.
    pub fn retries(&self, source: &SourceInfo) -> bool {
        self.is_service || source.live && self.has_others
    }
}
