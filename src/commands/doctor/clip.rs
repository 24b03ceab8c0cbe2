//! Writes the self-test's H.264 clips.

use std::path::Path;

use gst::prelude::*;

use crate::base::error::{Context, Error, Result};
use crate::base::plugins::OwnedPipeline;

/// Encodes what the `source` pipeline makes into an MP4. `feed` runs once that has started.
pub fn write_clip(
    source: &str,
    path: &Path,
    feed: impl FnOnce(&gst::Pipeline) -> Result<()>,
) -> Result<()> {
    gst::init().context("GStreamer")?;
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
