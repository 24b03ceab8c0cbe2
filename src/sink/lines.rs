//! Results as lines of text, such as JSON Lines and MOTChallenge.

use std::collections::HashMap;
use std::io::{self, Write};

use super::line_file::LineFile;
use super::message::{Message, Sink, SourceId};
use super::plan::OutputPlan;
use crate::base::error::{Context, Result};
use crate::base::report::FrameReport;

type Formatter = fn(&FrameReport, &mut Vec<u8>) -> io::Result<()>;

pub struct Lines {
    plan: OutputPlan,
    format: Formatter,
    /// Each source's, or under `None` that of them all.
    files: HashMap<Option<SourceId>, LineFile>,
    /// The first failure of a source that has ended.
    outcome: Result<()>,
}

/// One JSON object a frame.
pub fn jsonl(plan: OutputPlan) -> Result<Box<dyn Sink>> {
    Ok(Box::new(Lines::in_one_file(plan, "", json_line)))
}

/// One row for each tracked box. The format has no column for the source, so each has a file.
pub fn mot(plan: OutputPlan) -> Result<Box<dyn Sink>> {
    Ok(Box::new(Lines::new(plan, mot_rows)))
}

impl Lines {
    fn new(plan: OutputPlan, format: Formatter) -> Self {
        Self { plan, format, files: HashMap::new(), outcome: Ok(()) }
    }

    /// All sources' lines go to the plan's path, under `heading`.
    pub fn in_one_file(plan: OutputPlan, heading: &'static str, format: Formatter) -> Self {
        let files = [(None, LineFile::new(&plan.path, heading, &plan))].into();
        Self { files, ..Self::new(plan, format) }
    }

    fn file_of(&mut self, source: SourceId) -> Option<&mut LineFile> {
        let is_shared = self.files.contains_key(&None);
        self.files.get_mut(&(!is_shared).then_some(source))
    }

    fn close(&mut self, source: Option<SourceId>) -> Result<()> {
        let Some(mut file) = self.files.remove(&source) else { return Ok(()) };
        let finished = file.finish();
        self.outcome = self.outcome.clone().and(file.outage.outcome());
        finished
    }
}

impl Sink for Lines {
    fn name(&self) -> &'static str {
        self.plan.name
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => {
                if let (None, Some(path)) = (self.files.get(&None), &source.targets.mot) {
                    self.files.insert(Some(source.id), LineFile::new(path, "", &self.plan));
                }
                let retries = self.plan.retries(source);
                if let Some(file) = self.file_of(source.id) {
                    file.is_ongoing |= source.targets.is_ongoing;
                    file.retries |= retries;
                }
            }
            Message::Result(delivery) => {
                let format = self.format;
                if let Some(file) = self.file_of(delivery.source) {
                    format(&delivery.report, &mut file.pending).context("a result")?;
                    file.end_frame(delivery.is_live)?;
                }
            }
            Message::Ended(source) | Message::Removed(source) => self.close(Some(*source))?,
            Message::Changed(_) => {}
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.files.values_mut().try_for_each(LineFile::tick)
    }

    fn problem(&self) -> Option<String> {
        self.files.values().find_map(|file| file.outage.problem())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let open = Vec::from_iter(self.files.keys().copied());
        open.into_iter().map(|file| self.close(file)).fold(Ok(()), Result::and).and(self.outcome)
    }
}

fn json_line(report: &FrameReport, out: &mut Vec<u8>) -> io::Result<()> {
    serde_json::to_writer(&mut *out, report)?;
    writeln!(out)
}

fn mot_rows(report: &FrameReport, out: &mut Vec<u8>) -> io::Result<()> {
    let frame = report.frame + 1;
    for (_, track, detection) in report.tracked() {
        let ([x, y, right, bottom], score) = (detection.bbox, detection.score);
        let (width, height) = (right - x, bottom - y);
        writeln!(out, "{frame},{track},{x:.2},{y:.2},{width:.2},{height:.2},{score},-1,-1,-1")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::report::Detection;

    #[test]
    fn mot_rows_count_frames_from_one_and_hold_tracked_boxes_only() {
        let found = |track, score| Detection {
            track,
            score,
            bbox: [10.0, 20.5, 40.0, 80.0],
            ..Detection::default()
        };
        let report = FrameReport {
            detections: vec![found(Some(7), 0.91), found(None, 0.8)],
            weak: vec![found(Some(8), 0.2)],
            ..FrameReport::default()
        };
        let mut rows = Vec::new();
        mot_rows(&report, &mut rows).unwrap();
        assert_eq!(
            String::from_utf8(rows).unwrap(),
            "1,7,10.00,20.50,30.00,59.50,0.91,-1,-1,-1\n1,8,10.00,20.50,30.00,59.50,0.2,-1,-1,-1\n"
        );
    }
}
