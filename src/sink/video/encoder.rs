//! The H.264 encoders, best first, and the choice of one that really opens.

use std::fs::File;
use std::sync::Mutex;
use std::time::Duration;

use super::recording::{Recording, VideoFormat, growing_mp4};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::base::plugins::{self, element};
use crate::base::sync::lock;
use crate::frame::layout::Layout;

/// How long an encoder may take over its trial frame.
const TRIAL_TIME: Duration = Duration::from_secs(20);

const REMEDY: &str = "install gstreamer1.0-plugins-ugly";

/// An H.264 encoder. It holds none of a camera's frames back, so that a killed run loses little.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoder {
    Jetson,
    Nvenc,
    X264,
    OpenH264,
}

impl Encoder {
    fn name(self) -> &'static str {
        match self {
            Self::Jetson => "nvv4l2h264enc",
            Self::Nvenc => "nvh264enc",
            Self::X264 => "x264enc",
            Self::OpenH264 => "openh264enc",
        }
    }

    /// The rate to declare. Frames keep their own times, but aiming at a bit rate needs one.
    pub(super) fn frame_rate(self) -> gst::Fraction {
        gst::Fraction::new(if self == Self::X264 { 0 } else { 30 }, 1)
    }

    /// The elements that take I420 in ordinary memory to H.264.
    pub(super) fn elements(self, size: Size, threads: Option<usize>) -> Result<Vec<gst::Element>> {
        let rate = (size.area() * 4).max(1_000_000);
        let [bits_per_second, kilobits] = [rate, rate / 1000].map(|rate| rate.to_string());
        let preset = if cfg!(target_arch = "aarch64") { "ultrafast" } else { "superfast" };
        let settings: &[(&str, &str)] = match self {
            Self::Jetson => &[("bitrate", &bits_per_second), ("idrinterval", "60")],
            Self::Nvenc => &[("bitrate", &kilobits), ("gop-size", "60"), ("zerolatency", "true")],
            Self::X264 => &[
                ("speed-preset", preset),
                ("tune", "zerolatency"),
                ("key-int-max", "60"),
                // Constant quality, with no cap on the rate.
                ("pass", "qual"),
                ("quantizer", "23"),
                ("vbv-buf-capacity", "0"),
            ],
            Self::OpenH264 => &[("bitrate", &bits_per_second), ("gop-size", "60")],
        };
        let mut elements = Vec::new();
        if self == Self::Jetson {
            elements.push(element("nvvidconv", &[])?);
            let nvmm = "video/x-raw(memory:NVMM),format=NV12";
            elements.push(element("capsfilter", &[("caps", nvmm)])?);
        }
        if self == Self::Nvenc {
            // Later releases of it no longer take I420.
            elements.push(element("videoconvert", &[])?);
        }
        let mut settings = settings.to_vec();
        let threads = threads.filter(|_| self == Self::X264).map(|threads| threads.to_string());
        if let Some(threads) = &threads {
            // A thread for each frame gets through far more than one for each slice of a frame.
            settings.extend([("sliced-threads", "false"), ("threads", threads)]);
        }
        elements.push(element(self.name(), &settings)?);
        if self != Self::X264 {
            elements.push(element("h264parse", &[])?);
        }
        Ok(elements)
    }

    /// Encodes one frame, since a plugin can be installed without its device. That runs on a
    /// thread of its own, which is left behind if a driver hangs it.
    fn trial(self, shape: VideoFormat) -> Result<()> {
        let model = std::fs::read_to_string("/proc/device-tree/model").unwrap_or_default();
        if self == Self::Jetson && model.contains("Orin Nano") {
            // Opening it there is reported to hang the whole board.
            return Err(Error::failure("the Orin Nano has no hardware encoder"));
        }
        let (done, outcome) = crossbeam_channel::bounded(1);
        std::thread::spawn(move || {
            let encode = || {
                let nowhere = File::create("/dev/null").context("/dev/null")?;
                let mut recording = Recording::start(self, shape, Some(1), growing_mp4(nowhere)?)?;
                recording.push(Box::new(vec![128; shape.raster().len()]), 0.0)?;
                recording.pipeline.finish()
            };
            let _ = done.send(encode());
        });
        outcome.recv_timeout(TRIAL_TIME).unwrap_or(Err(Error::failure("it does not answer")))
    }
}

/// The choice of an encoder, shared by a run's videos.
#[derive(Default)]
pub struct Encoders(Mutex<Candidates>);

impl Encoders {
    pub(super) fn check_installed(&self) -> Result<()> {
        let mut candidates = lock(&self.0);
        if candidates.left.is_empty() {
            *candidates = Candidates::installed()?;
        }
        Ok(())
    }

    pub(super) fn choose(&self, shape: VideoFormat) -> Result<Encoder> {
        self.check_installed()?;
        lock(&self.0).choose(shape)
    }
}

/// The installed encoders that have not failed yet, best first.
#[derive(Default)]
struct Candidates {
    left: Vec<Encoder>,
    /// The shape that the first of them last passed its trial at.
    proven: Option<VideoFormat>,
}

impl Candidates {
    /// Fails, naming the package, if no video could be written.
    fn installed() -> Result<Self> {
        plugins::init()?;
        element("mp4mux", &[])?;
        let mut left = vec![Encoder::Jetson, Encoder::Nvenc, Encoder::X264, Encoder::OpenH264];
        left.retain(|encoder| gst::ElementFactory::find(encoder.name()).is_some());
        if left.is_empty() {
            return Err(Error::failure(format!("saving video needs an H.264 encoder; {REMEDY}")));
        }
        Ok(Self { left, proven: None })
    }

    /// The best one that opens for `shape`.
    fn choose(&mut self, shape: VideoFormat) -> Result<Encoder> {
        // A desktop's GPU encodes only so many videos at once, so each is tried anew.
        self.proven.take_if(|_| self.left[0] == Encoder::Nvenc);
        while self.proven != Some(shape) {
            match (self.left[0].trial(shape), self.left.get(1)) {
                (Ok(()), _) => self.proven = Some(shape),
                (Err(error), Some(next)) => {
                    let (failed, next) = (self.left[0].name(), next.name());
                    log::warn!("the encoder {failed} does not open ({error}); using {next}");
                    self.left.remove(0);
                    self.proven = None;
                }
                (Err(error), None) => {
                    let failed = self.left[0];
                    let remedy =
                        if failed == Encoder::X264 { String::new() } else { format!("; {REMEDY}") };
                    let name = failed.name();
                    return Err(Error::failure(format!("{name} does not open: {error}{remedy}")));
                }
            }
        }
        Ok(self.left[0])
    }
}

/// The installed H.264 encoders' trials, best first, up to the one that a run would use.
/// Fails, with the remedy, if none is installed.
pub fn working_encoders() -> Result<Vec<(&'static str, Result<()>)>> {
    let shape = VideoFormat::of(&Layout::rgb(Size::new(640, 480)), None);
    let mut trials: Vec<(_, Result<()>)> = Vec::new();
    for encoder in Candidates::installed()?.left {
        if trials.iter().all(|(_, outcome)| outcome.is_err()) {
            trials.push((encoder.name(), encoder.trial(shape)));
        }
    }
    Ok(trials)
}
