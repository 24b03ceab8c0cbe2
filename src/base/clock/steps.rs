//! Follows the steps of the system's clock. A board with no battery boots in 1970 or at a stale date,
//! and is set later, so a camera's times are kept *steady*: as the clock would have shown them with no
//! step. The true time is the steady one plus [`steps`], as the clock's last setting is its best.

use std::sync::{LazyLock, Mutex, MutexGuard};

use rustix::time::{ClockId, clock_gettime};

use crate::base::sync::lock;

/// The start of 2025. This program is younger.
const EARLIEST_MS: i64 = 1_735_689_600_000;
/// A smaller change, such as a leap second, is no step.
const LEAST_STEP_MS: i64 = 2_000;
/// A clock may drift by one part in this many. To correct that says nothing of earlier times.
const DRIFT: i64 = 5_000;

/// False for a reading of a clock that surely was not set.
pub fn is_set(time_ms: i64) -> bool {
    time_ms >= EARLIEST_MS
}

/// The steady time of a recent reading of the clock, from before a step or after it.
pub fn steady(time_ms: i64) -> i64 {
    settings().steady(time_ms)
}

/// How far the clock has been stepped in this process. A step to an unset time does not count.
pub fn steps() -> i64 {
    settings().steps()
}

/// When the machine booted, as a steady time.
pub fn steady_boot_time() -> i64 {
    settings().steady_boot_ms
}

/// The clock's settings, up to this moment.
fn settings() -> MutexGuard<'static, ClockSettings> {
    static SETTINGS: LazyLock<Mutex<ClockSettings>> =
        LazyLock::new(|| ClockSettings::new(read()).into());
    let mut settings = lock(&SETTINGS);
    settings.follow(read());
    settings
}

/// Both clocks at one moment.
#[derive(Clone, Copy)]
struct Reading {
    /// Unlike `Instant`, this runs on while the machine is suspended.
    uptime_ms: i64,
    time_ms: i64,
}

fn read() -> Reading {
    let uptime = || {
        let time = clock_gettime(ClockId::Boottime);
        time.tv_sec * 1000 + time.tv_nsec / 1_000_000
    };
    loop {
        let (uptime_ms, time_ms) = (uptime(), super::now());
        if uptime() - uptime_ms < 10 {
            return Reading { uptime_ms, time_ms };
        }
    }
}

struct ClockSettings {
    steady_boot_ms: i64,
    earlier: Vec<Setting>,
    current: Setting,
}

/// The clock between two steps.
#[derive(Clone, Copy)]
struct Setting {
    /// When the machine booted, by this setting.
    boot_ms: i64,
    steps_ms: i64,
    /// The uptimes from which, and until which, it may have been in force.
    from_ms: i64,
    until_ms: i64,
}

impl ClockSettings {
    fn new(Reading { uptime_ms, time_ms }: Reading) -> Self {
        let boot_ms = time_ms - uptime_ms;
        let current = Setting { boot_ms, steps_ms: 0, from_ms: uptime_ms, until_ms: uptime_ms };
        Self { steady_boot_ms: boot_ms, earlier: Vec::new(), current }
    }

    fn follow(&mut self, Reading { uptime_ms, time_ms }: Reading) {
        let (current, boot_ms) = (&mut self.current, time_ms - uptime_ms);
        let seen_ms = std::mem::replace(&mut current.until_ms, uptime_ms);
        let step_ms = boot_ms - current.boot_ms;
        if step_ms.abs() < LEAST_STEP_MS {
            return;
        }
        if step_ms.abs() > (uptime_ms - current.from_ms) / DRIFT {
            let [from, to] = [time_ms - step_ms, time_ms].map(super::format);
            log::info!("the clock was set from {from} to {to}");
            self.earlier.push(*current);
            current.steps_ms += step_ms;
        }
        (current.boot_ms, current.from_ms) = (boot_ms, seen_ms);
    }

    fn newest_first(&self) -> impl Iterator<Item = &Setting> {
        std::iter::once(&self.current).chain(self.earlier.iter().rev())
    }

    fn steady(&self, time_ms: i64) -> i64 {
        let could_show =
            |it: &&Setting| (it.from_ms..it.until_ms + 100).contains(&(time_ms - it.boot_ms));
        time_ms - self.newest_first().find(could_show).unwrap_or(&self.current).steps_ms
    }

    fn steps(&self) -> i64 {
        let best = self.newest_first().find(|it| is_set(it.boot_ms + it.until_ms));
        best.unwrap_or(&self.current).steps_ms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOT: i64 = 1_772_434_800_000;
    const DAY: i64 = 86_400_000;

    /// How wrong the time of a frame each second ends up, if the clock is wrong by each of `errors`
    /// for `seconds`, and each frame takes a second to arrive.
    fn errors_left(errors: &[i64], seconds: i64) -> Vec<i64> {
        let reading = |second: i64| {
            let error = errors[((second / seconds) as usize).min(errors.len() - 1)];
            Reading { uptime_ms: second * 1000, time_ms: BOOT + second * 1000 + error }
        };
        let mut settings = ClockSettings::new(reading(0));
        let steady = Vec::from_iter((0..seconds * errors.len() as i64).map(|second| {
            settings.follow(reading(second + 1));
            settings.steady(reading(second).time_ms) - BOOT - second * 1000
        }));
        let mut left = Vec::from_iter(steady.iter().map(|error| error + settings.steps()));
        left.dedup();
        left
    }

    #[test]
    fn frames_on_both_sides_of_any_step_get_their_true_times() {
        for errors in [
            &[-BOOT, 0][..],
            &[-BOOT, -400 * DAY, 0],
            &[-30_000, 0],
            &[30_000, 0],
            &[9 * DAY, 0],
            &[0, DAY, 0],
            &[0, -BOOT],
        ] {
            assert_eq!(errors_left(errors, 60), [0], "{errors:?}");
        }
    }

    #[test]
    fn correcting_a_days_drift_moves_no_earlier_time() {
        assert_eq!(errors_left(&[0, 5_000, 10_000], 86_400), [0, 5_000, 10_000]);
    }
}
