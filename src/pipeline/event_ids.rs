//! Gives each event the id that it has in every output.

use std::collections::HashMap;

use crate::base::report::FrameReport;
use crate::model::sha256_hex;

/// An id is a mark, a hyphen and a number that counts from 1 under that mark.
pub struct EventIds {
    /// The run's random mark, which tells its events from those of the next run.
    run: String,
    /// Unless its events are published, a recording's mark comes from its name instead, so that it
    /// always gives the same results.
    is_published: bool,
    made: HashMap<String, u64>,
}

impl EventIds {
    pub fn new(is_published: bool) -> Self {
        Self { run: format!("{:08x}", fastrand::u32(..)), is_published, made: HashMap::new() }
    }

    pub fn number(&mut self, report: &mut FrameReport) {
        if report.events.is_empty() {
            return;
        }
        let mark = match self.is_published || report.time.is_some() {
            true => self.run.clone(),
            false => sha256_hex(report.source.as_bytes())[..8].to_owned(),
        };
        let made = self.made.entry(mark.clone()).or_default();
        for event in &mut report.events {
            *made += 1;
            event.id = Some(format!("{mark}-{made}").into());
        }
    }
}
