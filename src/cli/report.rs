//! The `report` command.

use std::path::PathBuf;

use crate::{ReportOptions, Result};
use clap::Args;

use super::stdout::Stdout;

#[derive(Args)]
#[command(
    after_help = "Example:\n  framepipe report counts.db --every 15m --by class --csv out.csv"
)]
pub struct ReportFlags {
    /// Files that `--store` has written; several are added up
    #[arg(required = true, value_name = "STORE")]
    stores: Vec<PathBuf>,
    /// The length of a period, such as 15m, 1h, 1d, 1w or 1mo
    #[arg(long, value_name = "PERIOD", default_value = "1h")]
    every: String,
    /// Further columns: `class`, and the names of attributes
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    by: Vec<String>,
    /// The first date or time that counts, such as 2026-03-02 or 2026-03-02T08:00
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The first date or time that does not
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone of the periods, such as Europe/London [default: the system's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Write CSV in place of the table; `-` is stdout
    #[arg(long, value_name = "PATH")]
    csv: Option<PathBuf>,
}

impl ReportFlags {
    pub fn run(self, stdout: &mut Stdout) -> Result<()> {
        let Self { stores, every, by, from, to, timezone, csv } = self;
        let mut options = ReportOptions::default();
        (options.every, options.by, options.timezone) = (every, by, timezone);
        (options.from, options.to) = (from, to);
        let report = crate::report(&stores, &options)?;
        if report.rows().next().is_none() {
            log::warn!("no source was watched with a line or a zone in this time");
        }
        match csv {
            Some(path) => report.save_csv(&path),
            None => stdout.print(report),
        }
    }
}
