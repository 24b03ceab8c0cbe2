//! What people see: notices and the progress bar on stderr.

use std::io::{self, Write};

use crate::Monitor;
use crate::base::progress;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

struct Console;

impl Log for Console {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("framepipe")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let prefix = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        let line = format!("{prefix}{}\n", record.args());
        // The bars come back at their next update. `suspend` would panic once the terminal has gone.
        let _ = progress::bars().clear();
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn flush(&self) {}
}

pub fn init(level: LevelFilter) {
    log::set_max_level(level);
    let _ = log::set_logger(&Console);
    if level >= LevelFilter::Info {
        progress::bars().set_draw_target(ProgressDrawTarget::stderr());
    }
}

/// The run's progress bar, which shows on a terminal only.
pub struct RunBar(ProgressBar);

impl RunBar {
    pub fn new() -> Self {
        Self(progress::bars().add(ProgressBar::no_length().with_finish(ProgressFinish::AndClear)))
    }

    pub fn update(&self, monitor: &Monitor) {
        let frames = monitor.frames() + monitor.skipped();
        let template = match monitor.expected_frames() {
            Some(expected) => {
                self.0.set_length(expected.max(frames));
                "{wide_bar} {pos}/{len} frames, {msg}, {eta} left"
            }
            None => "{spinner} {pos} frames, {msg}, {elapsed}",
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.0.set_style(style);
        }
        self.0.set_position(frames);
        self.0.set_message(format!("{:.1} frames/s", self.0.per_sec()));
    }
}
