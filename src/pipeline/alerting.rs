//! A stage's last step: it raises alerts, names their evidence, applies `blur`, and so decides
//! which frames go on to the sinks.

use std::sync::Arc;
use std::time::SystemTime;

use crate::analytics::{Alerts, Blur};
use crate::base::error::{Context, Error, Result};
use crate::base::report::{EventKind, FrameReport};
use crate::config::Config;
use crate::frame::{Covers, Frame};
use crate::model::{Chain, Yields, check_classes};
use crate::sink::SourceInfo;
use crate::sink::evidence::EvidenceNames;

pub struct Alerting {
    source: Arc<SourceInfo>,
    alerts: Alerts,
    names: Option<EvidenceNames>,
    blur: Option<Blur>,
    /// One picture says nothing of the next.
    is_stills: bool,
    has_evidence: bool,
    has_clips: bool,
}

/// A frame that waits for its result.
pub struct HeldFrame {
    frame: Frame,
    /// A sink wants it, with or without an alert.
    is_wanted: bool,
}

impl Alerting {
    pub fn new(source: Arc<SourceInfo>, config: &Config) -> Self {
        let timezone = source.timezone();
        let names = |folder| EvidenceNames::new(folder, source.name(), timezone.clone());
        let mut alerting = Self {
            names: config.evidence.as_deref().map(names),
            alerts: Alerts::new(config, source.name(), timezone),
            blur: (!config.blur.is_empty()).then(Blur::default),
            is_stills: source.images && !config.is_tracking(),
            source,
            has_evidence: false,
            has_clips: false,
        };
        alerting.set_rules(config);
        alerting
    }

    /// Changes to the config's alerts.
    pub fn set_rules(&mut self, config: &Config) {
        let (name, stats) = (self.source.name(), &self.source.stats);
        self.alerts.set_rules(config, name);
        self.has_evidence = config.alerts_on(name).any(|alert| alert.has_evidence());
        self.has_clips = config.alerts_on(name).any(|alert| alert.clip.is_some());
        if self.has_evidence {
            stats.keep_frames();
        }
        if self.has_clips {
            stats.want_packets();
        }
    }

    /// Keeps a new frame, where it is, if a sink or an alert may want it.
    pub fn hold(&self, frame: &Frame) -> Option<HeldFrame> {
        // The clips of a source with no packets are made of its frames.
        let is_wanted = self.source.stats.take_picture_request()
            || self.has_clips && self.source.packets.span_ms().is_none();
        let frame = match is_wanted {
            true => frame.keepable().ok(),
            false => self.has_evidence.then(|| frame.clone()),
        };
        frame.map(|frame| HeldFrame { frame, is_wanted })
    }

    /// Completes the source's next report, and gives the frame that goes with it. `identify` renames
    /// its tracks, once stays are judged and before evidence is named.
    pub fn finish(
        &mut self,
        report: &mut FrameReport,
        held: Option<HeldFrame>,
        identify: impl FnOnce(&mut FrameReport),
    ) -> Option<Frame> {
        self.alerts.update(report);
        let covers = self.cover(report);
        identify(report);
        let mut is_evidence = false;
        if report.events.iter().any(|event| event.kind == EventKind::Alert) {
            report.made = Some(SystemTime::now());
            if let Some(names) = self.names.as_mut().filter(|_| held.is_some()) {
                is_evidence = names.assign(report, |name| self.alerts.named(name));
            }
        }
        let frame = held.filter(|held| held.is_wanted || is_evidence)?.frame.keepable();
        let frame = frame.inspect_err(|error| log::warn!("{}: {error}", report.source)).ok()?;
        Some(frame.hiding(covers))
    }

    fn cover(&mut self, report: &mut FrameReport) -> Covers {
        let Some(blur) = &mut self.blur else { return Covers::default() };
        if self.is_stills {
            *blur = Blur::default();
        }
        let hidden = blur.update(report, &report.to_hide);
        report.to_hide = hidden.since_inferred;
        hidden.now.into()
    }
}

/// Refuses a `blur` that would hide nothing, and `attributes` that no model gives.
pub fn check_models(config: &Config, chain: &Chain) -> Result<()> {
    let groups = || chain.groups().map(|group| group.specs());
    let detectors = groups().flatten().filter(|spec| spec.yields() == Yields::Boxes);
    check_classes(&config.unmerged(&config.blur), &Vec::from_iter(detectors.cloned()))
        .context("blur")?;
    let is_known = |name: &&String| groups().skip(1).flatten().any(|spec| *spec.name == **name);
    for alert in &config.alerts {
        if let Some(name) = alert.attributes.keys().find(|name| !is_known(name)) {
            return Err(Error::usage(format!(
                "alert `{}`: `attributes` names `{name}`, but no model of that name runs on objects",
                alert.name
            )));
        }
    }
    Ok(())
}
