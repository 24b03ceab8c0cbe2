//! FFI: one of the driver's decoders, and which video the GPU can decode.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_ulong};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::sys::{self, api};
use crate::backend::cuda::driver::{Gpu, Stream, apart_from_captures, check};
use crate::backend::cuda::surfaces::{Surface, Surfaces};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::base::sync::lock;
use crate::frame::nal::Standard;

/// By the driver's numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    H264 = 4,
    H265 = 8,
    Vp9 = 10,
    Av1 = 11,
}

impl Codec {
    pub(super) fn standard(self) -> Option<Standard> {
        match self {
            Self::H264 => Some(Standard::H264),
            Self::H265 => Some(Standard::H265),
            Self::Vp9 | Self::Av1 => None,
        }
    }
}

/// What decides whether a GPU decodes a stream, beside its size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Coding {
    pub codec: Codec,
    /// As H.264 numbers them: 0 is grey, and 1 to 3 are 4:2:0, 4:2:2 and 4:4:4.
    pub chroma: c_int,
    pub bits: u8,
}

impl Coding {
    /// Whether its frames have three whole planes, and not NV12's two.
    pub fn is_planar(self) -> bool {
        self.chroma == sys::CHROMA_444
    }

    /// Whether `gpu` decodes it, at `size` if that is known.
    pub fn fits(self, gpu: &Gpu, size: Option<Size>) -> Result<bool> {
        let caps = self.caps(gpu)?;
        let fits = |Size { width, height }| {
            let within = |at: usize, side| (caps.least[at].into()..=caps.most[at]).contains(&side);
            let blocks = || width.div_ceil(16) * height.div_ceil(16);
            within(0, width) && within(1, height) && blocks() <= caps.most_blocks
        };
        // The GPUs that decode 4:2:2 give it a layout of its own.
        Ok(caps.is_supported != 0 && self.chroma != 2 && size.is_none_or(fits))
    }

    /// The driver takes its time over this, so each answer is kept.
    fn caps(self, gpu: &Gpu) -> Result<sys::Caps> {
        static KNOWN: Mutex<Vec<((c_int, Coding), sys::Caps)>> = Mutex::new(Vec::new());
        let (mut known, key) = (lock(&KNOWN), (gpu.device, self));
        if let Some((_, caps)) = known.iter().find(|(it, _)| *it == key) {
            return Ok(*caps);
        }
        let (codec, chroma, extra_bits) =
            (self.codec as c_int, self.chroma, self.bits.saturating_sub(8).into());
        let mut caps = sys::Caps { codec, chroma, extra_bits, ..Default::default() };
        let (_apart, start, _bound) = (apart_from_captures(), Instant::now(), gpu.bind()?);
        // SAFETY: the context is current. A driver that does not know the codec writes nothing.
        let _ = unsafe { (api()?.caps)(&mut caps) };
        log::debug!("{} NVDECs take {self:?}; asked in {:.0?}", caps.engines, start.elapsed());
        known.push((key, caps));
        Ok(caps)
    }
}

/// What a decoder is made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub coding: Coding,
    /// With the margins that a stream codes and does not show.
    pub size: Size,
    /// How many pictures it holds while it decodes.
    pub references: u8,
}

/// A decoded picture, whole and at its coded size. Its planes follow each other.
pub struct Planes {
    pub surface: Surface,
    pub len: usize,
    pub pitch: usize,
    /// Those of the first plane.
    pub rows: usize,
}

pub struct Decoder {
    pub shape: Shape,
    pub gpu: Arc<Gpu>,
    handle: sys::Handle,
    stream: Stream,
    surfaces: Option<Arc<Surfaces>>,
}

// SAFETY: a decoder may move between threads; it is not `Sync`.
unsafe impl Send for Decoder {}

impl Decoder {
    pub fn new(gpu: &Arc<Gpu>, shape: Shape) -> Result<Self> {
        let Shape { coding, size, references } = shape;
        if !coding.fits(gpu, Some(size))? {
            return Err(Error::failure(format!("the GPU does not decode {coding:?} at {size}")));
        }
        let sides = [size.width, size.height].map(c_ulong::from);
        let mut info = sys::DecoderInfo {
            size: sides,
            references: references.into(),
            codec: coding.codec as c_int,
            chroma: coding.chroma,
            flags: sys::ON_VIDEO_ENGINES,
            extra_bits: (coding.bits - 8).into(),
            largest_size: sides,
            output_format: 2 * c_int::from(coding.is_planar()) + c_int::from(coding.bits > 8),
            output_size: sides,
            outputs: 1,
            ..Default::default()
        };
        let (_apart, start, _bound) = (apart_from_captures(), Instant::now(), gpu.bind()?);
        let (stream, mut handle) = (Stream::new(gpu)?, std::ptr::null_mut());
        // SAFETY: the context is current, and the handle is kept only if it was made.
        check("cuvidCreateDecoder", unsafe { (api()?.create)(&mut handle, &mut info) })?;
        log::debug!("made a decoder for {size} in {:.0?}", start.elapsed());
        Ok(Self { shape, gpu: gpu.clone(), handle, stream, surfaces: None })
    }

    pub fn serves(&self, shape: Shape) -> bool {
        Shape { references: shape.references.max(self.shape.references), ..shape } == self.shape
    }

    /// Starts on a picture.
    ///
    /// # Safety
    /// `coded` must be whole, as a parser gave it for a stream of this shape, and the context current.
    pub unsafe fn decode(&mut self, coded: *mut sys::Coded) -> Result<()> {
        // SAFETY: the caller's promise.
        check("cuvidDecodePicture", unsafe { (api()?.decode)(self.handle, coded) })
    }

    /// Waits for a picture, and copies it out of the decoder. The context must be current.
    pub fn take(&mut self, shown: &sys::Shown) -> Result<Planes> {
        let mut info = sys::MapInfo {
            is_progressive: shown.is_progressive,
            is_top_first: shown.is_top_first,
            is_unpaired: (shown.extra_fields < 0).into(),
            stream: self.stream.raw() as usize,
            ..Default::default()
        };
        let (api, mut address, mut pitch) = (api()?, 0, 0);
        // SAFETY: the handle is live, and the driver checks the index.
        let mapped =
            unsafe { (api.map)(self.handle, shown.index, &mut address, &mut pitch, &mut info) };
        check("cuvidMapVideoFrame", mapped)?;
        let (pitch, rows) = (pitch as usize, self.shape.size.height.next_multiple_of(2) as usize);
        let len = pitch * if self.shape.coding.is_planar() { rows * 3 } else { rows * 3 / 2 };
        let surfaces = self.surfaces.get_or_insert_with(|| Surfaces::of(&self.gpu, len));
        let copied = surfaces.take().and_then(|surface| {
            // SAFETY: a decoder's pitch is fixed, so both ends have `len` bytes. They are held until
            // the copy has ended or the GPU has faulted.
            unsafe { self.stream.copy(address, surface.address(), len)? };
            self.stream.finish().map(|()| Planes { surface, len, pitch, rows })
        });
        // SAFETY: it was mapped above, and nothing reads it any more.
        check("cuvidUnmapVideoFrame", unsafe { (api.unmap)(self.handle, address) }).and(copied)
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        if let (Ok(api), Ok(_bound)) = (api(), self.gpu.bind()) {
            let _apart = apart_from_captures();
            // SAFETY: the handle is ours alone, and nothing of it is mapped.
            unsafe { (api.destroy)(self.handle) };
        }
    }
}
