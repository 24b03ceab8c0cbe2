//! A source's recordings as one timeline with clock times: a folder's videos, or just one.
//!
//! The `entries` say what is played. Each file goes through the usual player, whose frames pass an
//! `intake` that marks them. Once a file has ended, `cuts` says where the next one starts.

mod entries;
mod member;

mod cuts;
mod intake;

mod player;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{images, split, video};
use crate::base::error::{Context, Error, Result};
use crate::config::Config;
use crate::source::Outlet;
use crate::source::address::videos::Videos;
use crate::source::address::{Address, local};
use crate::source::clock::Clock;
use crate::source::plan::{Pacing, SourcePlan};
use crate::store::History;
use entries::{Entry, Recordings, leave_out_covered};
use intake::RecordingIntake;
use player::FolderPlayer;

/// Plays a source that is no camera. `label` tells it from others where its contents cannot.
pub fn run(
    plan: &SourcePlan,
    outlet: &Outlet,
    clock: Option<&Clock>,
    config: &Config,
    label: &str,
) -> Result<()> {
    // Without a clock of its own, a file that is played as a camera is stored as one.
    let history = match plan.delivery == Pacing::Every || clock.is_some() {
        true => History::read(config, &plan.name, clock.is_some())?,
        false => None,
    };
    let waits = config
        .alerts_on(&plan.name)
        .map(|it| it.longer_than_seconds.unwrap_or(0.0) + it.cooldown_seconds);
    let alerts_ms = (waits.fold(0.0, f64::max) * 1e3) as i64;
    match (&plan.address, Recordings { clock, history, alerts_ms }) {
        (Address::Videos(videos), recordings) => play_folder(videos, &recordings, plan, outlet),
        (_, Recordings { clock: None, history: None, .. }) => play(plan, outlet, 0).map(drop),
        (_, recordings) => play_one(label, &recordings, plan, outlet),
    }
}

/// Says whether it was played to its end, unless it was stopped. Frames before `from_ms` will be
/// left out on their way, which would leave a split file's parts short.
pub fn play(plan: &SourcePlan, outlet: &Outlet, from_ms: i64) -> Result<bool> {
    match &plan.address {
        Address::Images(path) => images::run(path, plan, outlet)?,
        _ if from_ms > 0 => video::run(plan, outlet, 0)?,
        _ => split::run(plan, outlet).map_or(Ok(()), |done| video::run(plan, outlet, done))?,
    }
    Ok(plan.max_frames.is_none_or(|most| outlet.stats.decoded.load(Relaxed) < most))
}

fn play_one(
    label: &str,
    recordings: &Recordings,
    plan: &SourcePlan,
    outlet: &Outlet,
) -> Result<()> {
    let shown = plan.address.shown();
    let mut path = plan.address.path().unwrap_or(Path::new(&shown)).to_owned();
    let stamp = |path: &Path| recordings.clock.map(|clock| clock.stamp(path)).transpose();
    let names = recordings.clock.filter(|clock| matches!(clock, Clock::Name(..)) && path.is_dir());
    if names.is_some() {
        let images = local::list(&path)?;
        images.iter().try_for_each(|image| stamp(image).map(drop).context(image.display()))?;
        path.clone_from(&images[0]);
    }
    let entries = vec![recordings.entry(&path, label, stamp(&path)?)];
    let entries =
        if names.is_some() || plan.repeat { entries } else { remaining(entries, plan, recordings) };
    let Some(entry) = entries.first() else { return Ok(()) };
    entry.recording.start.get_or_init(|| cuts::first(entry, None));
    let mut intake = RecordingIntake::new(entry, outlet);
    intake.names = names.cloned();
    let intake = Arc::new(intake);
    if play(plan, &Outlet { intake: intake.clone(), ..outlet.clone() }, entry.from_ms)?
        && plan.max_frames.is_none()
    {
        intake.finish();
    }
    Ok(())
}

fn play_folder(
    Videos { folder, files, faults }: &Videos,
    recordings: &Recordings,
    plan: &SourcePlan,
    outlet: &Outlet,
) -> Result<()> {
    faults.iter().for_each(|fault| pass_over(outlet, folder, fault));
    let mut undated = Vec::new();
    let all = recordings.in_folder(folder, files, 0, &mut undated);
    if let Some((file, error)) = undated.first().filter(|_| all.is_empty()) {
        let file = file.display();
        return Err(Error::failure(format!("none of its videos has a time; {file}: {error}")));
    }
    undated.iter().for_each(|(file, error)| pass_over(outlet, file, error));
    let is_stored = all.iter().any(|entry| entry.stored_start().is_some());
    let entries = remaining(all, plan, recordings);
    let mut player = FolderPlayer::new(plan, outlet, &entries, recordings.start_ms());
    player.play(entries)?;
    if player.last.is_none() && !player.is_over() && !is_stored {
        return Err(Error::failure("none of its videos can be read"));
    }
    for pass in (1..).take_while(|_| plan.repeat) {
        if player.last.is_none() || player.is_over() {
            break;
        }
        player.play(recordings.in_folder(folder, files, pass, &mut Vec::new()))?;
    }
    Ok(())
}

/// What `resume` leaves of `entries`.
fn remaining(entries: Vec<Entry>, plan: &SourcePlan, recordings: &Recordings) -> Vec<Entry> {
    let (count, done) = (entries.len(), entries.iter().filter(|entry| entry.is_done()).count());
    if done == count {
        log::info!("{}: the store covers all of it", plan.subject);
    } else if done > 0 {
        log::info!("{}: the store covers {done} of its {count} files", plan.subject);
    }
    leave_out_covered(entries, recordings.alerts_ms)
}

fn pass_over(outlet: &Outlet, file: &Path, cause: &dyn Display) {
    outlet.stats.damaged.fetch_add(1, Relaxed);
    log::warn!("{}: passed over: {cause}", file.display());
}
