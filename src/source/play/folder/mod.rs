//! A source's recordings as one timeline with clock times: a folder's videos, or just one.
//!
//! The `entries` say what is played. Each file goes through the usual player, whose frames pass a
//! `consumer` that marks them. Once a file has ended, `cuts` says where the next one starts.

mod chapters;
mod rate;

mod cameras;

mod entries;

mod consumer;
mod cuts;

mod player;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::images;
use crate::base::error::{Context, Error, Result};
use crate::source::SourceContext;
use crate::source::address::Address;
use crate::source::address::videos::Videos;
use crate::source::clock::Clock;
use crate::source::plan::SourcePlan;
use crate::store::identity::{Kind, Listed, Listing};
pub use entries::Recordings;
use entries::{Playlist, PlaylistItem, leave_out_covered, stamp_all};
use player::{FolderPlayer, pass_over};
pub use rate::RawRate;

/// Plays a source that is no camera. `label` tells it from others where its contents cannot.
pub fn run(
    plan: &SourcePlan,
    context: &SourceContext,
    recordings: &Recordings,
    label: &str,
) -> Result<()> {
    let plan = &SourcePlan { step_ms: recordings.rate.step_ms(plan)?, ..plan.clone() };
    match (&plan.address, recordings) {
        (Address::Videos(videos), _) => play_folder(videos, recordings, plan, context),
        (_, Recordings { clock: None, history: None, .. }) => super::run(plan, context).1,
        _ => play_one(label, recordings, plan.clone(), context),
    }
    // The store's totals are not those of files that it has refused.
    .inspect_err(|_| {
        if context.stats.decoded.load(Relaxed) == 0 {
            context.stats.status().counts = Arc::default();
        }
    })
}

fn play_one(
    label: &str,
    recordings: &Recordings,
    mut plan: SourcePlan,
    context: &SourceContext,
) -> Result<()> {
    let shown = plan.address.path().map_or_else(|| plan.address.shown().into(), Path::to_owned);
    let (mut kind, mut folder, mut path) = (Kind::Videos, shown.with_file_name(""), shown.clone());
    let names = recordings.clock.filter(|clock| matches!(clock, Clock::Name(..)) && shown.is_dir());
    if shown.is_dir() {
        let images = images::of_folder(&shown, &plan)?.iter().map(|it| it.as_path());
        let (images, undated) = stamp_all(names, &Vec::from_iter(images))?;
        if let Some((clock, image)) = names.zip(undated.first()) {
            return Err(Error::failure(clock.lack())).context(image.display());
        }
        plan.images = images.into_iter().map(|(_, image)| image.to_owned()).collect();
        (kind, folder, path) = (Kind::Images, shown.clone(), plan.images[0].clone());
    }
    let stamped = if kind == Kind::Images && names.is_none() { &shown } else { &path };
    let stamp = recordings.clock.map(|clock| clock.stamp_alone(stamped)).transpose()?;
    let files = vec![Listed { path: &path, stamp, label: label.to_owned() }];
    let listing = Listing { kind, files, folder: &folder, start_ms: None };
    let (mut entries, others) = recordings.entries(listing, Some(stamped))?;
    if let Some((clock, last)) = names.zip(plan.images.last()) {
        others.check(&path, clock.stamp_alone(&path)?.start..clock.stamp_alone(last)?.start)?;
    }
    if names.is_none() && !plan.repeat {
        entries = remaining(entries, &plan, recordings);
    }
    let Some(entry) = entries.first() else { return Ok(()) };
    entry.recording.start.get_or_init(|| cuts::first(entry, None));
    let (played, outcome) = super::run(&plan, &consumer::marking(entry, context, names));
    outcome?;
    entry.end(played, plan.max_frames.is_none() && !context.stop.is_raised(), &others)
}

fn play_folder(
    Videos { folder, files, faults }: &Videos,
    recordings: &Recordings,
    plan: &SourcePlan,
    context: &SourceContext,
) -> Result<()> {
    faults.iter().for_each(|fault| pass_over(context, folder, fault));
    let mut list = recordings.in_folder(folder, files, 0)?;
    if let Some(clock) = recordings.clock {
        leave_out_undated(&list, folder, clock, context)?;
    }
    cuts::check_ahead(&list)?;
    let is_stored = list.entries.iter().any(|entry| entry.stored_start().is_some());
    list.entries = remaining(list.entries, plan, recordings);
    let mut player = FolderPlayer::new(plan, context, &list.entries, recordings);
    player.play(list)?;
    if player.last.is_none() && !player.is_over() && !is_stored {
        return Err(Error::failure("none of its videos can be read"));
    }
    for pass in (1..).take_while(|_| plan.repeat) {
        if player.last.is_none() || player.is_over() {
            break;
        }
        player.play(recordings.in_folder(folder, files, pass)?)?;
    }
    Ok(())
}

fn leave_out_undated(
    list: &Playlist,
    folder: &Path,
    clock: &Clock,
    context: &SourceContext,
) -> Result<()> {
    if let Some(file) = list.undated.first().filter(|_| list.entries.is_empty()) {
        let (file, lack) = (file.display(), clock.lack());
        return Err(Error::failure(format!("none of its videos has a time; {file}: {lack}")));
    }
    // It has a time of some kind, so it is another camera's.
    let is_not_picked = |file: &&PathBuf| {
        let name = file.strip_prefix(folder).unwrap_or(file).as_os_str().as_encoded_bytes();
        clock.picks_files() && name.iter().filter(|it| it.is_ascii_digit()).count() > 6
    };
    let (others, undated): (Vec<_>, Vec<_>) = list.undated.iter().partition(is_not_picked);
    undated.iter().for_each(|file| pass_over(context, file, &clock.lack()));
    if let Some(file) = others.first() {
        let (file, more) = (file.display(), others.len() - 1);
        log::info!("time_from_name leaves out {file} and {more} more");
    }
    Ok(())
}

/// What `resume` leaves of `entries`.
fn remaining(
    entries: Vec<PlaylistItem>,
    plan: &SourcePlan,
    recordings: &Recordings,
) -> Vec<PlaylistItem> {
    let (count, done) = (entries.len(), entries.iter().filter(|entry| entry.is_done()).count());
    if done == count {
        log::info!("{}: the store covers all of it", plan.subject);
    } else if done > 0 {
        log::info!("{}: the store covers {done} of its {count} files", plan.subject);
    }
    leave_out_covered(entries, recordings.look_back_ms)
}
