//! Writes the self-test's H.264 clips.

use std::path::Path;

use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{self, element};
use crate::config::SourceConfig;
use crate::sink::FedPipeline;

/// Encodes I420 pictures into an MP4 of 25 frames/s.
pub fn write_pictures(
    path: &Path,
    [width, height]: [usize; 2],
    colorimetry: &str,
    pictures: impl Iterator<Item = Vec<u8>>,
) -> Result<SourceConfig> {
    let (size, path) = (format!("width={width},height={height}"), path.to_string_lossy());
    let encode = || {
        plugins::init()?;
        let caps =
            format!("video/x-raw,format=I420,{size},framerate=25/1,colorimetry={colorimetry}");
        let caps: gst::Caps = caps.parse().map_err(Error::failure)?;
        let encoder = element("x264enc", &[("speed-preset", "ultrafast"), ("key-int-max", "50")])
            .context("install gstreamer1.0-plugins-ugly")?;
        let (parser, muxer) = (element("h264parse", &[])?, element("mp4mux", &[])?);
        let file = element("filesink", &[("location", &path)])?;
        let pipeline = FedPipeline::start(Some(&caps), &[encoder, parser, muxer, file])?;
        for (index, picture) in (0..).zip(pictures) {
            let mut buffer = gst::Buffer::from_mut_slice(picture);
            buffer.make_mut().set_pts(gst::ClockTime::from_mseconds(40 * index));
            pipeline.push_coded(buffer, Some(caps.clone()))?;
        }
        pipeline.finish()
    };
    encode().context("cannot make a test clip").map(|()| SourceConfig::new(path))
}
