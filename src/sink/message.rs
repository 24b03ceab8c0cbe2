//! The one stream that every output is given.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::tz::TimeZone;

use super::paths::Targets;
use super::rules::OutputRules;
use crate::base::error::{Error, Result};
use crate::base::report::{Counts, FrameReport};
use crate::config::{Config, SourceSettings};
use crate::frame::{Frame, PacketRing};
use crate::telemetry::SourceStats;

/// A consumer of results. Each runs on a thread of its own, behind a bounded queue.
pub trait Sink: Send {
    /// Takes each source's messages in order. While this blocks, its queue fills; then files wait
    /// and cameras drop frames. If the run has other outputs, cameras wait for a second at most;
    /// until there is room again, this sink then gets only those of their results that have events.
    fn send(&mut self, message: &Message) -> Result<()>;

    /// Whether its error ends the run at once. If not, the other outputs go on, and the run fails at
    /// its end.
    fn ends_run(&self) -> bool {
        true
    }

    /// Whether every [`Delivery`] must come with its frame. Asked once, before the run.
    fn wants_frames(&self) -> bool {
        false
    }

    /// Whether it is also given the skipped frames of a source without `fill`, to show them. Their
    /// reports say `inferred: Some(false)`.
    fn shows_skipped_frames(&self) -> bool {
        self.wants_frames()
    }

    /// Whether it queues messages itself. Then hardly any wait in front of it, and a camera starts
    /// to drop frames as soon as it blocks.
    fn has_own_queue(&self) -> bool {
        false
    }

    /// Called about every 250 ms, also while no results come.
    fn tick(&mut self) -> Result<()> {
        Ok(())
    }

    /// What it is failing to write while the run goes on, for the live page and `/healthz`. Asked
    /// after each tick.
    fn problem(&self) -> Option<String> {
        None
    }

    /// Completes the output. Called once, also after an error.
    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    /// What the live page and `/healthz` call it if it holds the run up.
    fn name(&self) -> &'static str {
        "a sink"
    }
}

/// Something that happened in a run. Clones are cheap.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Message {
    /// A source has joined the run. Its results follow.
    Opened(Arc<SourceInfo>),
    /// One frame's results.
    Result(Arc<Delivery>),
    /// The source has no more results. If the run fails, this may never come.
    Ended(SourceId),
    /// The source, which has ended, was taken out of the run, and another may now bear its name.
    Removed(SourceId),
    /// The run was given this config, whose sources all have names. It comes before the sources that
    /// it adds; a few results that were counted by the earlier one may still follow.
    Changed(Arc<Config>),
}

impl From<&Config> for OutputRules {
    fn from(config: &Config) -> Self {
        Self {
            lines: config.lines.clone(),
            zones: config.zones.clone(),
            alerts: config.alerts.clone(),
            blur: [config.unmerged(&config.blur), config.blur.clone()].concat(),
            sources: config.sources.iter().filter_map(|source| source.name.clone()).collect(),
            timezone: config.timezone.clone(),
        }
    }
}

/// Tells a run's sources apart. Ids rise in the order of adding, and none is used twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub(crate) usize);

/// One source, as sinks see it.
#[derive(Debug)]
pub struct SourceInfo {
    pub(crate) id: SourceId,
    pub(crate) stats: Arc<SourceStats>,
    pub(crate) live: bool,
    /// An image or a folder of them.
    pub(crate) images: bool,
    pub(crate) settings: SourceSettings,
    pub(crate) targets: Targets,
    /// Its last seconds, if an alert has a clip.
    pub(crate) packets: PacketRing,
    /// Set to have its next result come with its frame.
    pub(crate) next_picture: Arc<AtomicBool>,
}

impl SourceInfo {
    /// A recording with no files of its own to write.
    pub(crate) fn new(id: SourceId, name: &str) -> Self {
        let stats = Arc::new(SourceStats::new(name));
        let (settings, targets, packets, next_picture) = Default::default();
        Self { id, stats, live: false, images: false, settings, targets, packets, next_picture }
    }

    /// What its other messages carry.
    pub fn id(&self) -> SourceId {
        self.id
    }

    /// The `source` of its results.
    pub fn name(&self) -> &str {
        &self.stats.name
    }

    /// That of its clock times. An unknown name is refused when the source is planned.
    pub(crate) fn timezone(&self) -> TimeZone {
        crate::base::clock::zone(self.settings.timezone.as_deref())
            .unwrap_or_else(|_| TimeZone::system())
    }

    /// Whether it drops frames rather than wait, as a camera does.
    pub fn is_live(&self) -> bool {
        self.live
    }
}

/// One frame's results, with what it takes to draw them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Delivery {
    /// Where the frame came from.
    pub source: SourceId,
    /// What was found in it.
    pub report: FrameReport,
    /// The source's totals after this frame.
    pub counts: Arc<Counts>,
    /// The pixels, if a sink [wants frames](Sink::wants_frames) or an alert has evidence.
    /// A [lost](FrameReport::lost) camera's report has none.
    pub frame: Option<Frame>,
    pub(crate) is_live: bool,
    /// A skipped frame of a source without `fill`, which is only for the sinks that show it.
    pub(crate) is_only_shown: bool,
}

impl Delivery {
    /// One that comes from no run, as when a [`Painter`](crate::Painter) is to draw a saved report.
    pub fn new(report: FrameReport, frame: Option<Frame>) -> Self {
        let (counts, is_live, is_only_shown) = Default::default();
        Self { source: SourceId(0), report, counts, frame, is_live, is_only_shown }
    }

    pub(crate) fn of(source: &SourceInfo, report: FrameReport, counts: Arc<Counts>) -> Self {
        let is_only_shown = !(source.settings.fill || report.is_inferred() || report.lost);
        Self { source: source.id, report, counts, frame: None, is_live: source.live, is_only_shown }
    }

    pub(crate) fn require_frame(&self) -> Result<&Frame> {
        let FrameReport { source, frame, .. } = &self.report;
        self.frame.as_ref().ok_or_else(|| {
            Error::usage(format!("{source}: frame {frame} has no pixels; see Sink::wants_frames"))
        })
    }
}
