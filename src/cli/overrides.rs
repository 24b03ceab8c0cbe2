//! The config that a command runs with: its file, with its flags laid over it.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, arg, value_parser};

use super::open_files::make_room;
use crate::config::KeyGroup::{self, Backend, Model, Outputs, Results, Sources};
use crate::config::{FlagValue, LineConfig, ModelConfig};
use crate::{Config, Result, Rules};

/// The keys that a command takes as flags.
fn groups(command: &str) -> &'static [KeyGroup] {
    match command {
        "run" => &[Model, Backend, Sources, Results, Outputs],
        "bench" | "verify" => &[Model, Backend, Sources],
        "build" | "inspect" => &[Model, Backend],
        "replay" => &[Results],
        _ => &[],
    }
}

/// Gives a command the flags that make its config.
pub fn add_flags(command: Command) -> Command {
    if command.get_name() == "report" {
        let file = arg!(-c --config <FILE> "Apply its lines, zones, grounds and merges to the stored paths");
        let line = flags_of_tables(Results).map(|arg| arg.help_heading(None));
        return command.arg(file.value_parser(value_parser!(PathBuf))).args(line);
    }
    if command.get_name() == "serve" {
        let file = arg!(-c --config <FILE> "Take [serve], the time zone, evidence, lines and zones from it");
        let address = arg!(--serve <ADDR> "PORT or HOST:PORT [default: 8080]");
        let show = arg!(--show "Open the page in a browser; without --serve, on a free port");
        return command.arg(file.value_parser(value_parser!(PathBuf))).args([address, show]);
    }
    let groups = groups(command.get_name());
    let model = if groups.contains(&Sources) {
        let help = "An .onnx or .engine file, or a downloadable model such as yolox-s \
                    [default: auto, which is yolox-nano if that can be had]";
        arg!(-m --model <MODEL>).help(help).help_heading(Model.heading())
    } else {
        let help = "An .onnx or .engine file, or the name of a downloadable model";
        arg!(model: [MODEL]).help(help).required_unless_present("config")
    };
    let file = arg!(-c --config <FILE> "TOML with any of these settings; flags win");
    let paths = [(!groups.is_empty()).then_some(file), groups.contains(&Model).then_some(model)];
    let paths = paths.into_iter().flatten().map(|arg| arg.value_parser(value_parser!(PathBuf)));
    let flags = groups.iter().flat_map(|&group| group.flags().chain(flags_of_tables(group)));
    command.args(paths).args(flags.map(|arg| match arg.get_id() == "family" {
        true => arg.value_parser(crate::model::family_names()).hide_possible_values(false),
        false => arg,
    }))
}

/// The flags that are no keys, but make or change tables.
fn flags_of_tables(group: KeyGroup) -> impl Iterator<Item = Arg> {
    let flags = match group {
        Model => vec![
            arg!(--then <MODEL> ...)
                .help("Run this model on the boxes of the one before it; repeat for a longer chain")
                .value_parser(value_parser!(PathBuf)),
        ],
        Backend => Vec::new(),
        Sources => vec![
            arg!(sources: [SOURCE] ...).help(
                "Videos, images, folders of either, rtsp:// or http(s):// URLs, /dev/videoN, \
                 csi://N, gst:PIPELINE",
            ),
            arg!(--live "Treat every source as a camera: keep only its newest frame, and reconnect")
                .conflicts_with("every-frame")
                .hide_short_help(true),
            arg!(--"every-frame" "Treat every source as a recording: never drop a frame")
                .hide_short_help(true),
        ],
        Results => {
            vec![<[f64; 4]>::describe(arg!(--line <"X1,Y1,X2,Y2"> ...), None).help(
                "Count the crossings of this line, in fractions of the frame; repeat for more",
            )]
        }
        Outputs => vec![
            arg!(--show "Watch the run in a browser; without --serve, on a free port of this machine"),
            arg!(--serve <ADDR> "Serve the live page, /metrics and /healthz at PORT or HOST:PORT"),
            arg!(--control "Let whoever has the token change cameras, lines and zones over HTTP"),
            arg!(--mqtt <URL> "Publish events and totals to this broker"),
        ],
    };
    let headed = move |arg: Arg| match arg.is_positional() {
        true => arg,
        false => arg.help_heading(group.heading()),
    };
    flags.into_iter().map(headed)
}

/// What was given of the flags from [`add_flags`].
pub struct Overrides {
    groups: &'static [KeyGroup],
    matches: ArgMatches,
}

impl Overrides {
    pub fn new(command: &str, matches: ArgMatches) -> Self {
        Self { groups: groups(command), matches }
    }

    pub fn config(&self) -> Result<Config> {
        self.apply(self.file()?)
    }

    /// What `serve`'s flags give.
    pub fn served(&self) -> Result<Config> {
        let mut config = self.file()?;
        self.set_server(&mut config);
        Ok(config)
    }

    fn set_server(&self, config: &mut Config) {
        if let Some(address) = self.matches.get_one("serve") {
            config.serve.get_or_insert_default().address.clone_from(address);
        }
        if self.matches.get_flag("show") {
            let serve = config.serve.get_or_insert_default();
            serve.show = true;
            if serve.address.is_empty() {
                serve.address = "127.0.0.1:0".into();
            }
        }
    }

    /// What `report`'s `--config` and `--line` give, if either is there.
    pub fn rules(&self) -> Result<Option<Rules>> {
        let mut config = self.file()?;
        self.change_tables(Results, &mut config)?;
        Ok(["config", "line"].iter().any(|id| self.matches.contains_id(id)).then(|| config.into()))
    }

    /// The config that the flags start from.
    pub fn file(&self) -> Result<Config> {
        let path = self.matches.get_one::<PathBuf>("config");
        path.map_or_else(|| Ok(Config::default()), |path| Config::load(path))
    }

    /// It also makes room for the files that the sources will hold open.
    pub fn apply(&self, mut config: Config) -> Result<Config> {
        for &group in self.groups {
            self.change_tables(group, &mut config)?;
            group.apply(&self.matches, &mut config);
        }
        if self.groups.contains(&Sources) {
            make_room(&config)?;
        }
        Ok(config)
    }

    fn change_tables(&self, group: KeyGroup, config: &mut Config) -> Result<()> {
        let matches = &self.matches;
        match group {
            Model => {
                if let Some(path) = matches.get_one::<PathBuf>("model") {
                    config.models = vec![ModelConfig::new(path)];
                }
                let chain = matches.get_many::<PathBuf>("then").into_iter().flatten();
                chain.for_each(|path| config.then(path));
            }
            Backend => {}
            Sources => {
                if let Some(uris) = matches.get_many::<String>("sources") {
                    config.sources = uris.map(|uri| uri.parse()).collect::<Result<_>>()?;
                }
                let live = matches.get_flag("live");
                if live || matches.get_flag("every-frame") {
                    config.sources.iter_mut().for_each(|source| source.live = Some(live));
                }
            }
            Results => {
                let lines = matches.get_many::<[f64; 4]>("line").into_iter().flatten();
                for (number, &[x1, y1, x2, y2]) in (1..).zip(lines) {
                    let (name, from, to) = (format!("line{number}"), [x1, y1], [x2, y2]);
                    config.lines.retain(|other| other.name != name);
                    config.lines.push(LineConfig { name, from, to, ..LineConfig::default() });
                }
            }
            Outputs => {
                self.set_server(config);
                if matches.get_flag("control") {
                    config.serve.get_or_insert_default().control = true;
                }
                if let Some(url) = matches.get_one("mqtt") {
                    config.mqtt.get_or_insert_default().url.clone_from(url);
                }
            }
        }
        Ok(())
    }
}
