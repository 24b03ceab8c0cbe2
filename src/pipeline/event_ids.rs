//! Gives each event the id that it has in every output.

use std::collections::HashMap;

use crate::model::sha256_hex;
use crate::report::FrameReport;

/// An id is a mark, a hyphen and a number that counts from 1 under that mark.
pub struct EventIds {
    /// The mark of the whole run, which a subscriber needs to tell one run from the next. Without
    /// it each source's mark comes from its name, so that a recording always gives the same results.
    run: Option<String>,
    made: HashMap<String, u64>,
}

impl EventIds {
    pub fn new(differ_between_runs: bool) -> Self {
        let run = differ_between_runs.then(|| format!("{:08x}", fastrand::u32(..)));
        Self { run, made: HashMap::new() }
    }

    pub fn number(&mut self, report: &mut FrameReport) {
        for event in &mut report.events {
            let by_name = || sha256_hex(report.source.as_bytes())[..8].to_owned();
            let mark = self.run.clone().unwrap_or_else(by_name);
            let made = self.made.entry(mark.clone()).or_default();
            *made += 1;
            event.id = Some(format!("{mark}-{made}").into());
        }
    }
}
