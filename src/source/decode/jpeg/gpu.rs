//! Which JPEG pictures the GPU gets. Any other, and any that it fails on, is for the CPU, which
//! also words the errors.

use crate::backend::cuda::{JpegDecoder, Surface};
use crate::frame::layout::Layout;
use crate::frame::{Frame, GpuContext, Pixels};
use crate::source::address::jpeg;
use crate::source::decode::hints;

/// The decoder's name in the summary.
pub const NAME: &str = "nvjpeg";

/// The picture as it is stored.
pub fn decode(decoder: &JpegDecoder, file: &[u8]) -> Option<(Layout, Surface)> {
    // The GPU would leave an earlier picture's pixels where a cut one has none.
    if !jpeg::is_baseline_yuv(file) || jpeg::is_cut(file) {
        return None;
    }
    let decoded = decoder.decode(jpeg::with_huffman_tables(file));
    decoded.inspect_err(|error| log::debug!("a JPEG is left to the CPU: {error}")).ok()
}

/// The picture, turned as its EXIF says.
pub fn photo(decoder: &JpegDecoder, gpu: &GpuContext, file: &[u8]) -> Option<Frame> {
    let (layout, surface) = decode(decoder, file)?;
    let orientation = hints::orientation(jpeg::orientation(file).unwrap_or(1));
    let pixels = Pixels::Cuda { place: surface.address().into(), _owner: Box::new(surface) };
    Some(Frame::new(Layout { orientation, ..layout }, pixels, Some(gpu.clone())))
}
