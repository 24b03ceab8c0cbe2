//! A GStreamer pipeline that is fed by hand, and never waited for without a limit.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, Instant};

use gst::glib::subclass::SignalId;
use gst::prelude::*;
use gst_video::DownstreamForceKeyUnitEvent;

use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{OwnedPipeline, element};

/// A pipeline that takes this long over a frame has hung.
const PATIENCE: Duration = Duration::from_secs(60);
const QUEUED_CODED_BYTES: u64 = 8 << 20;
const FORCE_IDR: &str = "force-IDR";

/// An `appsrc` and the elements after it.
pub struct FedPipeline {
    pipeline: OwnedPipeline,
    source: gst_app::AppSrc,
    bus: gst::Bus,
    has_ended: Cell<bool>,
    rtsp_steps: Cell<u32>,
    /// Set once a failure has been reported: a broken pipeline would never finish.
    failure: OnceCell<Error>,
}

impl FedPipeline {
    /// Without `caps`, it is fed by [`Self::push_coded`].
    pub fn start(caps: Option<&gst::Caps>, elements: &[gst::Element]) -> Result<Self> {
        let source: gst_app::AppSrc = typed("appsrc", &[("format", "time")])?;
        source.set_caps(caps);
        let elements = [&[source.clone().upcast()], elements].concat();
        let pipeline = OwnedPipeline::default();
        pipeline.add_many(&elements).context("GStreamer")?;
        gst::Element::link_many(&elements).context("GStreamer")?;
        let bus = pipeline.bus().ok_or_else(|| Error::failure("the pipeline has no bus"))?;
        let (has_ended, rtsp_steps, failure) = Default::default();
        let fed = Self { pipeline, source, bus, has_ended, rtsp_steps, failure };
        let started = fed.pipeline.set_state(gst::State::Playing);
        fed.check()?;
        started.context("GStreamer")?;
        Ok(fed)
    }

    /// Never waits.
    pub fn push(&self, buffer: gst::Buffer) -> Result<()> {
        self.check()?;
        self.source.push_buffer(buffer).map(drop).context("GStreamer")
    }

    /// Waits while the disk is behind.
    pub fn push_coded(&self, packet: gst::Buffer, caps: Option<gst::Caps>) -> Result<()> {
        if caps != self.source.caps() {
            self.source.set_caps(caps.as_ref());
        }
        self.wait_until(|| (self.queued_bytes() < QUEUED_CODED_BYTES).then_some(()))?;
        self.push(packet)
    }

    pub fn queued_bytes(&self) -> u64 {
        self.source.current_level_bytes()
    }

    /// Asks the encoder in it for a keyframe. A Jetson's has a signal for that: it ignores
    /// GStreamer's event, and keeps each one for ever.
    pub fn request_keyframe(&self) {
        let has_signal = |it: &gst::Element| SignalId::lookup(FORCE_IDR, it.type_()).is_some();
        match self.pipeline.children().into_iter().find(has_signal) {
            Some(encoder) => _ = encoder.emit_by_name_with_values(FORCE_IDR, &[]),
            None => _ = self.source.send_event(DownstreamForceKeyUnitEvent::builder().build()),
        }
    }

    /// Whether, by the last check, an RTSP server has accepted the stream. `rtspclientsink` tells
    /// of two steps: that it announces the stream, and that this is set up and starts.
    pub fn is_accepted(&self) -> bool {
        self.rtsp_steps.get() >= 2
    }

    /// Whether any of it has failed.
    pub fn check(&self) -> Result<()> {
        self.watch(Duration::ZERO)
    }

    /// Polls `ready` until it gives a value, or the pipeline has failed or hung.
    pub fn wait_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match ready() {
                Some(value) => return Ok(value),
                None => self.watch(Duration::from_millis(1))?,
            }
        }
        Err(self.fail("the encoder has hung"))
    }

    /// Nothing more will be pushed.
    pub fn end(&self) {
        let _ = self.source.end_of_stream();
    }

    /// Waits until all that was pushed has gone through.
    pub fn finish(self) -> Result<()> {
        self.end();
        self.wait_until(|| self.has_ended.get().then_some(()))
    }

    /// Waits up to `time` for a failure or the end of the stream.
    fn watch(&self, time: Duration) -> Result<()> {
        if let Some(error) = self.failure.get() {
            return Err(error.clone());
        }
        let time = gst::ClockTime::from_nseconds(time.as_nanos() as u64);
        let ends = [gst::MessageType::Error, gst::MessageType::Eos, gst::MessageType::Progress];
        // With no time left, the timed call does not look even at messages that are there.
        let message =
            self.bus.pop_filtered(&ends).or_else(|| self.bus.timed_pop_filtered(time, &ends));
        let Some(message) = message else { return Ok(()) };
        let error = match message.view() {
            gst::MessageView::Error(error) => error.error(),
            gst::MessageView::Progress(progress) => {
                let is_step = matches!(progress.get(), (gst::ProgressType::Continue, "record", _));
                self.rtsp_steps.update(|steps| steps + u32::from(is_step));
                return self.check();
            }
            _ => {
                self.has_ended.set(true);
                return Ok(());
            }
        };
        Err(match error.kind() {
            Some(gst::ResourceError::NoSpaceLeft) => self.fail("No space left on device"),
            Some(gst::ResourceError::OpenReadWrite) => self.fail("the server cannot be reached"),
            _ => self.fail(error.message()),
        })
    }

    /// Gives the first failure, which every later call then does too.
    pub fn fail(&self, cause: &str) -> Error {
        self.failure.get_or_init(|| Error::failure(cause.trim_end_matches('.'))).clone()
    }
}

/// Makes an element whose type has methods of its own.
pub fn typed<T: IsA<gst::Element>>(name: &str, settings: &[(&str, &str)]) -> Result<T> {
    let wrong = |_| Error::failure(format!("GStreamer's {name} is not one"));
    element(name, settings)?.downcast().map_err(wrong)
}

pub fn clock_time(milliseconds: f64) -> gst::ClockTime {
    gst::ClockTime::from_nseconds((milliseconds * 1e6).round() as u64)
}
