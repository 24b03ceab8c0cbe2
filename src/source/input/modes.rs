//! The modes that a V4L2 camera offers, and the choice among them.

use std::fmt;

use gst::prelude::*;

use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::plugins::{make, pad};
use crate::source::decode::decoder;
use crate::source::plan::CameraMode;

/// What is aimed for where the config is silent. Models take smaller pictures than this, so a
/// larger mode only costs time.
pub const USUAL_SIZE: Size = Size::new(1920, 1080);
pub const USUAL_FPS: f64 = 30.0;

/// Any rate from here up is smooth, so the picture's size decides.
const SMOOTH_FPS: f64 = 24.0;

/// A third of what USB 2 carries, in raw pixels a second. Above it, cameras crowd each other out.
const MAX_RAW_PIXEL_RATE: f64 = 4e6;

#[derive(Debug, Clone, PartialEq)]
pub struct Mode {
    /// Such as `MJPEG` or `YUY2`.
    format: String,
    size: Size,
    fps: f64,
    pub caps: gst::Caps,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fps = (self.fps * 100.0).round() / 100.0;
        write!(f, "{} {} at {fps} frames/s", self.format, self.size)
    }
}

/// Opens `device` to ask what it offers.
pub fn offered(device: &str) -> Result<gst::Caps> {
    std::fs::File::open(device).map_err(|error| match error.kind() {
        std::io::ErrorKind::PermissionDenied => {
            Error::failure(format!("{error}; add this user to the group `video`"))
        }
        _ => Error::failure(error),
    })?;
    let camera = make("v4l2src")?;
    camera.set_property("device", device);
    let output = pad(&camera, "src")?;
    let caps = camera.set_state(gst::State::Ready).map(|_| output.query_caps(None));
    let _ = camera.set_state(gst::State::Null);
    caps.map_err(|_| Error::failure("not a video capture device"))
}

/// The modes in `offered` that can be decoded. A range gives the value nearest to the wish.
pub fn list(offered: &gst::Caps, wish: CameraMode) -> Vec<Mode> {
    let mut modes = Vec::new();
    let mut offered = offered.clone();
    offered.normalize();
    for fields in offered.iter() {
        let mut fields = fields.to_owned();
        fields.fixate_field_nearest_int("width", wish.width.unwrap_or(USUAL_SIZE.width) as i32);
        fields.fixate_field_nearest_int("height", wish.height.unwrap_or(USUAL_SIZE.height) as i32);
        fields.fixate_field_nearest_fraction("framerate", fraction(wish.fps.unwrap_or(USUAL_FPS)));
        modes.extend(Mode::new(&fields).filter(|mode| !modes.contains(mode)));
    }
    modes
}

pub fn fraction(fps: f64) -> gst::Fraction {
    gst::Fraction::new((fps * 1000.0).round() as i32, 1000)
}

/// The best of the modes that grant the wish.
pub fn choose(offered: &gst::Caps, wish: CameraMode) -> Result<Mode> {
    let modes = list(offered, wish);
    let granted = modes.iter().filter(|mode| mode.grants(wish));
    granted.min_by_key(|mode| mode.cost()).cloned().ok_or_else(|| {
        let modes: Vec<_> = modes.iter().map(Mode::to_string).collect();
        Error::failure(match modes.is_empty() {
            true => "the camera offers no raw, MJPEG, H.264 or H.265 video; a Jetson's CSI camera is `csi://N`".to_owned(),
            false => format!("the camera has no such mode; it offers {}", modes.join(", ")),
        })
    })
}

impl Mode {
    fn new(fields: &gst::StructureRef) -> Option<Self> {
        let size = decoder::size(fields).filter(|size| size.is_within_limits())?;
        let rate = fields.get::<gst::Fraction>("framerate").ok()?;
        let caps = gst::Caps::builder(fields.name())
            .field("width", size.width as i32)
            .field("height", size.height as i32)
            .field("framerate", rate);
        let (format, caps) = match fields.name().as_str() {
            "video/x-raw" => {
                let format = fields.get::<&str>("format").ok()?;
                (format, caps.field("format", format))
            }
            "image/jpeg" => ("MJPEG", caps),
            "video/x-h264" => ("H.264", caps),
            "video/x-h265" => ("H.265", caps),
            _ => return None,
        };
        let fps = f64::from(rate.numer()) / f64::from(rate.denom());
        Some(Self { format: format.to_owned(), size, fps, caps: caps.build() })
    }

    fn grants(&self, wish: CameraMode) -> bool {
        wish.width.is_none_or(|width| width == self.size.width)
            && wish.height.is_none_or(|height| height == self.size.height)
            && wish.fps.is_none_or(|fps| (fps - self.fps).abs() <= fps * 0.01)
    }

    /// Lower is better, and earlier parts count first.
    fn cost(&self) -> impl Ord + use<> {
        let thousandths = |value: f64| (value * 1000.0) as u64;
        let format = match self.format.as_str() {
            "MJPEG" => 1,
            "H.264" | "H.265" => 3,
            grey if grey.starts_with("GRAY") => 4,
            _ if self.size.area() as f64 * self.fps > MAX_RAW_PIXEL_RATE => 2,
            _ => 0,
        };
        (
            thousandths((SMOOTH_FPS - self.fps).max(0.0)),
            self.size.area() > USUAL_SIZE.area(),
            self.size.area().abs_diff(USUAL_SIZE.area()),
            thousandths((self.fps - USUAL_FPS).abs()),
            format,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A USB 2 webcam, as `v4l2src` describes one.
    const WEBCAM: &str = "video/x-raw, format=YUY2, width=1920, height=1080, framerate=5/1; \
        video/x-raw, format=YUY2, width=640, height=480, framerate={30/1, 15/1}; \
        video/x-raw, format=YUY2, width=320, height=240, framerate=30/1; \
        image/jpeg, width=3840, height=2160, framerate=30/1; \
        image/jpeg, width=1920, height=1080, framerate={60/1, 30000/1001, 5/1}; \
        image/jpeg, width=640, height=480, framerate=30/1; \
        image/jpeg, width=320, height=240, framerate=30/1";

    fn chosen(offered: &str, width: Option<u32>, fps: Option<f64>) -> String {
        gst::init().unwrap();
        let mode = choose(&offered.parse().unwrap(), CameraMode { width, height: None, fps });
        mode.map_or_else(|error| error.to_string(), |mode| mode.to_string())
    }

    #[test]
    fn mjpeg_is_chosen_where_raw_video_would_crawl_or_fill_the_bus() {
        assert_eq!(chosen(WEBCAM, None, None), "MJPEG 1920x1080 at 29.97 frames/s");
        assert_eq!(chosen(WEBCAM, Some(640), None), "MJPEG 640x480 at 30 frames/s");
        assert_eq!(chosen(WEBCAM, Some(320), None), "YUY2 320x240 at 30 frames/s");
    }

    #[test]
    fn a_wish_is_granted_or_refused_with_the_list() {
        assert_eq!(chosen(WEBCAM, None, Some(60.0)), "MJPEG 1920x1080 at 60 frames/s");
        assert_eq!(chosen(WEBCAM, Some(3840), Some(30.0)), "MJPEG 3840x2160 at 30 frames/s");
        let refusal = chosen(WEBCAM, Some(800), None);
        assert!(refusal.contains("no such mode") && refusal.contains("YUY2 640x480 at 15"));
        let bayer = "video/x-bayer, format=rggb, width=3264, height=2464, framerate=21/1";
        assert!(chosen(bayer, None, None).contains("csi://"));
    }

    #[test]
    fn a_range_gives_what_is_asked() {
        let any = "video/x-raw, format=NV12, width=[2,4096], height=[2,720], framerate=[1/1,90/1]";
        assert_eq!(chosen(any, Some(1280), Some(12.5)), "NV12 1280x720 at 12.5 frames/s");
    }
}
