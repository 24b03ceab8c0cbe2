//! Writes the self-test's H.264 clips.

use std::path::Path;

use gst::prelude::*;

use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{self, OwnedPipeline};
use crate::config::SourceConfig;

/// Encodes what the `source` pipeline makes into an MP4. `feed` runs once that has started.
pub fn write_clip(
    source: &str,
    path: &Path,
    feed: impl FnOnce(&gst::Pipeline) -> Result<()>,
) -> Result<SourceConfig> {
    encode(source, path, feed).context("cannot make a test clip")?;
    Ok(SourceConfig::new(path.to_string_lossy()))
}

fn encode(
    source: &str,
    path: &Path,
    feed: impl FnOnce(&gst::Pipeline) -> Result<()>,
) -> Result<()> {
    plugins::init()?;
    let encoding =
        "x264enc speed-preset=ultrafast key-int-max=50 ! h264parse ! mp4mux ! filesink name=file";
    let pipeline = gst::parse::launch(&format!("{source} ! {encoding}"))
        .context("install gstreamer1.0-plugins-base, -good, -bad and -ugly")?;
    let pipeline =
        pipeline.downcast().map(OwnedPipeline).map_err(|_| Error::failure("no pipeline"))?;
    pipeline
        .by_name("file")
        .inspect(|file| file.set_property("location", path.to_string_lossy().as_ref()));
    pipeline.set_state(gst::State::Playing).context(path.display())?;
    feed(&pipeline)?;
    let ends = [gst::MessageType::Eos, gst::MessageType::Error];
    let end = pipeline
        .bus()
        .and_then(|bus| bus.timed_pop_filtered(gst::ClockTime::from_seconds(300), &ends));
    match end.as_ref().map(|message| message.view()) {
        Some(gst::MessageView::Error(error)) => Err(Error::failure(error.error())),
        Some(_) => Ok(()),
        None => Err(Error::failure("the encoder did not finish")),
    }
}

/// Encodes I420 pictures at 25 frames/s.
pub fn write_pictures(
    path: &Path,
    [width, height]: [usize; 2],
    colorimetry: &str,
    pictures: impl Iterator<Item = Vec<u8>>,
) -> Result<SourceConfig> {
    let source = format!(
        "appsrc name=pictures format=time ! video/x-raw,format=I420,width={width},height={height},\
         framerate=25/1,colorimetry={colorimetry}"
    );
    write_clip(&source, path, |pipeline| {
        let feed = pipeline.by_name("pictures").and_downcast::<gst_app::AppSrc>();
        let feed = feed.ok_or_else(|| Error::failure("GStreamer has no appsrc"))?;
        for (index, picture) in (0..).zip(pictures) {
            let mut buffer = gst::Buffer::from_mut_slice(picture);
            buffer.make_mut().set_pts(gst::ClockTime::from_mseconds(40 * index));
            feed.push_buffer(buffer).map_err(Error::failure)?;
        }
        feed.end_of_stream().map(drop).map_err(Error::failure)
    })
}
