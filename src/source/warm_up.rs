//! Makes a GPU's decoders while the engines load, as each takes about as long as a run of frames.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::select;
use gst::prelude::*;

use super::address::Address;
use super::decode::{decoder, jetson};
use super::plan::SourcePlan;
use super::play::images::is_worth_nvjpeg;
use super::{demuxer, input};
use crate::backend::cuda::{Gpu, JpegDecoder, nvdec, open_gpu};
use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{app_sink, media_type, on_buffer, pad};
use crate::base::sync::Stop;
use crate::config::DecoderChoice;

/// Less video than this is not worth one more decoder.
const BYTES_PER_DECODER: u64 = 1 << 20;
const MOST_DECODERS: usize = 16;
/// A first frame that takes longer is left to the run.
const PATIENCE: Duration = Duration::from_secs(1);

/// The recording that a run starts with. The others are taken to be like it.
pub struct WarmUp {
    plan: SourcePlan,
    file: PathBuf,
    decoders: usize,
}

impl WarmUp {
    /// `plan` must be that of a stored recording, which is one of `sources`.
    pub(super) fn of(plan: &SourcePlan, sources: usize) -> Option<Self> {
        let mut files =
            plan.images.iter().chain(&plan.files).filter(|file| file.is_file()).peekable();
        let file = files.peek().filter(|_| plan.decoder != DecoderChoice::Software)?.to_path_buf();
        let most = if plan.serial || plan.max_frames.is_some() { 1 } else { plan.split.decoders };
        let bytes: u64 = files.take(most).filter_map(|it| Some(it.metadata().ok()?.len())).sum();
        let decoders =
            most.min((bytes / BYTES_PER_DECODER) as usize).max(sources.min(MOST_DECODERS));
        Some(Self { plan: plan.clone(), file, decoders })
    }

    /// Gives up once `stop` is raised. A failure is the run's to meet and to report.
    pub fn run(self, device: u32, stop: &Stop) {
        if let Err(error) = self.make_decoders(device, stop) {
            log::debug!("{}: no warm-up: {error}", self.plan.subject);
        }
    }

    fn make_decoders(&self, device: u32, stop: &Stop) -> Result<()> {
        if jetson::is_installed() {
            return Ok(());
        }
        let gpu = open_gpu(device)?;
        if matches!(self.plan.address, Address::Images(_)) {
            let is_wanted = is_worth_nvjpeg(&self.plan.images, &self.plan);
            return if is_wanted { JpegDecoder::open(gpu.device).map(drop) } else { Ok(()) };
        }
        self.decode_first_frame(&gpu, stop)?;
        (1..self.decoders).take_while(|_| !stop.is_raised()).try_for_each(|_| nvdec::add_spare())
    }

    /// Its decoder is then in the pool.
    fn decode_first_frame(&self, gpu: &Arc<Gpu>, stop: &Stop) -> Result<()> {
        let plan = SourcePlan { address: Address::File(self.file.clone()), ..self.plan.clone() };
        let input = input::open(&plan).map_err(|fault| Error::failure(fault.text))?;
        let (demuxer, (done, is_done)) = (demuxer::demuxer()?, crossbeam_channel::bounded(1));
        input
            .pipeline
            .add(&demuxer)
            .and_then(|()| input.exit.link(&demuxer))
            .context("GStreamer")?;
        let (pipeline, gpu) = (input.pipeline.downgrade(), gpu.clone());
        demuxer.connect_pad_added(move |_, stream| {
            let (Some(pipeline), Some(caps)) = (pipeline.upgrade(), stream.current_caps()) else {
                return;
            };
            let attach = || -> Result<bool> {
                if media_type(&caps) == "image/jpeg" {
                    return JpegDecoder::open(gpu.device).map(|_| false);
                }
                let Some(decoder) = decoder::build_bare(&caps, &gpu)? else { return Ok(false) };
                let (elements, done) =
                    ([decoder.upcast(), app_sink()?.upcast::<gst::Element>()], done.clone());
                on_buffer(&pad(&elements[1], "sink")?, move |_, _| _ = done.try_send(()));
                elements[1].set_property("max-buffers", 1u32);
                pipeline
                    .add_many(&elements)
                    .and_then(|()| gst::Element::link_many(&elements))
                    .context("GStreamer")?;
                elements
                    .iter()
                    .rev()
                    .try_for_each(|it| it.sync_state_with_parent())
                    .context("GStreamer")?;
                stream.link(&pad(&elements[0], "sink")?).map(|_| true).context("GStreamer")
            };
            if !media_type(&caps).starts_with("audio/") && !attach().unwrap_or(false) {
                let _ = done.try_send(());
            }
        });
        input.pipeline.start(|_, _| {})?;
        select! {
            recv(is_done) -> _ => {}
            recv(stop.channel()) -> _ => {}
            default(PATIENCE) => {}
        }
        Ok(())
    }
}
