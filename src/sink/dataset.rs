//! The `dataset` output: frames and their boxes in the YOLO layout, for training.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use super::message::{Delivery, Sink, SourceId};
use super::paths::{PathKind, cannot_write};
use super::pictures::{JPEG_QUALITY, PictureSet, PictureSink, PictureSource, objects};
use super::plan::OutputPlan;
use super::writer::{FileWriter, write_bytes};
use crate::base::error::{Context, Error, Result};
use crate::base::files::read_text;
use crate::base::geometry::MAX_SIDE;
use crate::frame::Raster;
use crate::model::sha256_hex;

const INDEX: &str = "data.yaml";
pub const PATH_KIND: PathKind = PathKind::Pictures(Some(INDEX));
/// With no `path`, these are found beside the file, wherever the folder is moved.
const HEAD: &str = "train: images/train\nval: images/val\nnames:\n";
/// The most frames of a video that go to `val` in a row.
const LONGEST_VAL: u64 = 64;
const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

struct Dataset {
    folder: PathBuf,
    /// The text of the index. It only grows, so that earlier labels keep their meaning.
    index: String,
    written_bytes: usize,
    names: Vec<Arc<str>>,
    frames: HashMap<SourceId, u64>,
    /// Of labels that were corrected.
    warned: Arc<Once>,
}

pub fn open(plan: OutputPlan) -> Result<Box<dyn Sink>> {
    let file = plan.path.join(INDEX);
    let index =
        if file.exists() { read_text(&file)?.trim_end().to_owned() + "\n" } else { HEAD.into() };
    let names = names_in(&index).ok_or_else(|| {
        Error::usage(format!("{} is another dataset's; choose another folder", file.display()))
    })?;
    let (folder, frames, warned) = (plan.path.clone(), HashMap::new(), Once::new().into());
    let mut dataset = Dataset { folder, index, written_bytes: 0, names, frames, warned };
    plan.labels.iter().flatten().for_each(|label| _ = dataset.class_of(label));
    PictureSink::open(dataset, plan, false)
}

/// The names in an index that has our folders, and ends with them in order.
fn names_in(index: &str) -> Option<Vec<Arc<str>>> {
    let is_ours = HEAD.lines().all(|ours| index.lines().any(|line| line == ours));
    let lines = index.lines().skip_while(|line| *line != "names:").skip(1);
    let name = |(class, line): (usize, &str)| {
        serde_json::from_str(line.strip_prefix(&format!("  {class}:"))?).ok()
    };
    lines.enumerate().map(name).collect::<Option<_>>().filter(|_| is_ours)
}

impl Dataset {
    fn class_of(&mut self, label: &Arc<str>) -> usize {
        self.names.iter().position(|name| name == label).unwrap_or_else(|| {
            // JSON and YAML both read this, and no label becomes a number or a truth value.
            let quoted = label.chars().map(|letter| match letter {
                ..' '
                | '"'
                | '\\'
                | '\x7f'..'\u{a0}'
                | '\u{2028}'
                | '\u{2029}'
                | '\u{fffe}'
                | '\u{ffff}' => format!("\\u{:04x}", letter as u32),
                _ => letter.into(),
            });
            let _ =
                writeln!(self.index, "  {}: \"{}\"", self.names.len(), String::from_iter(quoted));
            self.names.push(label.clone());
            self.names.len() - 1
        })
    }
}

impl PictureSet for Dataset {
    fn add(
        &mut self,
        source: &PictureSource,
        delivery: Arc<Delivery>,
        writer: &FileWriter,
    ) -> Result<()> {
        let (report, mut rows) = (&delivery.report, String::new());
        for (_, found) in objects(report).filter(|(_, found)| found.shorter_side() > 0.0) {
            let ([x1, y1, x2, y2], class) = (found.bbox, self.class_of(&found.label));
            let [x, w] = [(x1 + x2) / 2.0, x2 - x1].map(|it| it / report.width as f32);
            let [y, h] = [(y1 + y2) / 2.0, y2 - y1].map(|it| it / report.height as f32);
            let _ = writeln!(rows, "{class} {x:.6} {y:.6} {w:.6} {h:.6}");
        }
        // No label may be written before its name.
        if self.written_bytes < self.index.len() {
            let file = self.folder.join(INDEX);
            if let Err(error) =
                write_bytes(&file, self.index.as_bytes()).context(cannot_write(&file))
            {
                writer.outage.begin(error);
                return Ok(());
            }
            self.written_bytes = self.index.len();
        }
        let number = self.frames.entry(delivery.source).or_default();
        let is_val = match source.info.images {
            true => (*number + delivery.source.0 as u64) % 5 == 1,
            false => is_val_in_video(*number),
        };
        *number += 1;
        let name = source.name_of(report);
        let files = |split| {
            [("images", "jpg"), ("labels", "txt")].map(|(kind, extension)| {
                self.folder.join(format!("{kind}/{split}/{name}.{extension}"))
            })
        };
        let [[image, labels], stale] =
            if is_val { ["val", "train"] } else { ["train", "val"] }.map(files);
        let warned = self.warned.clone();
        writer.write(image, None, move |image: &Path| {
            let earlier = [(image, &labels), (&stale[0], &stale[1])];
            if let Some((_, kept)) =
                earlier.iter().find(|(image, labels)| is_corrected(image, labels))
            {
                warned.call_once(|| {
                    log::warn!(
                        "{} was corrected, so it stays, as does any other that was",
                        kept.display()
                    );
                });
                return Ok(());
            }
            let frame = delivery.require_frame()?;
            let mut raster = Raster::rgb(frame.layout().true_size(MAX_SIDE));
            raster.show(frame.layout());
            let mut jpeg = frame.picture_of(&raster)?.to_jpeg(JPEG_QUALITY)?;
            jpeg.splice(jpeg.len() - END_OF_IMAGE.len().., ending(rows.as_bytes()));
            // An earlier run may have put it in the other split.
            stale.iter().for_each(|file| drop(fs::remove_file(file)));
            // A picture without its labels would be taken to show nothing.
            write_bytes(&labels, rows.as_bytes())?;
            write_bytes(image, &jpeg)
        });
        Ok(())
    }
}

/// How a picture ends that was written with these labels: with a comment that has their checksum.
fn ending(labels: &[u8]) -> Vec<u8> {
    let checksum = sha256_hex(labels);
    [&[0xff, 0xfe, 0, 2 + checksum.len() as u8], checksum.as_bytes(), &END_OF_IMAGE].concat()
}

/// Whether the labels are others than those that the picture was written with.
fn is_corrected(image: &Path, labels: &Path) -> bool {
    fs::read(labels).is_ok_and(|it| fs::read(image).is_ok_and(|jpeg| !jpeg.ends_with(&ending(&it))))
}

/// Neighbouring frames are alike, so a fifth of them is set aside in rows. Those start short, so that
/// a short video has some.
fn is_val_in_video(mut number: u64) -> bool {
    let mut row = 1;
    while row < LONGEST_VAL && number >= 5 * row {
        (number, row) = (number - 5 * row, 2 * row);
    }
    number / row % 5 == 1
}
