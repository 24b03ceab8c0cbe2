//! One source's annotated video on disk: its rotation into numbered files, and its going on after a
//! full disk.

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::choice::{Encoders, installed};
use super::encoder::Encoder;
use super::encoding::{Encoding, LONGEST_MS, VideoFormat, growing_mp4};
use super::salvage::{playable_bytes, salvage};
use crate::base::error::{Context, Result};
use crate::base::sync::cores;
use crate::base::{clock, files};
use crate::sink::draw::{Annotated, Painter};
use crate::sink::outage::Outage;
use crate::sink::paths::{self, cannot_write};
use crate::sink::room::Room;
use crate::sink::store::SavedTimes;
use crate::sink::{Delivery, SourceInfo};

/// How many finished files follow a step of the clock.
const MOST_REMEMBERED: usize = 10_000;

const MOST_THREADS: usize = 48;

/// An MP4, or a numbered series of them.
pub struct VideoFile {
    path: PathBuf,
    /// The longest that one file gets.
    length_ms: f64,
    /// The next file gets a number.
    is_numbered: bool,
    /// What is at `path` is not to be replaced.
    keeps_earlier: bool,
    longest_side: Option<u32>,
    live: bool,
    encoders: Arc<Encoders>,
    room: Room,
    outage: Outage,
    current: Option<OpenFile>,
    /// With a store, tells that what each file shows.
    pub times: Option<SavedTimes>,
    /// The last files, each with its end as [`clock::steady`] has it, and the steps in their dates.
    /// Whatever deletes old videos goes by those.
    finished: (VecDeque<(PathBuf, i64)>, i64),
}

struct OpenFile {
    path: PathBuf,
    encoding: Encoding,
}

impl VideoFile {
    /// Fails, naming the package, if no encoder is installed. Failures to write go to `outage`.
    pub fn new(
        path: &Path,
        source: &SourceInfo,
        (longest_side, seconds): (Option<u32>, Option<f64>),
        room: Room,
        encoders: Arc<Encoders>,
        outage: Outage,
    ) -> Result<Self> {
        installed()?;
        Ok(Self {
            path: path.to_owned(),
            length_ms: seconds.map_or(LONGEST_MS, |seconds| LONGEST_MS.min(seconds * 1e3)),
            is_numbered: seconds.is_some(),
            keeps_earlier: source.targets.is_ongoing,
            longest_side,
            live: source.live,
            encoders,
            room,
            outage,
            current: None,
            times: None,
            finished: (VecDeque::new(), clock::steps()),
        })
    }

    fn start(&mut self, encoder: Encoder, shape: VideoFormat) -> Result<OpenFile> {
        let path = match self.is_numbered {
            true => paths::next_in_series(&paths::series_of(&self.path)),
            false => self.path.clone(),
        };
        let make_way = || match (self.is_numbered, self.keeps_earlier) {
            (true, _) => File::create_new(&path).map(drop),
            (false, true) => paths::set_aside(&path),
            (false, false) => Ok(()),
        };
        let file = paths::create_parent(&path)
            .and_then(|()| make_way())
            .and_then(|()| files::create(&path))
            .with_context(|| cannot_write(&path))?;
        self.keeps_earlier = true;
        let threads = (!self.live).then(|| self.threads());
        let encoding = growing_mp4(file)
            .and_then(|output| Encoding::start(encoder, shape, threads, output))
            .inspect_err(|_| files::discard(&path))
            .with_context(|| cannot_write(&path))?;
        Ok(OpenFile { path, encoding })
    }

    /// Its share of x264's usual three threads for every two cores.
    fn threads(&self) -> usize {
        // Each open video holds the encoders, and so does their owner.
        let videos = (Arc::strong_count(&self.encoders) - 1).max(1);
        (cores() * 3 / 2).div_ceil(videos).min(MOST_THREADS)
    }

    /// Completes the current file, if there is one. One that has failed keeps what plays.
    fn close(&mut self) {
        let Some(OpenFile { path, encoding }) = self.current.take() else { return };
        match encoding.finish().with_context(|| cannot_write(&path)) {
            Ok(()) => self.outage.end(path.display()),
            Err(error) => {
                let _ = salvage(&path);
                self.outage.begin(error);
            }
        }
        let finished = &mut self.finished.0;
        finished.drain(..finished.len().saturating_sub(MOST_REMEMBERED));
        finished.extend(self.is_numbered.then(|| (path, clock::steady(clock::now()))));
    }
}

impl Annotated for VideoFile {
    fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()> {
        let (frame, now_ms) = (delivery.require_frame()?, delivery.report.pts_ms);
        // Times are rounded, so the frame on the boundary may read a little early.
        let is_full = |file: &OpenFile| file.encoding.offset_ms(now_ms) + 0.5 >= self.length_ms;
        if self.current.as_ref().is_some_and(is_full) {
            self.close();
            if !std::mem::replace(&mut self.is_numbered, true) {
                log::warn!(
                    "{}: an MP4 holds 8 days, so numbered files beside it take the rest",
                    self.path.display()
                );
            }
        }
        if self.outage.is_resting() {
            return Ok(());
        }
        let room = self.room.check(&self.path, self.current.is_none() && self.outage.is_on());
        if let Err(error) = room.with_context(|| cannot_write(&self.path)) {
            self.close();
            self.outage.begin(error);
            return Ok(());
        }
        if self.current.is_none() {
            let shape = VideoFormat::of(frame.layout(), self.longest_side);
            let encoder = self.encoders.choose(shape).with_context(|| cannot_write(&self.path))?;
            let started = self.start(encoder, shape);
            self.current = started.map_err(|error| self.outage.begin(error)).ok();
        }
        let Some(file) = &mut self.current else { return Ok(()) };
        if let Some(times) = &mut self.times {
            times.note(&delivery.report, &file.path, file.encoding.offset_ms(now_ms));
        }
        let mut raster = file.encoding.raster(frame);
        painter.paint(&mut raster, &delivery.report, &delivery.counts);
        let frame = frame.clone();
        drop(delivery);
        match file.encoding.push(frame, raster, now_ms) {
            Ok(()) => self.check(),
            Err(_) => self.close(),
        }
        Ok(())
    }

    /// Notices what has become of the frames that were handed over, and of the clock.
    fn check(&mut self) {
        let ((finished, followed_ms), steps_ms) = (&mut self.finished, clock::steps());
        if std::mem::replace(followed_ms, steps_ms) != steps_ms {
            finished.iter().for_each(|(path, end_ms)| files::redate(path, end_ms + steps_ms));
        }
        let Some(file) = &mut self.current else { return };
        if file.encoding.check().is_err() {
            self.close();
        } else if self.outage.is_on() && playable_bytes(&file.path).is_some() {
            self.outage.end(file.path.display());
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.close();
        Ok(())
    }
}
