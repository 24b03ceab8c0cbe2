//! Results as lines of text: JSON Lines and MOTChallenge.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::paths::{self, cannot_write, is_stdout};
use super::{Audience, Delivery, Sink};
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::report::FrameReport;
use crate::sync::Stop;

/// Pending lines are written once they pass this size, and at every tick.
const BATCH_BYTES: usize = 64 << 10;

type Format = fn(&FrameReport, &mut Vec<u8>) -> io::Result<()>;

/// Writes each frame's lines to its source's file.
pub struct Lines {
    format: Format,
    /// One for all sources, or one each.
    files: Vec<LineFile>,
    live: Vec<bool>,
}

/// One JSON object a frame, all sources in one file.
pub fn jsonl(path: &Path, audience: &Audience) -> Lines {
    Lines::new(json_line, vec![path.to_owned()], audience)
}

/// One row for each tracked box. The format has no column for the source, so each has a file.
pub fn mot(path: &Path, config: &Config, audience: &Audience) -> Result<Lines> {
    if audience.sources.len() == 1 && !paths::names_folder(path) {
        return Ok(Lines::new(mot_rows, vec![path.to_owned()], audience));
    }
    if is_stdout(path) || path.is_file() {
        let path = path.display();
        return Err(Error::usage(format!("{path}: with several sources, mot must be a folder")));
    }
    let files = audience.sources.iter().map(|source| {
        let file = path.join(paths::file_name(&source.stats.name) + ".txt");
        paths::check_derived(&file, path, config).map(|()| file)
    });
    Ok(Lines::new(mot_rows, files.collect::<Result<_>>()?, audience))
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

impl Lines {
    fn new(format: Format, paths: Vec<PathBuf>, audience: &Audience) -> Self {
        let file = |path| LineFile {
            path,
            started: false,
            writer: None,
            pending: Vec::new(),
            stop: audience.stop.clone(),
        };
        let live = audience.sources.iter().map(|source| source.live).collect();
        Self { format, files: paths.into_iter().map(file).collect(), live }
    }
}

impl Sink for Lines {
    fn name(&self) -> &'static str {
        "jsonl"
    }

    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        let index = delivery.source.min(self.files.len() - 1);
        let file = &mut self.files[index];
        (self.format)(&delivery.report, &mut file.pending)
            .with_context(|| cannot_write(&file.path))?;
        let first = !std::mem::replace(&mut file.started, true);
        if first || self.live[delivery.source] || file.pending.len() >= BATCH_BYTES {
            file.flush()?;
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.files.iter_mut().filter(|file| !file.pending.is_empty()).try_for_each(LineFile::flush)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        for file in &mut self.files {
            if file.started || !file.path.exists() {
                file.flush()?;
            } else if file.path.is_file() {
                log::warn!("no results, so {} was left as it was", file.path.display());
            }
        }
        Ok(())
    }
}

/// A file that is created at its first flush and gets only whole lines, so that it can be read
/// while it grows and after a kill.
struct LineFile {
    path: PathBuf,
    /// A frame has come for it.
    started: bool,
    writer: Option<Box<dyn Write + Send>>,
    pending: Vec<u8>,
    stop: Stop,
}

impl LineFile {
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
            None if is_stdout(&self.path) => self.writer.insert(Box::new(io::stdout())),
            None => {
                paths::create_parent(&self.path)?;
                self.writer.insert(Box::new(File::create(&self.path)?))
            }
        };
        writer.write_all(&self.pending)?;
        writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Detection;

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
