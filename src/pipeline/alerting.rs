//! A stage's last step: it raises alerts, names their evidence, applies `blur`, and so decides
//! which frames go on to the sinks.

use std::sync::Arc;
use std::time::SystemTime;

use crate::analytics::{Alerts, Blur};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::{Region, Resize, Size};
use crate::base::report::{EventKind, FrameReport};
use crate::config::{Config, SourceSettings};
use crate::frame::{Covers, Frame};
use crate::model::{Chain, InputSource, Yields, check_classes};
use crate::sink::SourceInfo;
use crate::sink::evidence::EvidenceNames;

pub struct Alerting {
    source: Arc<SourceInfo>,
    alerts: Alerts,
    names: Option<EvidenceNames>,
    blur: Option<Blur>,
    /// With `blur`, the last inferred frame, which is shown in place of skipped ones.
    checked: Option<Frame>,
    /// Whether any frame may become that, as the page may ask for a picture at any time.
    may_stand_in: bool,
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
        let names =
            |folder| EvidenceNames::new(folder, source.name(), timezone.clone(), source.live);
        let SourceSettings { detect_fps, keyframes, motion, .. } = source.settings;
        let skips = detect_fps.is_some() || keyframes || motion;
        let mut alerting = Self {
            names: config.evidence.as_deref().map(names),
            alerts: Alerts::new(config, source.name(), timezone),
            blur: (!config.blur.is_empty()).then(Blur::default),
            checked: None,
            may_stand_in: skips && !config.blur.is_empty() && config.serve.is_some(),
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
        if self.has_evidence || self.may_stand_in {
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
            false => (self.has_evidence || self.may_stand_in).then(|| frame.clone()),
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
        let HeldFrame { frame, is_wanted } = held?;
        let is_shown = is_wanted || is_evidence;
        if self.blur.is_some() && !report.is_inferred() {
            let stand_in = || self.checked.clone().or_else(|| Some(keep(&frame, report)?.hidden()));
            return is_shown.then(stand_in)?;
        }
        let frame = (is_shown || self.may_stand_in).then(|| keep(&frame, report))??.hiding(covers);
        self.checked = self.blur.as_ref().map(|_| frame.clone());
        is_shown.then_some(frame)
    }

    fn cover(&mut self, report: &mut FrameReport) -> Covers {
        let is_checked = report.is_inferred() && !report.lost;
        let Some(blur) = self.blur.as_mut().filter(|_| is_checked) else {
            return Covers::default();
        };
        if self.is_stills {
            *blur = Blur::default();
        }
        let searched =
            Region::of_fractions(Size::new(report.width, report.height), self.source.settings.roi);
        report.to_hide = blur.update(report.pts_ms, searched, &report.to_hide);
        report.to_hide[..].into()
    }
}

fn keep(frame: &Frame, report: &FrameReport) -> Option<Frame> {
    frame.keepable().inspect_err(|error| log::warn!("{}: {error}", report.source)).ok()
}

/// Refuses a `blur` that would hide nothing, or whose model would not see all that is shown.
pub fn check_models(config: &Config, chain: &Chain) -> Result<()> {
    let specs = chain.groups().flat_map(|group| group.specs());
    let detectors = Vec::from_iter(specs.filter(|spec| spec.yields() == Yields::Boxes).cloned());
    let crops = |(_, input): &(_, InputSource)| match input {
        InputSource::Image(image) => image.resize == Resize::CenterCrop,
        _ => false,
    };
    if let Some(spec) =
        detectors.iter().find(|spec| !config.blur.is_empty() && spec.inputs.iter().any(crops))
    {
        return Err(Error::usage(format!(
            "blur: `{}` sees only the middle of a picture; give it another `resize`",
            spec.name
        )));
    }
    check_classes(&config.unmerged(&config.blur), &detectors).context("blur")
}
