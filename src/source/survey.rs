//! What this machine has for reading video: decoders, plugins and cameras.

use gst::prelude::*;

use super::decode::{decoder, jetson, jpeg, nvcodec, nvdec, nvmm};
use super::input::modes;
use super::plan::CameraMode;
use crate::backend::cuda::{JpegDecoder, open_gpu};
use crate::base::error::{Context, Error, Result};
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

/// A topic, with what was found or what is lacking.
type Finding = (&'static str, Result<String>);

/// Opens each decoder and camera for a moment.
pub fn survey(has_gpu: bool) -> Result<Vec<Finding>> {
    plugins::init()?;
    let mut found = vec![("GStreamer", Ok(gst::version_string().into()))];
    for &(package, elements) in plugins::PACKAGES {
        let mut missing = elements.to_vec();
        missing.retain(|element| gst::ElementFactory::find(element).is_none());
        let lack = Error::failure(format!("no {}; install {package}", missing.join(", ")));
        found.extend((!missing.is_empty()).then_some(("plugins", Err(lack))));
    }
    let decoders = CODECS.map(|(name, media_type)| (name, decoders(media_type)));
    if has_gpu && decoders.iter().all(|(_, [hardware, _])| hardware.is_none()) {
        let lack = "none opens in hardware; on a Jetson install nvidia-l4t-gstreamer, elsewhere \
                    the driver's libnvcuvid";
        found.push(("decoder", Err(Error::failure(lack))));
    }
    for (name, [hardware, software]) in decoders {
        let names = hardware.map(|it| format!("{it} in hardware")).into_iter().chain(software);
        let names = names.reduce(|a, b| format!("{a}, {b}")).map(|it| format!("{name}: {it}"));
        let lack = || Error::failure(format!("{name}: none; install gstreamer1.0-libav"));
        found.push(("decoder", names.ok_or_else(lack)));
    }
    if jetson::is_installed() {
        found.push(("NVMM", nvmm::library_name().map(|name| format!("through {name}"))));
    }
    found.extend(cameras().into_iter().map(|camera| ("camera", camera)));
    Ok(found)
}

/// The best decoders of one codec that really open, in hardware and in software.
fn decoders(media_type: &str) -> [Option<String>; 2] {
    let caps = gst::Caps::new_empty_simple(media_type);
    let best = |is_kind: fn(&gst::ElementFactory) -> bool| {
        let mut decoders = decoder::installed().into_iter().filter(is_kind);
        let found = decoders.find(|factory| factory.can_sink_any_caps(&caps) && opens(factory));
        found.map(|factory| factory.name().into())
    };
    let is_ours =
        |fields| open_gpu(0).and_then(|gpu| decoder::decodes(&gpu, fields)).unwrap_or(false);
    let hardware = match jetson::is_installed() {
        true if !caps.iter().all(jetson::decodes) => None,
        true => best(|factory| factory.name() == jetson::DECODER),
        false if caps.iter().all(is_ours) => Some(nvdec::NAME.into()),
        false if media_type == "image/jpeg" && JpegDecoder::open(0).is_ok() => {
            Some(jpeg::gpu::NAME.into())
        }
        false => best(decoder::is_nvcodec),
    };
    [hardware, best(decoder::is_software)]
}

fn opens(factory: &gst::ElementFactory) -> bool {
    factory.create().build().is_ok_and(|element| {
        if decoder::is_nvcodec(factory) {
            nvcodec::keep_off_the_display(&element);
        }
        let opened = element.set_state(gst::State::Ready).is_ok();
        let _ = element.set_state(gst::State::Null);
        opened
    })
}

/// Each V4L2 device with its modes. A CSI camera is one too, with no modes of its own.
fn cameras() -> Vec<Result<String>> {
    let entries = std::fs::read_dir("/sys/class/video4linux").into_iter().flatten().flatten();
    let mut nodes = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
    nodes.sort_by(|a, b| alphanumeric_sort::compare_str(a, b));
    let read = |node: &str, name| {
        let text = std::fs::read_to_string(format!("/sys/class/video4linux/{node}/{name}"));
        text.unwrap_or_default().trim().to_owned()
    };
    // A USB camera's further nodes carry only metadata.
    nodes.retain(|node| node.starts_with("video") && matches!(&*read(node, "index"), "0" | ""));
    let describe = |node: &String| {
        let title = format!("/dev/{node} ({})", read(node, "name"));
        let offered = modes::offered(&format!("/dev/{node}")).context(&title)?;
        let modes = modes::list(&offered, CameraMode::default());
        Ok(modes.iter().fold(title, |text, mode| format!("{text}\n{mode}")))
    };
    if nodes.is_empty() {
        vec![Ok("none is plugged in".into())]
    } else {
        nodes.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_codec_has_a_software_decoder_that_opens() {
        gst::init().unwrap();
        for (name, media_type) in CODECS {
            assert!(decoders(media_type)[1].is_some(), "{name}");
        }
        assert_eq!(decoders("video/x-h264")[1].as_deref(), Some("avdec_h264"));
    }
}
