//! Results as lines of text: JSON Lines and MOTChallenge.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::paths::{self, cannot_write, is_stdout};
use super::{Message, Sink, SourceId};
use crate::base::error::{Context, Result};
use crate::base::files;
use crate::base::report::FrameReport;
use crate::base::sync::Stop;

/// Pending lines are written once they pass this size, and at every tick.
const BATCH_BYTES: usize = 64 << 10;

type Formatter = fn(&FrameReport, &mut Vec<u8>) -> io::Result<()>;

/// One JSON object a frame, all sources in one file.
pub struct Jsonl {
    file: LineFile,
    live: HashSet<SourceId>,
}

impl Jsonl {
    pub fn new(path: &Path, stop: &Stop) -> Self {
        Self { file: LineFile::new(path, json_line, stop), live: HashSet::new() }
    }
}

impl Sink for Jsonl {
    fn name(&self) -> &'static str {
        "jsonl"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => self.live.extend(source.live.then_some(source.id)),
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

    fn finish(self: Box<Self>) -> Result<()> {
        self.file.finish()
    }
}

/// One row for each tracked box. The format has no column for the source, so each has a file.
pub struct Mot {
    /// With whether the source is live.
    files: HashMap<SourceId, (LineFile, bool)>,
    stop: Stop,
}

impl Mot {
    pub fn new(stop: &Stop) -> Self {
        Self { files: HashMap::new(), stop: stop.clone() }
    }
}

impl Sink for Mot {
    fn name(&self) -> &'static str {
        "mot"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => {
                let open =
                    |path| (source.id, (LineFile::new(path, mot_rows, &self.stop), source.live));
                self.files.extend(source.targets.mot.as_deref().map(open));
                Ok(())
            }
            Message::Result(delivery) => match self.files.get_mut(&delivery.source) {
                Some((file, live)) => file.write(&delivery.report, *live),
                None => Ok(()),
            },
            Message::Ended(source) | Message::Removed(source) => {
                self.files.remove(source).map_or(Ok(()), |(file, _)| file.finish())
            }
            Message::Changed(_) => Ok(()),
        }
    }

    fn tick(&mut self) -> Result<()> {
        self.files.values_mut().try_for_each(|(file, _)| file.tick())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.files.into_values().map(|(file, _)| file.finish()).fold(Ok(()), Result::and)
    }
}

fn json_line(report: &FrameReport, out: &mut Vec<u8>) -> io::Result<()> {
    serde_json::to_writer(&mut *out, report)?;
    writeln!(out)
}

fn mot_rows(report: &FrameReport, out: &mut Vec<u8>) -> io::Result<()> {
    let frame = report.frame + 1;
    for detection in report.detections.iter().chain(&report.weak) {
        let Some(track) = detection.track else { continue };
        let ([x, y, right, bottom], score) = (detection.bbox, detection.score);
        let (width, height) = (right - x, bottom - y);
        writeln!(out, "{frame},{track},{x:.2},{y:.2},{width:.2},{height:.2},{score},-1,-1,-1")?;
    }
    Ok(())
}

/// A file that is created at its first flush and gets only whole lines, so that it can be read
/// while it grows and after a kill.
struct LineFile {
    path: PathBuf,
    format: Formatter,
    /// A frame has come for it.
    started: bool,
    writer: Option<Box<dyn Write + Send>>,
    pending: Vec<u8>,
    stop: Stop,
}

impl LineFile {
    fn new(path: &Path, format: Formatter, stop: &Stop) -> Self {
        let (path, stop) = (path.to_owned(), stop.clone());
        Self { path, format, started: false, writer: None, pending: Vec::new(), stop }
    }

    fn write(&mut self, report: &FrameReport, at_once: bool) -> Result<()> {
        (self.format)(report, &mut self.pending).with_context(|| cannot_write(&self.path))?;
        let first = !std::mem::replace(&mut self.started, true);
        if first || at_once || self.pending.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    fn tick(&mut self) -> Result<()> {
        if self.pending.is_empty() { Ok(()) } else { self.flush() }
    }

    fn finish(mut self) -> Result<()> {
        if self.started || !self.path.exists() {
            return self.flush();
        }
        if files::destination(&self.path).is_file() {
            log::warn!("no results, so {} was left as it was", self.path.display());
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let outcome = self.write_pending();
        self.pending.clear();
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.stop.raise();
                Ok(())
            }
            other => other.with_context(|| match is_stdout(&self.path) {
                true => cannot_write(Path::new("stdout")),
                false => cannot_write(&self.path),
            }),
        }
    }

    fn write_pending(&mut self) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None if is_stdout(&self.path) => self.writer.insert(files::stdout()),
            None => {
                paths::create_parent(&self.path)?;
                self.writer.insert(Box::new(files::create(&self.path)?))
            }
        };
        writer.write_all(&self.pending)?;
        writer.flush()
    }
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
