//! The lines that a run ends with: how it went, and what it found.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::report::{FoundUnit, SourceSummary, Summary};

/// More sources than this are listed only when they have something to report.
const FEW_SOURCES: usize = 8;
/// Only this many of the commonest classes are named.
const FEW_CLASSES: usize = 8;

/// It `has_failed` if the run ends in an error.
pub fn report(summary: &Summary, counts_classes: bool, has_failed: bool) {
    let Summary { frames, seconds, fps, backend, sources, .. } = summary;
    if *frames == 0 && summary.failure().is_some() {
        return;
    }
    log::info!("{frames} frames in {seconds:.2} s: {fps:.1} frames/s ({backend})");
    let skipped: u64 = sources.iter().map(|source| source.skipped).sum();
    if skipped > 0 && *seconds > 0.0 {
        let rate = (frames + skipped) as f64 / seconds;
        log::info!("{skipped} more were skipped: {rate:.1} frames/s of video");
    }
    for source in sources {
        let trouble = troubles(source);
        if sources.len() <= FEW_SOURCES || !trouble.is_empty() || !source.counts.is_empty() {
            let SourceSummary { name, processed, latency_ms, .. } = source;
            let latency = match latency_ms.p99 {
                0.0 => String::new(),
                p99 => format!(", latency {:.1} ms (p99 {p99:.1})", latency_ms.p50),
            };
            let decoder =
                source.decoder.as_ref().map(|name| format!(" from {name}")).unwrap_or_default();
            let skipped = match source.skipped {
                0 => String::new(),
                frames => format!(", {frames} skipped"),
            };
            log::info!("  {name}: {processed} frames{decoder}{latency}{skipped}{trouble}");
        }
        if (2..=FEW_SOURCES).contains(&sources.len()) {
            found(std::slice::from_ref(source)).for_each(|line| log::info!("    {line}"));
        }
        for (name, count) in &source.counts {
            let inside =
                count.occupancy.map(|tracks| format!(", {tracks} inside")).unwrap_or_default();
            log::info!(
                "    {name}: {} in, {} out{inside}",
                count.total.inward,
                count.total.outward
            );
        }
        for (name, &count) in &source.found.alerts {
            log::info!("    {name}: {count} alert{}", if count == 1 { "" } else { "s" });
        }
    }
    // To stop a camera is the usual way to end it.
    let has_lost_nothing =
        |it: &SourceSummary| it.is_camera && it.processed > 0 && it.error.is_none();
    if !summary.complete && (has_failed || !sources.iter().all(has_lost_nothing)) {
        log::info!(
            "the run is not complete: it was stopped early, or a source or an output failed"
        );
    }
    if counts_classes && *frames > 0 && sources.iter().all(|source| source.found.classes.is_empty())
    {
        log::info!("found nothing");
    }
    let all = if sources.len() > 1 { "in all, " } else { "" };
    found(sources).for_each(|line| log::info!("{all}{line}"));
}

/// What `sources` showed together, in a line for each kind of thing that they counted.
fn found(sources: &[SourceSummary]) -> impl Iterator<Item = String> {
    let units = [
        (FoundUnit::Objects, "found"),
        (FoundUnit::Tracks, "tracks:"),
        (FoundUnit::Frames, "frames with each class:"),
    ];
    units.into_iter().filter_map(|(unit, heading)| {
        let mut totals = BTreeMap::<&str, u64>::new();
        let alike = sources.iter().filter(|source| source.found.unit == unit);
        for (class, count) in alike.flat_map(|source| &source.found.classes) {
            *totals.entry(class).or_default() += count;
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, count)| Reverse(count));
        let named = totals.iter().take(FEW_CLASSES).map(|(class, count)| {
            let is_number = class.starts_with(|letter: char| letter.is_ascii_digit());
            format!("{count} {}{class}", if is_number { "of class " } else { "" })
        });
        let rest = match totals.len().saturating_sub(FEW_CLASSES) {
            0 => None,
            1 => Some("and 1 more class".to_owned()),
            more => Some(format!("and {more} more classes")),
        };
        let list = Vec::from_iter(named.chain(rest)).join(", ");
        (!totals.is_empty()).then(|| format!("{heading} {list}"))
    })
}

fn troubles(source: &SourceSummary) -> String {
    let counts = [
        (source.dropped, "dropped"),
        (source.damaged, "damaged"),
        (source.reconnects, "reconnects"),
    ];
    let counted = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"));
    counted.chain(source.error.as_ref().map(|_| ", failed".to_owned())).collect()
}
