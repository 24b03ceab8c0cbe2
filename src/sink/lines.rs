//! Results as lines of text: JSON Lines and MOTChallenge.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use super::line_file::LineFile;
use super::{Message, Sink, SourceId};
use crate::base::error::Result;
use crate::base::report::FrameReport;
use crate::base::sync::Stop;
use crate::config::Config;

/// One JSON object a frame, all sources in one file.
pub struct Jsonl {
    file: LineFile,
    live: HashSet<SourceId>,
}

impl Jsonl {
    pub fn new(path: &Path, config: &Config, stop: &Stop) -> Self {
        Self { file: LineFile::new(path, json_line, config, stop), live: HashSet::new() }
    }
}

impl Sink for Jsonl {
    fn name(&self) -> &'static str {
        "jsonl"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => {
                self.file.expect(source);
                self.live.extend(source.live.then_some(source.id));
            }
            Message::Result(delivery) => {
                self.file.write(&delivery.report, self.live.contains(&delivery.source))?;
            }
            Message::Ended(source) | Message::Removed(source) => _ = self.live.remove(source),
            Message::Changed(_) => {}
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.file.tick()
    }

    fn problem(&self) -> Option<String> {
        self.file.outage.problem()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.file.finish().and(self.file.outage.outcome())
    }
}

/// One row for each tracked box. The format has no column for the source, so each has a file.
pub struct Mot {
    /// With whether the source is live.
    files: HashMap<SourceId, (LineFile, bool)>,
    /// The first failure of a source that has ended.
    outcome: Result<()>,
    config: Config,
    stop: Stop,
}

impl Mot {
    pub fn new(config: &Config, stop: &Stop) -> Self {
        Self { files: HashMap::new(), outcome: Ok(()), config: config.clone(), stop: stop.clone() }
    }

    fn close(&mut self, source: SourceId) -> Result<()> {
        let Some((mut file, _)) = self.files.remove(&source) else { return Ok(()) };
        let finished = file.finish();
        self.outcome = self.outcome.clone().and(file.outage.outcome());
        finished
    }
}

impl Sink for Mot {
    fn name(&self) -> &'static str {
        "mot"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => {
                if let Some(path) = &source.targets.mot {
                    let mut file = LineFile::new(path, mot_rows, &self.config, &self.stop);
                    file.expect(source);
                    self.files.insert(source.id, (file, source.live));
                }
                Ok(())
            }
            Message::Result(delivery) => match self.files.get_mut(&delivery.source) {
                Some((file, live)) => file.write(&delivery.report, *live),
                None => Ok(()),
            },
            Message::Ended(source) | Message::Removed(source) => self.close(*source),
            Message::Changed(_) => Ok(()),
        }
    }

    fn tick(&mut self) -> Result<()> {
        self.files.values_mut().try_for_each(|(file, _)| file.tick())
    }

    fn problem(&self) -> Option<String> {
        self.files.values().find_map(|(file, _)| file.outage.problem())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let open = Vec::from_iter(self.files.keys().copied());
        open.into_iter()
            .map(|source| self.close(source))
            .fold(Ok(()), Result::and)
            .and(self.outcome)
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
