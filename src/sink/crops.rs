//! The `crops` output: a JPEG of each detection in a folder for its label, or of each track's best
//! view.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::message::{Delivery, Sink, SourceId};
use super::paths::portable_name;
use super::pictures::{JPEG_QUALITY, PictureSet, PictureSink, PictureSource, objects};
use super::plan::OutputPlan;
use super::writer::{FileWriter, write_bytes};
use crate::analytics::Quality;
use crate::base::error::Result;
use crate::base::geometry::{MAX_SIDE, Region, Size};
use crate::frame::Picture;

/// A view is written once no better one has come for this long. A better one still replaces it.
const SETTLED_MS: f64 = 2000.0;
/// A track that was not seen for this long is forgotten.
const FORGOTTEN_MS: f64 = 3_600_000.0;

/// A track, and the label of an object that was found inside it.
type ObjectKey = (u64, Option<Arc<str>>);

struct Crops {
    folder: PathBuf,
    is_tracking: bool,
    tracks: HashMap<SourceId, Tracks>,
}

#[derive(Default)]
struct Tracks {
    /// The best view so far, and when the object was last seen.
    best: HashMap<ObjectKey, (Quality, f64)>,
    /// The views that are not written yet, with their times.
    waiting: HashMap<ObjectKey, (Picture, PathBuf, f64)>,
    written: HashMap<ObjectKey, PathBuf>,
    tidied_ms: f64,
}

pub fn open(plan: OutputPlan) -> Result<Box<dyn Sink>> {
    let (folder, is_tracking) = (plan.path.clone(), plan.is_tracking);
    PictureSink::open(Crops { folder, is_tracking, tracks: HashMap::new() }, plan, is_tracking)
}

impl PictureSet for Crops {
    fn add(
        &mut self,
        source: &PictureSource,
        delivery: Arc<Delivery>,
        writer: &FileWriter,
    ) -> Result<()> {
        let (report, now_ms) = (&delivery.report, delivery.report.pts_ms);
        let path = |label: &str, name| self.folder.join(portable_name(label)).join(name + ".jpg");
        // No track is confirmed in a single photo.
        if !self.is_tracking
            || report.followed.is_photo
            || source.info.targets.images.as_ref().is_some_and(|it| it.is_file())
        {
            for (at, found) in objects(report) {
                let (name, delivery) =
                    (format!("{}_{at}", source.name_of(report)), delivery.clone());
                writer.write(path(&found.label, name), None, move |path| {
                    write_bytes(path, &cut_out(&delivery, at)?.to_jpeg(JPEG_QUALITY)?)
                });
            }
            return Ok(());
        }
        let tracks = self.tracks.entry(delivery.source).or_default();
        for (at, found) in objects(report) {
            let Some(track) = report.root_of(at).track else { continue };
            let object = (track, found.parent.map(|_| found.label.clone()));
            let (quality, best) = (Quality::of(report, at), tracks.best.get(&object));
            let kept = best.map(|it| it.0).filter(|&best| !quality.beats(best));
            tracks.best.insert(object.clone(), (kept.unwrap_or(quality), now_ms));
            if kept.is_none() {
                let part = if found.parent.is_some() { "_part" } else { "" };
                let name = portable_name(&format!("{}_track{track}{part}", source.stem));
                let view = (cut_out(&delivery, at)?, path(&found.label, name), now_ms);
                tracks.waiting.insert(object, view);
            }
        }
        tracks.write(now_ms - SETTLED_MS, writer);
        if now_ms - tracks.tidied_ms > FORGOTTEN_MS {
            tracks.best.retain(|_, (_, seen_ms)| now_ms - *seen_ms < FORGOTTEN_MS);
            tracks.written.retain(|object, _| tracks.best.contains_key(object));
            tracks.tidied_ms = now_ms;
        }
        Ok(())
    }

    fn flush(&mut self, source: &PictureSource, writer: &FileWriter) {
        self.tracks.remove(&source.info.id).unwrap_or_default().write(f64::INFINITY, writer);
    }
}

impl Tracks {
    /// Writes the views from before `until_ms`.
    fn write(&mut self, until_ms: f64, writer: &FileWriter) {
        for (object, (picture, path, _)) in self.waiting.extract_if(|_, view| view.2 <= until_ms) {
            // An earlier view may have been taken for another class.
            let earlier = self.written.insert(object, path.clone()).filter(|it| *it != path);
            writer.write(path, None, move |path| {
                write_bytes(path, &picture.to_jpeg(JPEG_QUALITY)?)?;
                earlier.inspect(|earlier| drop(std::fs::remove_file(earlier)));
                Ok(())
            });
        }
    }
}

/// The detection `at` that position, in its true shape.
fn cut_out(delivery: &Delivery, at: usize) -> Result<Picture> {
    let (frame, bbox) = (delivery.require_frame()?, delivery.report.detections[at].bbox);
    let Size { width, height } = Region::of_box(frame.size(), bbox.map(f64::from)).size;
    let width = (width as f32 * frame.layout().upright_aspect()).round() as u32;
    frame.crop(bbox, Size::new(width.clamp(1, MAX_SIDE), height))
}
