//! Decides which of a source's frames go on to the sinks: it names the evidence of alerts, and
//! applies `blur`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use crate::analytics::{AnalysisPlan, Blur};
use crate::base::followed::is_of_scene;
use crate::base::geometry::{Region, Size};
use crate::base::report::{EventKind, FrameReport};
use crate::frame::{Covers, Frame};
use crate::sink::SourceInfo;
use crate::sink::evidence::EvidenceNames;

pub struct Pictures {
    source: Arc<SourceInfo>,
    /// A sink shows every frame.
    pub wants_all: bool,
    names: Option<EvidenceNames>,
    blur: Option<Blur>,
    /// With `blur`, the last inferred frame, which is shown in place of skipped ones.
    checked: Option<Frame>,
    /// How many frames the models were given.
    inferred: u64,
}

/// A frame that waits for its result.
pub struct HeldPicture {
    frame: Frame,
    /// A sink wants it, with or without an alert.
    is_wanted: bool,
    is_of_scene: bool,
}

impl Pictures {
    pub fn new(source: Arc<SourceInfo>, plan: &AnalysisPlan) -> Self {
        let names =
            |folder| EvidenceNames::new(folder, source.name(), plan.timezone.clone(), source.live);
        let (mut names, blur) =
            (plan.evidence.as_deref().map(names), plan.blurs.then(Blur::default));
        names.iter_mut().for_each(|names| names.blurs = plan.blurs);
        Self { source, wants_all: false, names, blur, checked: None, inferred: 0 }
    }

    /// Keeps a new frame, where it is, if a sink or an alert may want it.
    pub fn hold(
        &mut self,
        frame: &Frame,
        is_skipped: bool,
        plan: &AnalysisPlan,
    ) -> Option<HeldPicture> {
        let is_of_scene =
            plan.keeps_objects && plan.is_tracking && !is_skipped && is_of_scene(self.inferred);
        self.inferred += u64::from(!is_skipped);
        // The clips of a source with no packets are made of its frames.
        let is_wanted = self.source.next_picture.swap(false, Relaxed)
            || self.wants_all
            || is_of_scene
            || plan.has_clips() && self.source.packets.span_ms().is_none();
        let frame = match is_wanted {
            true => frame.keepable().ok(),
            false => plan.holds_frames().then(|| frame.clone()),
        };
        frame.map(|frame| HeldPicture { frame, is_wanted, is_of_scene })
    }

    /// Completes the source's next report, and gives the frame that goes with it.
    pub fn finish(
        &mut self,
        report: &mut FrameReport,
        held: Option<HeldPicture>,
        plan: &AnalysisPlan,
    ) -> Option<Frame> {
        let covers = self.cover(report, plan);
        let mut is_evidence = false;
        if report.events.iter().any(|event| event.kind == EventKind::Alert) {
            report.made = Some(SystemTime::now());
            if let Some(names) = self.names.as_mut().filter(|_| held.is_some()) {
                is_evidence =
                    names.assign(report, |name| plan.alerts.iter().find(|it| it.name == name));
            }
        }
        let HeldPicture { frame, is_wanted, is_of_scene } = held?;
        report.followed.is_of_scene = is_of_scene;
        let is_shown = is_wanted || is_evidence || !report.followed.views.is_empty();
        if self.blur.is_some() && !report.is_inferred() {
            let stand_in = || self.checked.clone().or_else(|| Some(keep(&frame, report)?.hidden()));
            return is_shown.then(stand_in)?;
        }
        let frame =
            (is_shown || plan.needs_stand_in).then(|| keep(&frame, report))??.hiding(covers);
        self.checked = self.blur.as_ref().map(|_| frame.clone());
        is_shown.then_some(frame)
    }

    fn cover(&mut self, report: &mut FrameReport, plan: &AnalysisPlan) -> Covers {
        let is_checked = report.is_inferred() && !report.lost;
        let Some(blur) = self.blur.as_mut().filter(|_| is_checked) else {
            return Covers::default();
        };
        // One picture says nothing of the next.
        if self.source.images && !plan.is_tracking {
            *blur = Blur::default();
        }
        let searched = Region::of_fractions(Size::new(report.width, report.height), plan.roi);
        report.to_hide = blur.update(report.pts_ms, searched, &report.to_hide);
        report.to_hide[..].into()
    }
}

fn keep(frame: &Frame, report: &FrameReport) -> Option<Frame> {
    frame.keepable().inspect_err(|error| log::warn!("{}: {error}", report.source)).ok()
}
