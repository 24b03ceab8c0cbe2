//! An output that fills a folder with clean pictures of what the models saw.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::foresight::Foresight;
use super::message::{Delivery, Message, Sink, SourceId, SourceInfo};
use super::paths::portable_name;
use super::plan::OutputPlan;
use super::writer::{FileWriter, encoding_threads};
use crate::analytics::find_repeats;
use crate::base::error::{Result, require};
use crate::base::report::{Detection, FrameReport};

/// Training tells a lower one from the original.
pub const JPEG_QUALITY: u8 = 95;

/// Chooses the pictures, and has the writer make them.
pub trait PictureSet: Send + 'static {
    /// Takes a source's inferred frames in order.
    fn add(
        &mut self,
        source: &PictureSource,
        delivery: Arc<Delivery>,
        writer: &FileWriter,
    ) -> Result<()>;

    /// The source has ended, or its camera is lost.
    fn flush(&mut self, _: &PictureSource, _: &FileWriter) {}
}

/// The source of some pictures.
pub struct PictureSource {
    pub info: Arc<SourceInfo>,
    /// Begins its files' names. A run that goes on from earlier ones has its own.
    pub stem: String,
}

impl PictureSource {
    /// A name that only this frame has: a photo's own, or else its number.
    pub fn name_of(&self, report: &FrameReport) -> String {
        let Some(root) = &self.info.targets.images else {
            return portable_name(&format!("{}_{:06}", self.stem, report.frame));
        };
        let file = Path::new(report.file.as_deref().unwrap_or_default());
        let below = file.strip_prefix(root).unwrap_or(file).to_string_lossy();
        let below = below.strip_suffix(".jpg").filter(|it| !it.contains('.')).unwrap_or(&below);
        let parts = [&self.stem, below].into_iter().filter(|part| !part.is_empty());
        portable_name(&Vec::from_iter(parts).join("_"))
    }
}

/// The detections and their positions, with an object that several models found only once.
pub fn objects(report: &FrameReport) -> impl Iterator<Item = (usize, &Detection)> {
    let repeats = find_repeats(report);
    report.detections.iter().enumerate().filter(move |(at, _)| !repeats.contains_key(at))
}

pub struct PictureSink<S> {
    set: S,
    plan: OutputPlan,
    sources: HashMap<SourceId, (PictureSource, Foresight)>,
    writer: FileWriter,
    retries: bool,
}

impl<S: PictureSet> PictureSink<S> {
    /// Files are written in any order, on several cores, unless they must stay `in_order`.
    pub fn open(set: S, plan: OutputPlan, in_order: bool) -> Result<Box<dyn Sink>> {
        require(
            plan.labels.is_some(),
            format_args!("{} needs a model that finds boxes", plan.name),
        )?;
        let threads = if in_order { 1 } else { encoding_threads() };
        let writer =
            FileWriter::start(plan.name, threads, 4 * threads, &plan.disks.for_video(true))?;
        Ok(Box::new(Self { set, plan, sources: HashMap::new(), writer, retries: false }))
    }

    /// Without a `next` frame, all that waits is written.
    fn advance(&mut self, source: SourceId, next: Option<Arc<Delivery>>) -> Result<()> {
        let Some((origin, foresight)) = self.sources.get_mut(&source) else { return Ok(()) };
        let is_last = next.is_none();
        foresight.due(next).try_for_each(|due| self.set.add(origin, due, &self.writer))?;
        is_last.then(|| self.set.flush(origin, &self.writer));
        Ok(())
    }
}

impl<S: PictureSet> Sink for PictureSink<S> {
    fn name(&self) -> &'static str {
        self.plan.name
    }

    fn wants_frames(&self) -> bool {
        true
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(info) => {
                self.retries |= self.plan.retries(info);
                let mut stem = info.targets.stem.clone();
                if info.targets.is_ongoing {
                    let now = jiff::Timestamp::now().to_zoned_datetime(info.timezone());
                    // A board without a battery starts at the same time again and again.
                    stem +=
                        &format!("_{}-{:04x}", now.strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
                }
                let foresight = Foresight::new(!self.plan.rules.blur.is_empty() && !info.images);
                self.sources
                    .insert(info.id, (PictureSource { info: info.clone(), stem }, foresight));
            }
            Message::Result(it) if it.report.lost => self.advance(it.source, None)?,
            Message::Result(it) if it.report.is_inferred() => {
                self.advance(it.source, Some(it.clone()))?;
            }
            Message::Ended(source) => {
                self.advance(*source, None)?;
                self.sources.remove(source);
            }
            _ => {}
        }
        if self.retries { Ok(()) } else { self.writer.outage.outcome() }
    }

    fn problem(&self) -> Option<String> {
        self.writer.outage.problem()
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let open = Vec::from_iter(self.sources.keys().copied());
        let ended = open.into_iter().try_for_each(|source| self.advance(source, None));
        ended.and(self.writer.finish())
    }
}
