//! Which JPEG pictures the GPU gets. Any other, and any that it fails on, is for the CPU, which
//! also words the errors.

use std::path::Path;

use crate::backend::cuda::{JpegDecoder, PendingJpeg};
use crate::frame::{Frame, GpuContext, Pixels};
use crate::source::address::jpeg;
use crate::source::address::local::head;
use crate::source::decode::hints;
use crate::source::decode::nvmm::Memory;
use crate::source::decode::pixels::Decoded;

/// The decoder's name in the summary.
pub const NAME: &str = "nvjpeg";

/// Starts on the picture as it is stored.
pub fn submit(decoder: &JpegDecoder, file: &[u8]) -> Option<PendingJpeg> {
    // The GPU would leave an earlier picture's pixels where a cut one has none.
    if !jpeg::is_baseline_yuv(file) || jpeg::is_cut(file) {
        return None;
    }
    let pending = decoder.submit(jpeg::with_huffman_tables(file));
    pending.inspect_err(|error| log::debug!("a JPEG is left to the CPU: {error}")).ok()
}

/// Starts on the photo at `path`, which is turned as its EXIF says.
pub fn submit_photo(decoder: &JpegDecoder, path: &Path) -> Option<PendingJpeg> {
    let file = (head(path, 3) == jpeg::START).then(|| std::fs::read(path))?.ok()?;
    let mut pending = submit(decoder, &file)?;
    pending.layout.orientation = hints::orientation(jpeg::orientation(&file).unwrap_or(1));
    Some(pending)
}

/// Waits for the picture.
pub fn finish(pending: PendingJpeg, gpu: Option<GpuContext>) -> Option<Decoded> {
    let (layout, surface) = pending.wait()?;
    let pixels = Pixels::Cuda { place: surface.address().into(), _owner: Box::new(surface) };
    let memory = Some(Memory::Gpu(Frame::new(layout, pixels, gpu)));
    Some(Decoded { memory, is_wanted: true, ..Decoded::default() })
}
