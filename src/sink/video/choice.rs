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
                let encoding = Encoding::start(self, shape, Some(1), growing_mp4(nowhere)?)?;
                let times = [gst::ClockTime::ZERO, gst::ClockTime::SECOND / 30];
                encoding.push_picture(Box::new(vec![128; shape.raster().len()]), times)?;
                encoding.finish()
            };
            let _ = done.send(encode());
        });
        outcome.recv_timeout(TRIAL_TIME).unwrap_or(Err(Error::failure("it does not answer")))
    }
}

/// The choice of an encoder, shared by a run's videos.
#[derive(Default)]
pub struct Encoders {
    /// Those that have not failed yet, best first, and the shape of the first one's last trial.
    left: Mutex<(Vec<Encoder>, Option<VideoFormat>)>,
}

/// Best first. Fails, naming the package, if no video could be written.
pub(super) fn installed() -> Result<Vec<Encoder>> {
    plugins::init()?;
    element("mp4mux", &[])?;
    let mut all = vec![Encoder::Jetson, Encoder::Nvenc, Encoder::X264, Encoder::OpenH264];
    all.retain(|encoder| gst::ElementFactory::find(encoder.name()).is_some());
    if all.is_empty() {
        return Err(Error::failure(format!("saving video needs an H.264 encoder; {REMEDY}")));
    }
    Ok(all)
}

impl Encoders {
    /// The best one that opens for `shape`.
    pub(super) fn choose(&self, shape: VideoFormat) -> Result<Encoder> {
        let (left, proven) = &mut *lock(&self.left);
        if left.is_empty() {
            *left = installed()?;
        }
        // A desktop's GPU encodes only so many videos at once, so each is tried anew.
        proven.take_if(|_| left[0] == Encoder::Nvenc);
        while *proven != Some(shape) {
            let name = left[0].name();
            match (left[0].trial(shape), left.get(1)) {
                (Ok(()), _) => *proven = Some(shape),
                (Err(error), Some(next)) => {
                    log::warn!("the encoder {name} does not open ({error}); using {}", next.name());
                    left.remove(0);
                    *proven = None;
                }
                (Err(error), None) => {
                    let remedy = if left[0] == Encoder::X264 { "" } else { &format!("; {REMEDY}") };
                    return Err(Error::failure(format!("{name} does not open: {error}{remedy}")));
                }
            }
        }
        Ok(left[0])
    }
}

/// The installed H.264 encoders' trials, best first, up to the one that a run would use.
/// Fails, with the remedy, if none is installed.
pub fn working_encoders() -> Result<Vec<(&'static str, Result<()>)>> {
    let shape = VideoFormat::of(&Layout::rgb(Size::new(640, 480)), None);
    let mut trials: Vec<(_, Result<()>)> = Vec::new();
    for encoder in installed()? {
        if trials.iter().all(|(_, outcome)| outcome.is_err()) {
            trials.push((encoder.name(), encoder.trial(shape)));
        }
    }
    Ok(trials)
}
