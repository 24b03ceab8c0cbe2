//! Tracking and counting again, over saved results or a MOTChallenge `det.txt`.

mod dates;
mod det;
mod play;
mod results;
mod text;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use crate::analytics::{AnalysisPlan, Merge, check_rules, reid};
use crate::base::error::{Context, Error, Result};
use crate::base::report::{Detection, FrameReport, Summary, rounded};
use crate::base::sync::Stop;
use crate::config::{Config, MAX_SOURCES, SourceConfig, SourceSettings};
use crate::sink::{self, Message, Paths, Sink, SourceFiles, SourceId, SourceInfo, StoreSink};
use crate::store::identity::Peers;
use crate::store::{History, Store};
use dates::Dates;
pub use det::ReplayOptions;
use play::play;

/// Tracks the detections in `file` and counts them at the config's lines and zones, writing the
/// config's `jsonl` and `mot`. With a run's own results and rules, it gives that run's events.
pub fn replay(
    file: &Path,
    config: &Config,
    options: &ReplayOptions,
    stop: &Stop,
) -> Result<Summary> {
    config.check()?;
    // A run's config may be given as it is; there are no pictures here.
    let config = &config.without_pictures();
    if file == Path::new("-") {
        return Err(Error::usage("replay reads its file twice, so it cannot take standard input"));
    }
    let (info, videos) = (det::info_path(file), config.sources.iter().map(|it| Path::new(&it.uri)));
    let (mut paths, _) = Paths::new(config, &Vec::from_iter(videos.chain([file, &info])), &[])?;
    let recording = ReplayFile::open(file, config, options)?;
    // The whole file is read once first, so that a fault in it is found before anything is written.
    let contents = Contents::survey(&recording, &Merge::new(&config.merge, config.iou), stop)?;
    contents.check(config, file)?;
    let files =
        contents.sources.iter().map(|name| SourceFiles { name, reads: Vec::new(), images: None });
    let targets = paths.add(&files.collect::<Vec<_>>())?.into_iter().zip(&contents.sources);
    let info = |(id, (targets, name)): (_, (_, &Arc<str>))| {
        let own = config.sources.iter().find(|source| source.name.as_deref() == Some(name));
        let settings = config.settings_of(own.unwrap_or(&SourceConfig::default()));
        let settings = SourceSettings { fps: options.fps, ..settings };
        Arc::new(SourceInfo { settings, targets, ..SourceInfo::new(SourceId(id), name) })
    };
    let sources: Vec<_> = targets.enumerate().map(info).collect();
    let peers = Peers::new(sources.iter().map(|it| it.name().to_owned()), false);
    let mut dates = Dates::new(file, &sources, &contents.ends, |source, has_clock| {
        if !has_clock {
            config.check_without_clock(source.name())?;
        }
        History::read(config, source.name(), &source.settings, &peers, has_clock)
    })?;
    let mut sinks = sink::open(config, stop)?;
    sinks.extend(Store::open(config)?.map(|store| StoreSink::open(&store, config)).transpose()?);

    let start = Instant::now();
    let frames = recording.frames()?.take(contents.frames).take_while(|_| !stop.is_raised());
    let frames = frames.map(|report| report.map(|report| dates.place(report)));
    let mut send = |message| sinks.iter_mut().try_for_each(|sink| sink.send(&message));
    let reid_seconds = config.reid_seconds.unwrap_or(reid::DEFAULT_SECONDS);
    let plans = sources.iter().map(|source| AnalysisPlan {
        is_tracking: true,
        keeps_thumbnails: false,
        has_checkpoints: false,
        reid_seconds: contents.has_vectors.then_some(reid_seconds),
        ..AnalysisPlan::new(config, source.name(), &source.settings)
    });
    let played = play(frames, &sources, plans, &mut send).and_then(|()| {
        dates.end(!stop.is_raised());
        sources.iter().try_for_each(|source| send(Message::Ended(source.id)))
    });
    sinks.into_iter().map(Sink::finish).fold(played, Result::and)?;
    let each = sources.iter().map(|source| source.stats.summary()).collect();
    let summary = Summary::new("replay", start.elapsed(), each);
    Ok(Summary { fps: rounded(summary.fps, 1), complete: !stop.is_raised(), ..summary })
}

type Frames<'a> = Box<dyn Iterator<Item = Result<FrameReport>> + 'a>;

enum ReplayFile<'a> {
    Results(&'a Path),
    Det(det::Sequence),
}

impl<'a> ReplayFile<'a> {
    fn open(file: &'a Path, config: &Config, options: &ReplayOptions) -> Result<Self> {
        let first = text::lines(file)?.next().transpose()?;
        let first = first.ok_or_else(|| Error::failure("it is empty")).context(file.display())?;
        if !first.text.starts_with('{') {
            return det::Sequence::read(file, config.conf, options).map(Self::Det);
        }
        if options.fps.is_some() || options.size.is_some() || options.label.is_some() {
            let rule = "saved results have their own times, sizes and classes; leave out --fps and --size, and --label";
            return Err(Error::usage(rule)).context(file.display());
        }
        Ok(Self::Results(file))
    }

    fn frames(&self) -> Result<Frames<'_>> {
        Ok(match self {
            Self::Results(file) => Box::new(results::read(file)?),
            Self::Det(sequence) => Box::new(sequence.frames().map(Ok)),
        })
    }
}

/// What a recording holds.
#[derive(Default)]
struct Contents {
    frames: usize,
    /// In the order of their first frames.
    sources: Vec<Arc<str>>,
    /// The first and the last result of each.
    ends: Vec<[FrameReport; 2]>,
    classes: BTreeSet<(u32, Arc<str>)>,
    has_vectors: bool,
}

impl Contents {
    fn survey(recording: &ReplayFile, merge: &Merge, stop: &Stop) -> Result<Self> {
        let mut contents = Self::default();
        for report in recording.frames()?.take_while(|_| !stop.is_raised()) {
            let mut report = report?;
            merge.apply(&mut report);
            let is_embedded =
                |found: &Detection| found.parent.is_none() && !found.embedding.is_empty();
            contents.has_vectors |= report.detections.iter().any(is_embedded);
            contents.frames += 1;
            let bare = FrameReport { file: report.file.take(), ..report.without_findings() };
            if let Some(at) = contents.sources.iter().position(|it| *it == report.source) {
                contents.ends[at][1] = bare;
            } else {
                contents.ends.push([bare.clone(), bare]);
                contents.sources.push(report.source);
            }
            if contents.sources.len() > MAX_SOURCES {
                return Err(Error::failure(format!("the limit is {MAX_SOURCES} sources")));
            }
            let classes = report.detections.into_iter().map(|found| (found.class, found.label));
            contents.classes.extend(classes);
        }
        Ok(contents)
    }

    /// Refuses bad rules, and warns of those that have nothing to count.
    fn check(&self, config: &Config, file: &Path) -> Result<()> {
        let configured = config.sources.iter().filter_map(|source| source.name.as_deref());
        let known: BTreeSet<&str> = self.sources.iter().map(|s| &**s).chain(configured).collect();
        check_rules(config, &Vec::from_iter(known), &[])?;
        if config.reid.is_some() && !self.has_vectors {
            log::warn!(
                "reid has no effect, as {} was written without --embeddings",
                file.display()
            );
        }
        let lines = config.lines.iter().map(|line| (&line.name, &line.source, &line.classes));
        let zones = config.zones.iter().map(|zone| (&zone.name, &zone.source, &zone.classes));
        for (name, source, classes) in lines.chain(zones) {
            let warn = |what| log::warn!("`{name}`: {} has no {what}", file.display());
            if let Some(source) = source.as_deref().filter(|&s| !self.sources.contains(&s.into())) {
                warn(format!("frame of source `{source}`"));
            }
            for class in classes {
                if !self.classes.iter().any(|(number, label)| class.matches(*number, label)) {
                    warn(format!("detection of class `{class}`"));
                }
            }
        }
        Ok(())
    }
}
