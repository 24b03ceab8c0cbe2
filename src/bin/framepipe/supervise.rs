//! The process's side of a run: signals, the progress bar and systemd's watchdog.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use framepipe::report::Summary;
use framepipe::{Config, Error, Monitor, Pipeline, Result, Stop};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::console::Progress;

const REFRESH: Duration = Duration::from_millis(250);
/// A pipeline stuck for longer no longer feeds the watchdog.
const STALL: Duration = Duration::from_secs(20);

/// Handles SIGINT and SIGTERM. Until the returned cell holds a `Stop` there is nothing to finish,
/// so the process just ends. Then the first signal drains the run and a second abandons it.
pub fn handle_signals() -> Result<Arc<OnceLock<Stop>>> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(Error::failure)?;
    let cell = Arc::new(OnceLock::<Stop>::new());
    let stop = cell.clone();
    thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        let Some(stop) = stop.get() else { signal_hook::low_level::exit(0) };
        stop.raise();
        log::info!("finishing; interrupt again to quit at once");
        // `timeout` and some supervisors send one request twice, to the process and to its group.
        let asked = std::time::Instant::now();
        signals.find(|_| asked.elapsed() > Duration::from_millis(100));
        signal_hook::low_level::exit(1);
    });
    Ok(cell)
}

pub fn run(config: Config) -> Result<Summary> {
    let stop = handle_signals()?;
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
            progress.get_or_insert_with(Progress::new).update(monitor);
        }
        if monitor.get().is_none_or(|monitor| monitor.stalled_for() < STALL) {
            let _ = sd_notify::notify(false, &[NotifyState::Watchdog]);
        }
    }
}
