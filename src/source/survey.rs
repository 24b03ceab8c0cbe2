//! What this machine has for reading video: decoders, plugins and cameras.

use gst::prelude::*;

use super::decode::{cuda, decoder, jetson, nvmm};
use super::input::modes;
use super::plan::CameraMode;
use crate::base::error::Result;
use crate::base::plugins;

/// The codecs worth reporting on, and their caps.
const CODECS: [(&str, &str); 6] = [
    ("H.264", "video/x-h264"),
    ("H.265", "video/x-h265"),
    ("VP8", "video/x-vp8"),
    ("VP9", "video/x-vp9"),
    ("AV1", "video/x-av1"),
    ("MJPEG", "image/jpeg"),
];

/// What [`survey`] found.
pub struct Survey {
    /// Such as `GStreamer 1.22.0`.
    pub gstreamer: String,
    pub codecs: Vec<Codec>,
    /// Each package to install, with the elements that are missing without it.
    pub missing: Vec<(&'static str, Vec<&'static str>)>,
    pub cameras: Vec<CameraDevice>,
    /// On a Jetson, the library through which frames are read in place.
    pub nvmm: Option<Result<&'static str>>,
}

/// The best decoders of one codec that really open.
pub struct Codec {
    pub name: &'static str,
    pub hardware: Option<String>,
    pub software: Option<String>,
}

/// A V4L2 device. A CSI camera is one too, with no modes of its own.
pub struct CameraDevice {
    pub device: String,
    /// As its driver calls it.
    pub name: String,
    /// Such as `MJPEG 1920x1080 at 30 frames/s`, or why the device does not open.
    pub modes: Result<Vec<String>>,
}

/// Opens each decoder and camera for a moment.
pub fn survey() -> Result<Survey> {
    plugins::init()?;
    let missing = plugins::PACKAGES.iter().filter_map(|&(package, elements)| {
        let mut elements = elements.to_vec();
        elements.retain(|element| gst::ElementFactory::find(element).is_none());
        (!elements.is_empty()).then_some((package, elements))
    });
    Ok(Survey {
        gstreamer: gst::version_string().into(),
        codecs: CODECS.iter().map(|&(name, media_type)| codec(name, media_type)).collect(),
        missing: missing.collect(),
        cameras: cameras(),
        nvmm: jetson::is_installed().then(nvmm::library_name),
    })
}

fn codec(name: &'static str, media_type: &str) -> Codec {
    let caps = gst::Caps::new_empty_simple(media_type);
    let best = |is_kind: fn(&gst::ElementFactory) -> bool| {
        let mut decoders = decoder::installed().into_iter().filter(is_kind);
        let found = decoders.find(|factory| factory.can_sink_any_caps(&caps) && opens(factory));
        found.map(|factory| factory.name().into())
    };
    let hardware = match jetson::is_installed() {
        true if !caps.iter().all(jetson::decodes) => None,
        true => best(|factory| factory.name() == jetson::DECODER),
        false => best(decoder::is_nvcodec),
    };
    Codec { name, hardware, software: best(decoder::is_software) }
}

fn opens(factory: &gst::ElementFactory) -> bool {
    factory.create().build().is_ok_and(|element| {
        if decoder::is_nvcodec(factory) {
            cuda::keep_off_the_display(&element);
        }
        let opened = element.set_state(gst::State::Ready).is_ok();
        let _ = element.set_state(gst::State::Null);
        opened
    })
}

fn cameras() -> Vec<CameraDevice> {
    let entries = std::fs::read_dir("/sys/class/video4linux").into_iter().flatten().flatten();
    let mut cameras: Vec<_> = entries
        .filter_map(|entry| {
            let node = entry.file_name().into_string().ok()?;
            let read = |name| std::fs::read_to_string(entry.path().join(name)).unwrap_or_default();
            // A USB camera's further nodes carry only metadata.
            (node.starts_with("video") && matches!(read("index").trim(), "0" | "")).then(|| {
                let device = format!("/dev/{node}");
                let modes = modes::offered(&device).map(|offered| {
                    modes::list(&offered, CameraMode::default())
                        .iter()
                        .map(ToString::to_string)
                        .collect()
                });
                CameraDevice { device, name: read("name").trim().to_owned(), modes }
            })
        })
        .collect();
    cameras.sort_by_key(|camera| (camera.device.len(), camera.device.clone()));
    cameras
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_codec_has_a_software_decoder_that_opens() {
        gst::init().unwrap();
        for (name, media_type) in CODECS {
            assert!(codec(name, media_type).software.is_some(), "{name}");
        }
        assert_eq!(codec("H.264", "video/x-h264").software.as_deref(), Some("avdec_h264"));
    }
}
