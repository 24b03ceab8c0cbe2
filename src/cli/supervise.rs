//! Watches over a run, for the progress bar, systemd's watchdog and reloads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use crate::report::Summary;
use crate::{Monitor, Pipeline, Reloader, Result, Stop};
use sd_notify::NotifyState;

use super::console::RunBar;
use super::signals;

const REFRESH: Duration = Duration::from_millis(250);
/// A pipeline stuck for longer no longer feeds the watchdog.
const STALL: Duration = Duration::from_secs(20);

/// SIGHUP reloads the run that `open` makes if it `has_file`. A run that ends in an error shows
/// `on_failure` what it had counted.
pub fn run(
    has_file: bool,
    open: impl FnOnce() -> Result<(Reloader, Pipeline)>,
    on_failure: impl FnOnce(&Summary),
) -> Result<Summary> {
    let hangup = Arc::<AtomicBool>::default();
    let stop = signals::drain_on_signal(has_file.then(|| hangup.clone()))?;
    let (handles, ended) = (OnceLock::new(), Stop::default());
    let ran = thread::scope(|scope| {
        scope.spawn(|| watch(&handles, &hangup, &ended));
        // Also ends the watcher if this thread panics.
        let _ended = ended.raise_on_drop();
        let (reloader, pipeline) = open()?;
        stop.get_or_init(|| pipeline.stop());
        handles.get_or_init(|| (pipeline.monitor(), reloader));
        pipeline.run()
    });
    if let Some(summary) = handles.get().and_then(|(monitor, _)| monitor.failed.get()) {
        on_failure(summary);
    }
    ran
}

/// The service counts as ready while its engine builds, which may take longer than systemd waits.
/// A reload waits for that to end. Outside systemd the notifications do nothing.
fn watch(handles: &OnceLock<(Monitor, Reloader)>, hangup: &AtomicBool, ended: &Stop) {
    let _ = sd_notify::notify(false, &[NotifyState::Ready]);
    let mut progress = None;
    while !ended.wait(REFRESH) {
        if let Some((monitor, reloader)) = handles.get() {
            progress.get_or_insert_with(RunBar::new).update(monitor);
            if hangup.swap(false, Ordering::Relaxed) {
                reload(reloader);
            }
        }
        if handles.get().is_none_or(|(monitor, _)| monitor.stalled_for() < STALL) {
            let _ = sd_notify::notify(false, &[NotifyState::Watchdog]);
        }
    }
}

/// `systemctl reload` only sends the signal, so the outcome goes where `systemctl status` shows it.
fn reload(reloader: &Reloader) {
    let status = match reloader.reload() {
        Ok(()) => "reloaded".to_owned(),
        Err(error) => {
            let status = format!("not reloaded, so nothing has changed: {error}");
            log::error!("{status}");
            status.replace('\n', " ")
        }
    };
    let _ = sd_notify::notify(false, &[NotifyState::Status(&status)]);
}
