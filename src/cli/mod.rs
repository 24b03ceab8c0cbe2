//! The `framepipe` command: flags in, one call to the library, an exit code out.

mod closing;
mod console;
mod flags;
mod hints;
mod open_files;
mod overrides;
mod signals;
mod stdout;
mod supervise;
mod values;

use std::ffi::OsString;

use crate::commands::{self, ReplayOptions};
use crate::report::Summary;
use crate::{Error, ErrorKind, Pipeline, Result, Stop};
use clap::{CommandFactory, FromArgMatches};
use flags::{Cli, Command};
use log::LevelFilter;
pub use open_files::make_room;
use overrides::Overrides;
use stdout::Stdout;

/// Runs the command and returns its exit status. `arguments` start with the program's name.
///
/// It takes over the process's signals, stdout and logger, and may end the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let matches = values::as_typed(command_line()).try_get_matches_from(arguments);
    let mut matches = matches.unwrap_or_else(|error| hints::explain(error, &command_line()).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    console::init(match (cli.quiet, cli.verbose) {
        (true, _) => LevelFilter::Warn,
        (_, true) => LevelFilter::Debug,
        _ => LevelFilter::Info,
    });
    let (name, flags) = matches.remove_subcommand().unwrap_or_default();
    match execute(cli.command, Overrides::new(&name, flags)) {
        Ok(true) => 0,
        Ok(false) => 1,
        Err(error) => {
            log::error!("{error}");
            if error.kind() == ErrorKind::Usage { 2 } else { 1 }
        }
    }
}

/// Ends the process after [`main`]. A card's exit handlers are skipped, as they take a tenth of a
/// second to free what the system frees anyway.
#[doc(hidden)]
pub fn exit(status: u8) -> ! {
    if crate::backend::cuda::has_opened_a_card() {
        let _ = std::io::Write::flush(&mut std::io::stdout());
        signal_hook::low_level::exit(status.into());
    }
    std::process::exit(status.into())
}

fn command_line() -> clap::Command {
    Cli::command().mut_subcommands(overrides::add_flags)
}

/// `Ok(false)` is a failure that the command has already explained.
fn execute(command: Command, flags: Overrides) -> Result<bool> {
    let mut stdout = Stdout::reserve()?;
    if !matches!(command, Command::Run | Command::Replay { .. } | Command::Serve { .. }) {
        signals::abandon_on_signal()?;
    }
    match command {
        Command::Run => {
            let config = flags.config()?;
            config.warnings().iter().for_each(|warning| log::warn!("{warning}"));
            if !config.has_outputs() && !config.search && !config.sources.is_empty() {
                log::info!(
                    "nothing will be kept but the closing lines: add --show to watch, or --save \
                     VIDEO.mp4, --store FILE.db or --jsonl FILE"
                );
            }
            let counts_classes = config.names_classes();
            let has_file = config.reloadable_file().is_some();
            let is_shown = config.serve.as_ref().is_some_and(|serve| serve.show);
            let shown_store = config.store.clone().filter(|_| is_shown);
            let open = || {
                let pipeline = Pipeline::new(config)?;
                Ok((pipeline.reloader(move |config| flags.apply(config)), pipeline))
            };
            let report = |summary: &Summary| closing::report(summary, counts_classes, true);
            let has_succeeded = conclude(&supervise::run(has_file, open, report)?, counts_classes);
            if let Some(store) = shown_store {
                log::info!("to look at it again: framepipe serve {} --show", store.display());
            }
            Ok(has_succeeded)
        }
        Command::Replay { file, fps, size, label } => {
            let config = flags.apply(flags.file()?.without_result_files())?;
            let mut options = ReplayOptions::default();
            (options.fps, options.size, options.label) = (fps, size, label);
            let stop = signals::drain_on_signal(None)?.get_or_init(Stop::default).clone();
            let summary = commands::replay(&file, &config, &options, &stop)?;
            // With no result to tell of, an earlier summary is worth more than this one.
            if let Some(path) = config.summary.filter(|_| summary.complete || summary.frames > 0) {
                summary.write(&path)?;
            }
            Ok(conclude(&summary, true))
        }
        Command::Report { stores, mut options, files } => {
            options.rules = flags.rules()?;
            commands::report(&stores, &options, &files).map(|()| true)
        }
        Command::Clip { store, options, output } => {
            crate::clip(&store, &options, &output).map(|()| true)
        }
        Command::Search(flags) => {
            commands::search(&flags, |hits| stdout.print(hits)).map(|()| true)
        }
        Command::Serve { store } => {
            let stop = signals::drain_on_signal(None)?.get_or_init(Stop::default).clone();
            crate::service::serve_store(&store, &flags.served()?, &stop).map(|()| true)
        }
        Command::Bench { json } => {
            let report = commands::bench(&flags.config()?, json.as_deref())?;
            if json.is_none_or(|path| path.as_os_str() != "-") {
                stdout.print(report)?;
            }
            Ok(true)
        }
        Command::Build { output } => {
            for plan in commands::build(&flags.config()?, output.as_deref())? {
                stdout.print(plan.display())?;
            }
            Ok(true)
        }
        Command::Inspect => stdout.print(commands::inspect(&flags.config()?)?).map(|()| true),
        Command::Verify { reference } => {
            let verdict = commands::verify(&flags.config()?, reference.as_deref())?;
            stdout.print(&verdict).map(|()| verdict.agrees())
        }
        Command::Doctor { self_test, device } => {
            let diagnosis = commands::doctor(device, self_test);
            stdout.print(&diagnosis).map(|()| diagnosis.is_usable())
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), "framepipe", &mut script);
            stdout.print(String::from_utf8_lossy(&script)).map(|()| true)
        }
        Command::Man => stdout.print(man_page().map_err(Error::failure)?).map(|()| true),
    }
}

fn conclude(summary: &Summary, counts_classes: bool) -> bool {
    closing::report(summary, counts_classes, false);
    summary.failure().is_none()
}

/// One page, with a section for each command's flags.
fn man_page() -> std::io::Result<String> {
    let (cli, mut page) = (command_line(), Vec::new());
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
