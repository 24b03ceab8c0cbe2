//! What SIGINT, SIGTERM and SIGHUP do to each kind of command.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::{Error, Result, Stop};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::exit;

/// For a command whose work is of no use unfinished: a signal ends it at once, with 128 plus the
/// signal's number. Without a handler, a container's first process would ignore the signal.
pub fn abandon_on_signal() -> Result<()> {
    let mut signals = listen(!is_ignored(SIGHUP))?;
    thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            log::error!("interrupted before it had finished");
            exit(128 + signal);
        }
    });
    Ok(())
}

/// For a run. Until the returned cell holds a `Stop` there is nothing to finish, so the process
/// just ends. Then the first signal drains the run and a second abandons it.
///
/// With `reload`, SIGHUP only sets that. Without, it stays ignored if it was, as under `nohup`.
pub fn drain_on_signal(reload: Option<Arc<AtomicBool>>) -> Result<Arc<OnceLock<Stop>>> {
    let mut signals = listen(reload.is_none() && !is_ignored(SIGHUP))?;
    if let Some(reload) = reload {
        signal_hook::flag::register(SIGHUP, reload).map_err(Error::failure)?;
    }
    let cell = Arc::new(OnceLock::<Stop>::new());
    let stop = cell.clone();
    thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        let Some(stop) = stop.get() else { exit(0) };
        stop.raise();
        log::info!("finishing; interrupt again to quit at once");
        // `timeout` and some supervisors send one request twice, to the process and to its group.
        // A terminal that closes sends SIGHUP, and so does its shell, at any time after.
        let asked = Instant::now();
        signals.find(|&signal| signal != SIGHUP && asked.elapsed() > Duration::from_millis(100));
        exit(1);
    });
    Ok(cell)
}

fn listen(to_hangup: bool) -> Result<Signals> {
    let hangup = to_hangup.then_some(SIGHUP);
    Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup)).map_err(Error::failure)
}

fn is_ignored(signal: c_int) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
