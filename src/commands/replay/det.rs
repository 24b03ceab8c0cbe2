//! Reads a MOTChallenge `det.txt`: rows of `frame, id, left, top, width, height, score, ...`, in any
//! order, with frames counted from 1.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::text::{self, place};
use crate::analytics::track::WEAK_FLOOR;
use crate::base::error::{Context, Error, Result};
use crate::base::files::read_text;
use crate::base::geometry::{MAX_SIDE, Size};
use crate::base::report::{Detection, FORMAT_VERSION, FrameReport, rounded};

const MAX_FRAME: u32 = 10_000_000;
const MAX_ROWS: usize = 20_000_000;
const LAYOUT: &str = "a det.txt has rows of frame,id,left,top,width,height,score";

/// What a `det.txt` does not say. What is not set comes from its sequence's `seqinfo.ini`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Frames a second.
    pub fps: Option<f64>,
    /// The frame's size.
    pub size: Option<Size>,
    /// The name of its class; `person` if not set.
    pub label: Option<String>,
}

#[derive(Debug, Clone, Copy)]
struct DetRow {
    /// Counts from 0.
    frame: u32,
    bbox: [f64; 4],
    score: f32,
}

/// A file's detections, all of class 0.
pub struct Sequence {
    name: Arc<str>,
    label: Arc<str>,
    fps: f64,
    size: Size,
    conf: f32,
    /// By frame, best first.
    rows: Vec<DetRow>,
}

impl Sequence {
    /// Detections that score under `conf` are weak ones.
    pub fn read(path: &Path, conf: f32, options: &ReplayOptions) -> Result<Self> {
        let label: Arc<str> = options.label.as_deref().map_or("person", str::trim).into();
        if label.is_empty() {
            return Err(Error::usage("--label is empty; give the name of a class, such as car"));
        }
        let mut rows = read_rows(path)?;
        let (fps, size) = timing_and_size(path, options).context(path.display())?;
        rows.sort_by(|a, b| a.frame.cmp(&b.frame).then(b.score.total_cmp(&a.score)));
        if rows.iter().any(|row| !(0.0..=1.0).contains(&row.score)) {
            log::warn!("{}: scores outside 0 to 1 are taken as 0 or 1", path.display());
        }
        let outside = rows.iter().filter(|row| clip(row.bbox, size).is_none()).count();
        if outside > 0 {
            log::warn!("{}: {outside} boxes have no area in a frame of {size}", path.display());
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { name, label, fps, size, conf, rows })
    }

    /// A report for every frame up to the last that has a row.
    pub fn frames(&self) -> impl Iterator<Item = FrameReport> {
        let mut rest = &self.rows[..];
        (0..self.rows.last().map_or(0, |row| row.frame + 1)).map(move |frame| {
            let rows;
            (rows, rest) = rest.split_at(rest.partition_point(|row| row.frame == frame));
            let found = rows.iter().filter_map(|row| {
                let (bbox, score) = (clip(row.bbox, self.size)?, row.score.clamp(0.0, 1.0));
                Some(Detection { label: self.label.clone(), score, bbox, ..Detection::default() })
            });
            let (detections, weak) = found
                .filter(|found| found.score >= WEAK_FLOOR.min(self.conf))
                .partition(|found| found.score >= self.conf);
            FrameReport {
                v: FORMAT_VERSION,
                source: self.name.clone(),
                frame: frame.into(),
                pts_ms: rounded(f64::from(frame) * 1e3 / self.fps, 3),
                width: self.size.width,
                height: self.size.height,
                detections,
                weak,
                ..FrameReport::default()
            }
        })
    }
}

fn clip(bbox: [f64; 4], size: Size) -> Option<[f32; 4]> {
    let limits = [size.width, size.height].map(f64::from);
    let [x1, y1, x2, y2] =
        [0, 1, 2, 3].map(|i| rounded(bbox[i].clamp(0.0, limits[i % 2]), 2) as f32);
    (x1 < x2 && y1 < y2).then_some([x1, y1, x2, y2])
}

fn read_rows(path: &Path) -> Result<Vec<DetRow>> {
    let mut rows = Vec::new();
    for line in text::lines(path)? {
        let line = line?;
        let row = match rows.len() {
            MAX_ROWS => Err(Error::failure(format!("the limit is {MAX_ROWS} rows"))),
            _ => parse_row(&line.text),
        };
        rows.extend(row.with_context(|| place(path, line.number))?);
    }
    if rows.is_empty() {
        return Err(Error::failure(format!("no detections; {LAYOUT}"))).context(path.display());
    }
    Ok(rows)
}

/// `None` for a comment, a heading or a row of empty cells.
fn parse_row(text: &str) -> Result<Option<DetRow>> {
    // Where a comma is not the separator, it is a spreadsheet's decimal mark.
    let separator = [';', '\t', ','].into_iter().find(|&mark| text.contains(mark)).unwrap_or(' ');
    let mut cells = text.split(separator).map(|cell| cell.trim().trim_matches('"')).peekable();
    let is_heading = |cell: &&str| cell.get(..5).is_some_and(|s| s.eq_ignore_ascii_case("frame"));
    if text.starts_with('#')
        || text.starts_with("sep=")
        || cells.clone().all(str::is_empty)
        || cells.peek().is_some_and(is_heading)
    {
        return Ok(None);
    }
    let mut numbers = [0.0; 7];
    for (column, number) in (1..).zip(&mut numbers) {
        let parsed = cells.next().and_then(|cell| cell.replace(',', ".").parse().ok());
        *number = parsed
            .filter(|number: &f64| number.is_finite())
            .ok_or_else(|| Error::failure(format!("column {column} holds no number; {LAYOUT}")))?;
    }
    let [frame, _, left, top, width, height, score] = numbers;
    if frame.fract() != 0.0 || !(1.0..=MAX_FRAME.into()).contains(&frame) {
        let rule = format!("the frame must be a whole number from 1 to {MAX_FRAME}");
        return Err(Error::failure(rule));
    }
    let bbox = [left, top, left + width, top + height];
    Ok(Some(DetRow { frame: frame as u32 - 1, bbox, score: score as f32 }))
}

/// Where MOTChallenge describes the sequence of the `det.txt` at `path`.
pub fn info_path(path: &Path) -> PathBuf {
    path.with_file_name("../seqinfo.ini")
}

fn timing_and_size(path: &Path, options: &ReplayOptions) -> Result<(f64, Size)> {
    let ini = info_path(path);
    let wanted = options.fps.is_none() || options.size.is_none();
    let text = if wanted && ini.is_file() { read_text(&ini)? } else { String::new() };
    let pairs = text.split(['\r', '\n']).filter_map(|line| line.split_once('='));
    let info: BTreeMap<_, _> = pairs.map(|(key, value)| (key.trim(), value.trim())).collect();
    let side = |key| info.get(key)?.parse().ok();
    let fps = options.fps.or_else(|| info.get("frameRate")?.parse().ok());
    let size = options.size.or_else(|| Some(Size::new(side("imWidth")?, side("imHeight")?)));
    match fps.zip(size) {
        None => Err(Error::usage("a det.txt needs --fps and --size WxH, or its ../seqinfo.ini")),
        Some((fps, _)) if !(0.001..=10_000.0).contains(&fps) => {
            Err(Error::usage("the frame rate must be from 0.001 to 10000"))
        }
        Some((_, size)) if !size.is_within_limits() => {
            Err(Error::usage(format!("the frame's sides must be from 1 to {MAX_SIDE}")))
        }
        Some(both) => Ok(both),
    }
}
