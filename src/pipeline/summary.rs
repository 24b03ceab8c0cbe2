//! Ends a run: its summary and its trace.

use std::path::Path;
use std::sync::Arc;

use super::threads::Run;
use crate::base::error::Result;
use crate::base::report::Summary;
use crate::telemetry::{SourceState, SourceStats};

/// If no camera gave a frame, each has failed, so that the run does not pass for a quiet hour. A run
/// that `was_stopped` may only have been too short, unless a camera could not be reached.
fn fail_blind_cameras(sources: &[Arc<SourceStats>], was_stopped: bool) {
    let cameras = || sources.iter().filter(|source| source.status().is_camera);
    let is_too_soon = was_stopped && cameras().all(|camera| !camera.status().had_outage);
    if is_too_soon || cameras().any(|camera| camera.processed() > 0) {
        return;
    }
    let unreported = || cameras().filter(|camera| camera.status().state != SourceState::Failed);
    if unreported().next().is_some() {
        log::error!("no camera gave a frame");
    }
    for camera in unreported() {
        let mut status = camera.status();
        status.state = SourceState::Failed;
        status.error.get_or_insert_with(|| format!("{}: it never gave a frame", camera.name));
    }
}

/// Makes the summary, and writes it and the trace. `ran` says whether a recording was cut short.
pub fn conclude(
    run: &Run,
    backend: &str,
    ran: Result<bool>,
    [summary_path, trace]: [Option<&Path>; 2],
) -> Result<Summary> {
    let sources = run.monitor.sources();
    // A model that gave nothing but NaN has failed, however short the run.
    let only_nan = sources.iter().find_map(|source| source.status().non_finite.clone());
    let ran = ran.and_then(|is_cut| {
        only_nan.filter(|_| !run.chain.on_frames().has_decoded()).map_or(Ok(is_cut), Err)
    });

    sources.iter().for_each(|source| source.settle());
    if ran.is_ok() {
        fail_blind_cameras(&sources, run.stop.is_raised());
    }
    let times = Vec::from_iter(sources.iter().filter_map(|source| source.status().busy).flatten());
    let elapsed = times.iter().max().zip(times.iter().min()).map(|(last, first)| *last - *first);
    let each = sources.iter().map(|source| source.summary()).collect();
    let mut summary = Summary::new(backend, elapsed.unwrap_or_default(), each);
    let broke_off = ran.is_err() || run.stop.is_raised() || summary.failure().is_some();
    let all_gave_frames = sources.iter().all(|source| {
        let status = source.status();
        source.processed() > 0 || status.error.is_none() && !status.is_camera
    });

    let frames = summary.frames;
    let may_write = |path: &&Path| {
        let is_kept = broke_off && frames == 0 && path.is_file();
        if is_kept {
            log::warn!("no results, so {} was left as it was", path.display());
        }
        !is_kept
    };
    let trace = trace.filter(may_write).zip(run.trace.as_ref());
    let traced = trace.map_or(Ok(()), |(path, trace)| trace.write(path));
    summary.complete = !broke_off && all_gave_frames && matches!(ran, Ok(false)) && traced.is_ok();
    let written = summary_path.filter(may_write).map_or(Ok(()), |path| summary.write(path));
    let ended = ran.and(traced).and(written);
    if ended.is_err() && frames > 0 {
        run.monitor.failed.get_or_init(|| summary.clone());
    }
    ended.map(|()| summary)
}
