//! nvJPEG as a GStreamer element, whose frames stay on the GPU. It holds none back: the pictures of
//! all such elements share the GPU's batches.

use std::sync::{LazyLock, Mutex, OnceLock};

use gst::glib;
use gst_video::prelude::*;
use gst_video::subclass::prelude::*;
use gst_video::video_codec_state::Readable;
use gst_video::{VideoCodecState, VideoFormat, VideoFrameFlags, VideoMeta};

use super::gpu;
use crate::backend::cuda::JpegDecoder;
use crate::base::geometry::Size;
use crate::base::plugins::pad_templates;
use crate::base::sync::lock;
use crate::source::address::jpeg;
use crate::source::decode::nvdec::{MEMORY, OnDevice, announce};
use crate::source::decode::nvmm::Memory;
use crate::source::decode::still;

pub fn element(decoder: JpegDecoder) -> gst::Element {
    let element: Nvjpeg = glib::Object::new();
    element.imp().decoder.get_or_init(|| decoder);
    element.set_packetized(true);
    element.upcast()
}

glib::wrapper! {
    struct Nvjpeg(ObjectSubclass<Imp>) @extends gst_video::VideoDecoder, gst::Element, gst::Object;
}

#[derive(Default)]
struct Imp {
    decoder: OnceLock<JpegDecoder>,
    input: Mutex<Option<VideoCodecState<'static, Readable>>>,
    /// What was last announced downstream.
    output: Mutex<Option<(VideoFormat, Size)>>,
}

/// A picture as it goes downstream. RGB is in host memory, and the rest on the GPU.
type Picture = (VideoFormat, Size, gst::Buffer);

fn on_gpu(decoder: &JpegDecoder, file: &[u8]) -> Option<Picture> {
    let (layout, surface) = gpu::submit(decoder, file)?.wait()?;
    let [luma, chroma, _] = layout.components;
    let format = match (chroma.shift_x, chroma.shift_y) {
        _ if luma == chroma => VideoFormat::Gray8,
        (0, _) => VideoFormat::Y444,
        (_, 0) => VideoFormat::Y42b,
        _ => VideoFormat::I420,
    };
    let (address, offsets) = (surface.address(), layout.components.map(|plane| plane.offset));
    let place = OnDevice { address, len: layout.span(), pitch: luma.stride, offsets };
    Some((format, layout.size, place.into_buffer(surface)))
}

fn on_cpu(file: &[u8]) -> Option<Picture> {
    let whole = jpeg::with_huffman_tables(file);
    let Memory::Host(mut buffer, layout) = still::decode(&whole).ok()?.memory? else { return None };
    let (Size { width, height }, format) = (layout.size, VideoFormat::Rgb);
    let (flags, strides) = (VideoFrameFlags::empty(), [layout.components[0].stride as i32]);
    // Many cameras leave the end marker out, which is no damage.
    buffer.make_mut().unset_flags(gst::BufferFlags::CORRUPTED);
    VideoMeta::add_full(buffer.make_mut(), flags, format, width, height, &[0], &strides).ok()?;
    Some((format, layout.size, buffer))
}

impl Imp {
    /// Whether the pictures are of the container's height, and so not the fields of interlaced video.
    fn is_whole(&self, size: Size) -> bool {
        let stated = lock(&self.input).as_ref().map_or(0, |input| input.info().height());
        size.height.abs_diff(stated / 2) > 8 || size.height == stated || stated == 0
    }

    fn announce(&self, format: VideoFormat, size: Size) -> Result<(), gst::FlowError> {
        if lock(&self.output).replace((format, size)) == Some((format, size)) {
            return Ok(());
        }
        let input = lock(&self.input).clone();
        announce(self.obj().upcast_ref(), input, (format, size), format != VideoFormat::Rgb)
    }
}

#[glib::object_subclass]
impl ObjectSubclass for Imp {
    const NAME: &str = "FramepipeNvjpeg";
    type Type = Nvjpeg;
    type ParentType = gst_video::VideoDecoder;
}

impl ObjectImpl for Imp {}

impl GstObjectImpl for Imp {}

impl ElementImpl for Imp {
    fn pad_templates() -> &'static [gst::PadTemplate] {
        static TEMPLATES: LazyLock<Vec<gst::PadTemplate>> = LazyLock::new(|| {
            pad_templates("image/jpeg", &format!("video/x-raw({MEMORY});video/x-raw"))
        });
        &TEMPLATES
    }
}

impl VideoDecoderImpl for Imp {
    fn set_format(
        &self,
        state: &VideoCodecState<'static, Readable>,
    ) -> Result<(), gst::LoggableError> {
        (*lock(&self.input), *lock(&self.output)) = (Some(state.clone()), None);
        Ok(())
    }

    fn handle_frame(
        &self,
        mut frame: gst_video::VideoCodecFrame,
    ) -> Result<gst::FlowSuccess, gst::FlowError> {
        let packet = frame.input_buffer_owned();
        let bytes = packet.as_ref().and_then(|it| it.map_readable().ok());
        let file = bytes.as_deref().unwrap_or_default();
        let picture = self.decoder.get().and_then(|it| on_gpu(it, file)).or_else(|| on_cpu(file));
        let is_first = lock(&self.output).is_none();
        match picture {
            Some((_, size, _)) if is_first && !self.is_whole(size) => {
                gst::element_imp_error!(
                    self,
                    gst::StreamError::Decode,
                    ("the video is interlaced")
                );
                Err(gst::FlowError::Error)
            }
            Some((format, size, buffer)) => {
                self.announce(format, size)?;
                frame.set_output_buffer(buffer);
                self.obj().finish_frame(frame)
            }
            None => {
                if !file.is_empty() {
                    gst::element_imp_warning!(self, gst::StreamError::Decode, ("no picture"));
                }
                self.obj().drop_frame(frame)
            }
        }
    }

    fn stop(&self) -> Result<(), gst::ErrorMessage> {
        (*lock(&self.input), *lock(&self.output)) = (None, None);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::plugins::{OwnedPipeline, app_sink};

    /// The widths of what an element without a GPU makes of `packets` of that stated height.
    fn widths(height: i32, packets: &[&[u8]]) -> Result<Vec<i32>, gst::FlowError> {
        gst::init().unwrap();
        let (element, sink) = (glib::Object::new::<Nvjpeg>(), app_sink().unwrap());
        let (pipeline, entrance) =
            OwnedPipeline::driven(&[element.upcast(), sink.clone().upcast()]).unwrap();
        pipeline.set_state(gst::State::Playing).unwrap();
        let caps = gst::Caps::builder("image/jpeg").field("width", 33).field("height", height);
        entrance.push_event(gst::event::StreamStart::new("test"));
        entrance.push_event(gst::event::Caps::new(&caps.build()));
        entrance
            .push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
        for packet in packets {
            entrance.push(gst::Buffer::from_slice(packet.to_vec()))?;
        }
        let samples = std::iter::from_fn(|| sink.try_pull_sample(gst::ClockTime::ZERO));
        Ok(samples.filter_map(|it| it.caps()?.structure(0)?.get("width").ok()).collect())
    }

    #[test]
    fn what_the_gpu_leaves_is_decoded_on_the_cpu_unless_it_is_interlaced() {
        let [narrow, wide] = [33, 50].map(|width| {
            let mut file = std::io::Cursor::new(Vec::new());
            image::RgbImage::new(width, 40).write_to(&mut file, image::ImageFormat::Jpeg).unwrap();
            file.into_inner()
        });
        let endless = &narrow[..narrow.len() - 2];
        assert_eq!(widths(40, &[&narrow, b"junk", &wide, endless]), Ok(vec![33, 50, 33]));
        assert_eq!(widths(80, &[&narrow]), Err(gst::FlowError::Error));
    }
}
