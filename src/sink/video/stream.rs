//! One source's annotated video, published to an RTSP server that may come and go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gst::prelude::*;

use super::choice::{Encoders, installed};
use super::encoding::{Encoding, VideoFormat};
use crate::base::error::{Context, Error, Result};
use crate::base::plugins::element;
use crate::base::sync::Stop;
use crate::config::address::StreamUrl;
use crate::sink::Delivery;
use crate::sink::draw::{Annotated, Painter};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(4);
/// A server that takes no frame for this long is given up, and tried anew.
const PATIENCE: Duration = Duration::from_secs(10);
/// A viewer sees nothing before a keyframe.
const KEYFRAME_EVERY_MS: f64 = 2000.0;
/// A longer gap in a recording is cut to this.
const LONGEST_GAP_MS: f64 = 2000.0;

/// Frames that the server cannot take at their time are left out.
pub struct Stream {
    address: StreamUrl,
    longest_side: Option<u32>,
    encoders: Arc<Encoders>,
    /// For a recording, which is held back to its own speed.
    pace: Option<Pace>,
    connection: Option<Connection>,
    next_try: Instant,
    pause: Duration,
    /// The last failure, unless the server has taken frames since.
    complaint: Option<Error>,
    has_published: bool,
}

struct Pace {
    stop: Stop,
    /// When the last frame was due, and its time.
    last: Option<(Instant, f64)>,
    elapsed_ms: f64,
}

struct Connection {
    encoding: Encoding,
    keyframe_ms: f64,
    last_taken: Instant,
}

impl Stream {
    /// Fails, naming the package, if an element is missing. `stop` ends a recording's waiting.
    pub fn new(
        address: StreamUrl,
        longest_side: Option<u32>,
        live: bool,
        encoders: Arc<Encoders>,
        stop: &Stop,
    ) -> Result<Self> {
        installed()?;
        output(&address)?;
        Ok(Self {
            address,
            longest_side,
            encoders,
            pace: (!live).then(|| Pace { stop: stop.clone(), last: None, elapsed_ms: 0.0 }),
            connection: None,
            next_try: Instant::now(),
            pause: FIRST_RETRY,
            complaint: None,
            has_published: false,
        })
    }

    fn connect(&mut self, shape: VideoFormat, keyframe_ms: f64) -> Result<()> {
        let encoder = self.encoders.choose(shape).context(&self.address)?;
        match Encoding::start(encoder, shape, None, output(&self.address)?) {
            Ok(encoding) => {
                let last_taken = Instant::now();
                self.connection = Some(Connection { encoding, keyframe_ms, last_taken });
            }
            Err(error) => self.disconnect(error),
        }
        Ok(())
    }

    fn disconnect(&mut self, error: Error) {
        if self.complaint.as_ref().is_none_or(|last| last.to_string() != error.to_string()) {
            log::warn!("cannot publish to {}: {error}; it is tried again", self.address);
        }
        (self.connection, self.complaint) = (None, Some(error));
        self.next_try = Instant::now() + self.pause;
        self.pause = LONGEST_RETRY.min(self.pause * 2);
    }
}

impl Annotated for Stream {
    fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()> {
        let (frame, pts_ms) = (delivery.require_frame()?, delivery.report.pts_ms);
        let now_ms = self.pace.as_mut().map_or(pts_ms, |pace| pace.wait_for(pts_ms));
        self.check();
        if self.connection.is_none() && Instant::now() >= self.next_try {
            self.connect(VideoFormat::of(frame.layout(), self.longest_side), now_ms)?;
        }
        let Some(connection) = &mut self.connection else { return Ok(()) };
        if connection.encoding.is_behind() {
            if connection.last_taken.elapsed() > PATIENCE {
                self.disconnect(Error::failure("the server does not answer"));
            }
            return Ok(());
        }
        let mut raster = connection.encoding.raster(frame);
        painter.paint(&mut raster, &delivery.report, &delivery.counts);
        if now_ms - connection.keyframe_ms >= KEYFRAME_EVERY_MS {
            connection.keyframe_ms = now_ms;
            connection.encoding.pipeline.request_keyframe();
        }
        connection.last_taken = Instant::now();
        if let Err(error) = connection.encoding.push(frame.clone(), raster, now_ms) {
            self.disconnect(error);
        }
        Ok(())
    }

    /// Notices that the server has accepted the stream, or that the connection has broken.
    fn check(&mut self) {
        let Some(connection) = &self.connection else { return };
        let pipeline = &connection.encoding.pipeline;
        let health = pipeline.check();
        if pipeline.is_accepted() {
            if !self.has_published || self.complaint.is_some() {
                log::info!("publishing to {}", self.address);
            }
            (self.has_published, self.complaint, self.pause) = (true, None, FIRST_RETRY);
        }
        if let Err(error) = health {
            self.disconnect(error);
        }
    }

    /// Fails if the server refused every try.
    fn finish(&mut self) -> Result<()> {
        self.check();
        match self.complaint.take().filter(|_| !self.has_published) {
            Some(error) => Err(error).context(format!("nothing was published to {}", self.address)),
            None => Ok(()),
        }
    }
}

impl Pace {
    /// Waits until the frame is due, and gives its time in the published stream.
    fn wait_for(&mut self, pts_ms: f64) -> f64 {
        let now = Instant::now();
        let (last_due, last_ms) = self.last.unwrap_or((now, pts_ms));
        let gap_ms = (pts_ms - last_ms).clamp(0.0, LONGEST_GAP_MS);
        // Frames that are late do not make up for it in a burst.
        let due = (last_due + Duration::from_secs_f64(gap_ms / 1e3)).max(now);
        self.stop.wait(due - now);
        (self.last, self.elapsed_ms) = (Some((due, pts_ms)), self.elapsed_ms + gap_ms);
        self.elapsed_ms
    }
}

/// The login stays out of the location, which GStreamer may repeat in its messages.
fn output(StreamUrl { url, login }: &StreamUrl) -> Result<Vec<gst::Element>> {
    let sink = element("rtspclientsink", &[("protocols", "tcp"), ("latency", "0")])?;
    sink.set_property("location", url.as_str());
    sink.set_property("user-id", &login[0]);
    sink.set_property("user-pw", &login[1]);
    Ok(vec![element("h264parse", &[("config-interval", "-1")])?, sink])
}
