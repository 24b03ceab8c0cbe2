//! A Jetson's decoder. Its caps are the same on every board and name no profile, and it may wait for
//! ever on a stream that the chip cannot decode.

use super::nvmm;

pub const DECODER: &str = "nvv4l2decoder";

/// The widest and tallest H.264 that any of the chips decodes.
const H264_SIDE: i32 = 4096;

/// Desktop DeepStream has a decoder of the same name, but not the rest.
pub fn is_installed() -> bool {
    gst::ElementFactory::find(DECODER).is_some() && nvmm::is_installed()
}

/// Whether this board is sure to decode the stream, as far as `fields` tell.
pub fn decodes(fields: &gst::StructureRef) -> bool {
    let is_among =
        |all: &[&str]| fields.get::<&str>("profile").map_or(true, |it| all.contains(&it));
    match fields.name().as_str() {
        "video/x-h264" => {
            let fits = |side| fields.get::<i32>(side).map_or(true, |side| side <= H264_SIDE);
            (lacks_b_frames(fields) || is_among(&["main", "high", "progressive-high"]))
                && fits("width")
                && fits("height")
        }
        "video/x-h265" => is_among(&["main", "main-10"]),
        "video/x-vp9" => is_among(&["0"]),
        "video/x-av1" => is_among(&["main"]) && is_orin_or_later(),
        _ => true,
    }
}

/// Whether the profile rules out reordering, so that the decoder need hold no frame back.
pub fn lacks_b_frames(fields: &gst::StructureRef) -> bool {
    let profile = fields.get::<&str>("profile");
    fields.name() == "video/x-h264"
        && matches!(profile, Ok("constrained-baseline" | "baseline" | "constrained-high"))
}

fn is_orin_or_later() -> bool {
    let chip = std::fs::read_to_string("/proc/device-tree/compatible").unwrap_or_default();
    ["tegra23", "tegra26"].iter().any(|family| chip.contains(family))
}
