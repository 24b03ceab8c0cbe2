//! The H.264 encoders, and their settings.

use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::base::plugins::element;

/// The most frames from one keyframe to the next.
pub const GOP_FRAMES: usize = 60;

/// An H.264 encoder. It holds none of a camera's frames back, so that a killed run loses little.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoder {
    Jetson,
    Nvenc,
    X264,
    OpenH264,
}

impl Encoder {
    pub(super) fn name(self) -> &'static str {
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
        let gop = &*GOP_FRAMES.to_string();
        let preset = if cfg!(target_arch = "aarch64") { "ultrafast" } else { "superfast" };
        let settings: &[(&str, &str)] = match self {
            Self::Jetson => &[("bitrate", &bits_per_second), ("idrinterval", gop)],
            Self::Nvenc => &[("bitrate", &kilobits), ("gop-size", gop), ("zerolatency", "true")],
            Self::X264 => &[
                ("speed-preset", preset),
                ("tune", "zerolatency"),
                ("key-int-max", gop),
                // Constant quality, with no cap on the rate.
                ("pass", "qual"),
                ("quantizer", "23"),
                ("vbv-buf-capacity", "0"),
            ],
            Self::OpenH264 => &[("bitrate", &bits_per_second), ("gop-size", gop)],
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
}
