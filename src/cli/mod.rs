//! The `framepipe` command: flags in, one call to the library, an exit code out.

mod closing;
mod console;
mod flags;
mod open_files;
mod report;
mod signals;
mod stdout;
mod supervise;
mod values;

use std::ffi::OsString;

use crate::report::Summary;
use crate::{Error, ErrorKind, ReplayOptions, Result, Stop};
use clap::{CommandFactory, FromArgMatches};
use flags::{Cli, Command};
use log::LevelFilter;
pub use open_files::make_room;
use stdout::Stdout;

/// Runs the command and returns its exit status. `arguments` start with the program's name.
///
/// It takes over the process's signals, stdout and logger, and may end the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let matches = values::as_typed(Cli::command()).get_matches_from(arguments);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    console::init(match (cli.quiet, cli.verbose) {
        (true, _) => LevelFilter::Warn,
        (_, true) => LevelFilter::Debug,
        _ => LevelFilter::Info,
    });
    match execute(cli.command) {
        Ok(true) => 0,
        Ok(false) => 1,
        Err(error) => {
            log::error!("{error}");
            if error.kind() == ErrorKind::Usage { 2 } else { 1 }
        }
    }
}

/// `Ok(false)` is a failure that the command has already explained.
fn execute(command: Command) -> Result<bool> {
    let mut stdout = Stdout::reserve()?;
    if !matches!(command, Command::Run { .. } | Command::Replay { .. }) {
        signals::abandon_on_signal()?;
    }
    match command {
        Command::Run { input, results, output } => {
            let base = input.base()?;
            let with_flags = move |config| {
                let mut config = input.clone().apply(config)?;
                results.clone().apply(&mut config);
                output.clone().apply(&mut config);
                open_files::make_room(&config).map(|()| config)
            };
            let config = with_flags(base)?;
            config.warnings().iter().for_each(|warning| log::warn!("{warning}"));
            let written =
                [&config.jsonl, &config.save, &config.mot, &config.summary, &config.trace];
            let kept = written.iter().any(|path| path.is_some())
                || [&config.store, &config.csv, &config.crops, &config.dataset]
                    .iter()
                    .any(|path| path.is_some())
                || !config.alerts.is_empty()
                || config.serve.is_some()
                || config.mqtt.is_some();
            let counts_classes = closing::counts_classes(&config);
            let report = |summary: &Summary| closing::report(summary, counts_classes);
            let succeeded = conclude(&supervise::run(config, with_flags, report)?, counts_classes);
            if succeeded && !kept {
                log::info!("to keep the results, add --save VIDEO.mp4 or --jsonl FILE");
            }
            Ok(succeeded)
        }
        Command::Replay { file, config, fps, size, results } => {
            let mut config = flags::base(config)?;
            // The config's outputs are the live run's, and one of them may be the file replayed.
            (config.jsonl, config.mot, config.csv, config.summary) = (None, None, None, None);
            results.apply(&mut config);
            let mut options = ReplayOptions::default();
            (options.fps, options.size) = (fps, size);
            let stop = signals::drain_on_signal(None)?.get_or_init(Stop::default).clone();
            let summary = crate::replay(&file, &config, &options, &stop)?;
            // With no result to tell of, an earlier summary is worth more than this one.
            if let Some(path) = config.summary.filter(|_| summary.complete || summary.frames > 0) {
                summary.write(&path)?;
            }
            Ok(conclude(&summary, true))
        }
        Command::Report(flags) => flags.run(&mut stdout).map(|()| true),
        Command::Bench { input, json } => {
            let config = input.config()?;
            open_files::make_room(&config)?;
            let report = crate::bench(&config, json.as_deref())?;
            if json.is_none_or(|path| path.as_os_str() != "-") {
                stdout.print(report)?;
            }
            Ok(true)
        }
        Command::Build { model, output } => {
            for plan in crate::build(&model.config()?, output.as_deref())? {
                stdout.print(plan.display())?;
            }
            Ok(true)
        }
        Command::Inspect { model } => {
            stdout.print(crate::inspect(&model.config()?)?).map(|()| true)
        }
        Command::Verify { input, reference } => {
            let config = input.config()?;
            open_files::make_room(&config)?;
            let verdict = crate::verify(&config, reference.as_deref())?;
            stdout.print(&verdict).map(|()| verdict.agrees())
        }
        Command::Doctor { self_test, device } => {
            let diagnosis = crate::doctor(device, self_test);
            stdout.print(&diagnosis).map(|()| diagnosis.is_usable())
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "framepipe", &mut script);
            stdout.print(String::from_utf8_lossy(&script)).map(|()| true)
        }
        Command::Man => stdout.print(man_page().map_err(Error::failure)?).map(|()| true),
    }
}

fn conclude(summary: &Summary, counts_classes: bool) -> bool {
    closing::report(summary, counts_classes);
    summary.failure().is_none()
}

/// One page, with a section for each command's flags.
fn man_page() -> std::io::Result<String> {
    let (cli, mut page) = (Cli::command(), Vec::new());
    let man = clap_mangen::Man::new(cli.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    for command in cli.get_subcommands() {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        page.extend(
            format!(".SH \"FRAMEPIPE {}\"\n{about}.\n", command.get_name().to_uppercase()).bytes(),
        );
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone()).render_options_section(&mut options)?;
        page.extend(String::from_utf8_lossy(&options).replace("\n.SH ", "\n.SS ").bytes());
    }
    Ok(String::from_utf8_lossy(&page).into_owned())
}
