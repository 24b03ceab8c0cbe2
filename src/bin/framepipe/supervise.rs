//! Watches over a run, for the progress bar and systemd's watchdog.

use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use framepipe::report::Summary;
use framepipe::{Config, Monitor, Pipeline, Result, Stop};
use sd_notify::NotifyState;

use crate::console::RunBar;
use crate::signals;

const REFRESH: Duration = Duration::from_millis(250);
/// A pipeline stuck for longer no longer feeds the watchdog.
const STALL: Duration = Duration::from_secs(20);

pub fn run(config: Config) -> Result<Summary> {
    let stop = signals::drain_on_signal()?;
    let (monitor, ended) = (OnceLock::new(), Stop::default());
    thread::scope(|scope| {
        scope.spawn(|| watch(&monitor, &ended));
        // Also ends the watcher if this thread panics.
        let _ended = ended.raise_on_drop();
        let pipeline = Pipeline::new(config)?;
        stop.get_or_init(|| pipeline.stop());
        monitor.get_or_init(|| pipeline.monitor());
        pipeline.run()
    })
}

/// The service counts as ready while its engine builds, which may take longer than systemd waits.
/// Outside systemd the notifications do nothing.
fn watch(monitor: &OnceLock<Monitor>, ended: &Stop) {
    let _ = sd_notify::notify(false, &[NotifyState::Ready]);
    let mut progress = None;
    while !ended.wait(REFRESH) {
        if let Some(monitor) = monitor.get() {
            progress.get_or_insert_with(RunBar::new).update(monitor);
        }
        if monitor.get().is_none_or(|monitor| monitor.stalled_for() < STALL) {
            let _ = sd_notify::notify(false, &[NotifyState::Watchdog]);
        }
    }
}
