//! The choice of the best H.264 encoder that really opens.

use std::fs::File;
use std::sync::Mutex;
use std::time::Duration;

use super::encoder::Encoder;
use super::encoding::{Encoding, VideoFormat, growing_mp4};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Size;
use crate::base::plugins::{self, element};
use crate::base::sync::lock;
use crate::frame::layout::Layout;

/// How long an encoder may take over its trial frame.
const TRIAL_TIME: Duration = Duration::from_secs(20);

const REMEDY: &str = "install gstreamer1.0-plugins-ugly";

impl Encoder {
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
                let mut encoding = Encoding::start(self, shape, Some(1), growing_mp4(nowhere)?)?;
                encoding.push(Box::new(vec![128; shape.raster().len()]), 0.0)?;
                encoding.pipeline.finish()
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
