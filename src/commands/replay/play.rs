//! Takes saved reports through what a run does after its models.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::analytics::{Analysis, AnalysisPlan};
use crate::base::error::{Error, Result};
use crate::base::report::{Event, FrameReport};
use crate::sink::{Delivery, Message, SourceInfo};

/// `plans` are those of `sources`.
pub fn play(
    frames: impl Iterator<Item = Result<FrameReport>>,
    sources: &[Arc<SourceInfo>],
    plans: impl Iterator<Item = AnalysisPlan>,
    mut send: impl FnMut(Message) -> Result<()>,
) -> Result<()> {
    let mut analyses = BTreeMap::new();
    for (source, plan) in sources.iter().zip(plans) {
        analyses.insert(source.name(), (source, Analysis::new(plan, false)));
        send(Message::Opened(source.clone()))?;
    }
    for report in frames {
        let report = report?;
        let Some((source, analysis)) = analyses.get_mut(&*report.source) else {
            return Err(Error::failure("the file changed while it was being replayed"));
        };
        take(source, analysis, report)
            .map_or(Ok(()), |result| send(Message::Result(Arc::new(result))))?;
    }
    for (source, mut analysis) in analyses.into_values() {
        if let Some(mut report) = analysis.last_word() {
            analysis.conclude(&mut report, Default::default());
            let counts = analysis.tally.counts.clone();
            source.stats.status().counts = counts.clone();
            if !report.events.is_empty() && !report.is_lead_in() {
                let result = Delivery::of(source, report, counts);
                send(Message::Result(Arc::new(result)))?;
            }
        }
        analysis.warn_of_left_out();
        source.stats.status().found = analysis.counter.found.clone();
    }
    Ok(())
}

/// An event that comes out as it was saved keeps its id and its evidence.
fn take(source: &SourceInfo, analysis: &mut Analysis, mut report: FrameReport) -> Option<Delivery> {
    let (start, saved) = (Instant::now(), std::mem::take(&mut report.events));
    let occupants = analysis.track(&mut report);
    analysis.conclude(&mut report, occupants);
    let (stats, counts) = (&source.stats, analysis.tally.counts.clone());
    stats.status().counts = counts.clone();
    if report.is_lead_in() {
        return None;
    }
    let key = |event: &Event| (event.kind, event.name.clone(), event.track);
    let mut saved: HashMap<_, _> = saved.into_iter().map(|old| (key(&old), old)).collect();
    for event in &mut report.events {
        let is_same =
            |old: &Event| Event { id: None, snapshot: None, clip: None, ..old.clone() } == *event;
        if let Some(old) = saved.remove(&key(event)).filter(is_same) {
            *event = old;
        }
    }
    if !report.lost {
        stats.decoded.fetch_add(1, Relaxed);
        stats.reconnects.fetch_max(report.epoch.into(), Relaxed);
        if report.is_inferred() {
            stats.count_result(start.elapsed());
        } else {
            stats.skipped.fetch_add(1, Relaxed);
        }
    }
    Some(Delivery::of(source, report, counts))
}
