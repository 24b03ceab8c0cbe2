//! A frame as its camera or file compressed it.

/// One compressed frame. H.264 and H.265 are in Annex B form.
#[derive(Clone)]
pub struct Packet {
    /// A keyframe lacks the flag `DELTA_UNIT`.
    pub buffer: gst::Buffer,
    pub caps: gst::Caps,
    /// How often the source has reconnected.
    pub epoch: u32,
    /// When it is shown, on the scale of the results.
    pub pts_ms: f64,
}
