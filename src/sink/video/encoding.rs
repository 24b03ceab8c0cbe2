//! Pictures on their way through an encoder, and the MP4 files behind it.

use std::fs::File;
use std::os::fd::AsRawFd;

use gst::prelude::*;

use super::encoder::Encoder;
use super::gops::Gops;
use super::pipeline::{FedPipeline, clock_time};
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::base::plugins::element;
use crate::base::pool::HostBuffer;
use crate::frame::layout::{Colour, Layout};
use crate::frame::{Frame, Raster};

/// How many frames may wait for the encoder.
const QUEUED_FRAMES: u64 = 3;

/// Each fragment is playable once written, whereas a plain MP4 needs its closing index. From
/// GStreamer 1.20 on, a clean end still turns the file into a plain one, which more programs read.
const MUXER_SETTINGS: &[(&str, &str)] = &[
    ("fragment-duration", "500"),
    ("fragment-mode", "first-moov-then-finalise"),
    // The usual frame rates divide this.
    ("trak-timescale", "3000"),
];
/// The muxer writes lengths in 32 bits, which some players read as signed: 8.3 days of that clock.
pub const LONGEST_MS: f64 = 8.0 * 24.0 * 3600.0 * 1e3;

/// The size and the pixel shape of a video.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct VideoFormat {
    size: Size,
    pixel_aspect: f32,
}

impl VideoFormat {
    /// That of `frame`, or smaller with even sides if one would be over `longest_side`.
    pub fn of(frame: &Layout, longest_side: Option<u32>) -> Self {
        let size = frame.upright();
        match longest_side.filter(|&side| side < size.width.max(size.height)) {
            Some(side) => {
                let Size { width, height } = frame.true_size(side);
                let even = |side: u32| (side & !1).max(2);
                Self { size: Size::new(even(width), even(height)), pixel_aspect: 1.0 }
            }
            None => Self { size, pixel_aspect: frame.upright_aspect() },
        }
    }

    /// H.264's 4:2:0 needs even sides, and its encoders a whole macroblock.
    fn coded(self) -> Size {
        let side = |side: u32| side.next_multiple_of(2).max(16);
        Size::new(side(self.size.width), side(self.size.height))
    }

    /// The matrix that players assume at this size, so that those which ignore the tag are right.
    fn colour(self) -> (&'static str, Colour) {
        match self.size.height {
            ..=576 => ("bt601", Colour::yuv(0.299, 0.114, false, 8, 0)),
            _ => ("bt709", Colour::yuv(0.2126, 0.0722, false, 8, 0)),
        }
    }

    /// A picture as the encoder takes it.
    pub fn raster(self) -> Raster {
        Raster::i420(self.size, self.coded(), self.colour().1, self.pixel_aspect)
    }

    fn caps(self, encoder: Encoder) -> gst::Caps {
        let aspect = gst::Fraction::approximate_f32(self.pixel_aspect);
        gst::Caps::builder("video/x-raw")
            .field("format", "I420")
            .field("width", self.coded().width as i32)
            .field("height", self.coded().height as i32)
            .field("framerate", encoder.frame_rate())
            .field("pixel-aspect-ratio", aspect.unwrap_or(gst::Fraction::new(1, 1)))
            .field("colorimetry", self.colour().0)
            .build()
    }
}

/// A picture, lent to GStreamer without a copy.
struct Lent(HostBuffer);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Frames in, H.264 out.
pub struct Encoding {
    pub pipeline: FedPipeline,
    /// If set, these encode, and the pipeline holds only the output.
    gops: Option<Gops>,
    shape: VideoFormat,
    /// The time of its first frame, which is its clock's zero.
    first_ms: Option<f64>,
    last_time: Option<gst::ClockTime>,
}

impl Encoding {
    /// The encoder is followed by `output`. With `threads`, it may work on as many frames at once.
    pub fn start(
        encoder: Encoder,
        shape: VideoFormat,
        threads: Option<usize>,
        output: Vec<gst::Element>,
    ) -> Result<Self> {
        let (caps, cores) = (shape.caps(encoder), threads.filter(|_| encoder == Encoder::X264));
        let gops = cores.and_then(|threads| Gops::new(caps.clone(), &shape.raster(), threads));
        let pipeline = if gops.is_some() {
            // It tells the muxer which kind of pad to make.
            let coded = element("capsfilter", &[("caps", "video/x-h264")])?;
            FedPipeline::start(None, &[vec![coded], output].concat())?
        } else {
            let elements = [encoder.elements(shape.coded(), threads)?, output].concat();
            FedPipeline::start(Some(&caps), &elements)?
        };
        Ok(Self { pipeline, gops, shape, first_ms: None, last_time: None })
    }

    /// A picture for `frame`. A video keeps the size of its first frame; later ones are fitted in.
    pub fn raster(&self, frame: &Frame) -> Raster {
        let mut raster = self.shape.raster();
        raster.show(frame.layout());
        raster
    }

    /// Whether [`Self::push`] would wait.
    pub fn is_behind(&self) -> bool {
        self.pipeline.queued_bytes() >= QUEUED_FRAMES * self.shape.raster().len() as u64
    }

    /// How far into the video `time_ms` is.
    pub fn offset_ms(&self, time_ms: f64) -> f64 {
        time_ms - self.first_ms.unwrap_or(time_ms)
    }

    /// Hands over a frame with nothing drawn on it.
    pub fn push_frame(&mut self, frame: &Frame, time_ms: f64) -> Result<()> {
        self.push(frame.clone(), self.raster(frame), time_ms)
    }

    /// Hands over a frame, waiting while the encoder is behind. Any failure ends the video.
    pub fn push(&mut self, frame: Frame, raster: Raster, time_ms: f64) -> Result<()> {
        let mut time = clock_time(time_ms - *self.first_ms.get_or_insert(time_ms));
        if let Some(last) = self.last_time {
            time = time.max(last + gst::ClockTime::MSECOND);
        }
        // Only the last frame's length is used; the muxer takes the others from the times.
        let length = self.last_time.map_or(gst::ClockTime::SECOND / 30, |last| time - last);
        self.last_time = Some(time);
        let length = length.min(gst::ClockTime::from_seconds(3600));
        let pushed = match &mut self.gops {
            Some(gops) => gops.push((frame, raster), [time, length], &self.pipeline),
            None => frame.render(&raster).and_then(|picture| {
                // The decoder can have its buffer back while the encoder is waited for.
                drop(frame);
                self.push_picture(picture, [time, length])
            }),
        };
        pushed.map_err(|error| self.pipeline.fail(&error.to_string()))
    }

    pub(super) fn push_picture(
        &self,
        picture: HostBuffer,
        times: [gst::ClockTime; 2],
    ) -> Result<()> {
        let mut buffer = gst::Buffer::from_slice(Lent(picture));
        buffer.make_mut().set_pts(times[0]);
        buffer.make_mut().set_duration(times[1]);
        // appsrc could block for us, but would then block for ever behind a failed element.
        self.pipeline.wait_until(|| (!self.is_behind()).then_some(()))?;
        self.pipeline.push(buffer)
    }

    /// Passes on what has been encoded, and says whether anything has failed.
    pub fn check(&mut self) -> Result<()> {
        self.pipeline.check()?;
        let advanced =
            self.gops.as_mut().map_or(Ok(()), |it| it.advance(usize::MAX, &self.pipeline));
        advanced.map_err(|error| self.pipeline.fail(&error.to_string()))
    }

    /// Waits until every frame has gone through.
    pub fn finish(self) -> Result<()> {
        self.pipeline.check()?;
        self.gops.map_or(Ok(()), |gops| gops.finish(&self.pipeline))?;
        self.pipeline.finish()
    }
}

/// The elements that write H.264 to `file` as an MP4 that plays however it is cut off.
pub fn growing_mp4(file: File) -> Result<Vec<gst::Element>> {
    Ok(vec![element("mp4mux", MUXER_SETTINGS)?, file_sink(file)?])
}

/// The elements that write an MP4 with its index first, which a browser plays as it arrives.
pub fn whole_mp4(file: File) -> Result<Vec<gst::Element>> {
    let settings = [("faststart", "true"), ("trak-timescale", "90000")];
    Ok(vec![element("mp4mux", &settings)?, file_sink(file)?])
}

fn file_sink(file: File) -> Result<gst::Element> {
    let descriptor = file.as_raw_fd().to_string();
    let sink = element("fdsink", &[("fd", &descriptor), ("sync", "false")])?;
    // It stays open for as long as the element, which may be left behind.
    sink.add_weak_ref_notify(move || drop(file));
    Ok(sink)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::plugins::OwnedPipeline;

    #[test]
    fn gops_that_are_encoded_side_by_side_give_every_frame_in_order_and_at_its_time() {
        gst::init().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let (path, layout) = (folder.path().join("out.mp4"), Layout::rgb(Size::new(32, 32)));
        let (shape, output) = (VideoFormat::of(&layout, None), File::create(&path).unwrap());
        let mut video =
            Encoding::start(Encoder::X264, shape, Some(6), growing_mp4(output).unwrap()).unwrap();
        assert!(video.gops.is_some());
        // Five GOPs and a part, for three encoders, with a pause at a joint.
        let frames = Vec::from_iter((0..310).map(|n| ((n * 37) as u8, n * 40 + n / 120 * 500)));
        for &(grey, time_ms) in &frames {
            let pixels = crate::frame::Pixels::Host(Box::new(vec![grey; layout.span()]));
            video.push_frame(&Frame::new(layout, pixels, None), time_ms.into()).unwrap();
        }
        video.finish().unwrap();
        let read = |program: &str, flags: &str| {
            let mut command = std::process::Command::new(program);
            let command = command.args(["-v", "error", "-i"]).arg(&path).args(flags.split(' '));
            let output = command.output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), "");
            output.stdout
        };
        let greys = read("ffmpeg", "-vsync 0 -s 1x1 -pix_fmt gray -f rawvideo -");
        let times = String::from_utf8(read("ffprobe", "-show_entries packet=pts -of csv=p=0"));
        let times = times.unwrap().lines().map(|it| it.parse().unwrap()).collect::<Vec<i32>>();
        assert_eq!(times, Vec::from_iter(frames.iter().map(|(_, time_ms)| time_ms * 3)));
        assert_eq!(greys.len(), frames.len());
        assert!(greys.iter().zip(&frames).all(|(a, (b, _))| a.abs_diff(*b) < 8), "{greys:?}");
    }

    /// It needs no encoder, and so tests even a GStreamer that has none.
    #[test]
    fn the_muxers_settings_give_a_video_that_plays_whole_and_when_cut_off() {
        gst::init().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let sh = |script: &str| {
            let mut shell = std::process::Command::new("sh");
            let output = shell.args(["-ec", script]).current_dir(&folder).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        sh("ffmpeg -nostdin -f lavfi -i testsrc2=s=96x64:r=30:d=3 -preset ultrafast in.mp4");
        let [from, to, cut] = ["in.mp4", "out.mp4", "cut.mp4"].map(|name| folder.path().join(name));
        let file = File::create(&to).unwrap();
        let description = format!(
            "filesrc location={from:?} ! qtdemux ! identity ! video/x-h264 ! mp4mux name=muxer \
             ! fdsink sync=false fd={}",
            file.as_raw_fd()
        );
        let pipeline = OwnedPipeline(gst::parse::launch(&description).unwrap().downcast().unwrap());
        let muxer = pipeline.by_name("muxer").unwrap();
        for (key, value) in MUXER_SETTINGS {
            crate::base::plugins::set_if_present(&muxer, key, value);
        }
        // This is all that a killed run would leave.
        muxer.sink_pads()[0].add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |_, info| {
            if info.event().is_some_and(|event| event.type_() == gst::EventType::Eos) {
                std::fs::copy(&to, &cut).unwrap();
            }
            gst::PadProbeReturn::Ok
        });
        pipeline.set_state(gst::State::Playing).unwrap();
        let ends = [gst::MessageType::Eos, gst::MessageType::Error];
        let end = pipeline.bus().unwrap().timed_pop_filtered(None, &ends).unwrap();
        assert_eq!(end.type_(), gst::MessageType::Eos, "{end:?}");
        drop(pipeline);
        let frames = |name| {
            sh(&format!("ffprobe -show_entries frame=pts -of csv {name}")).matches("frame,").count()
        };
        assert_eq!(frames("out.mp4"), 90);
        assert!(frames("cut.mp4") >= 60, "{}", frames("cut.mp4"));
    }
}
