//! FFI: scaling, converting and drawing a frame on the GPU, with one download of the result.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender};

use super::driver::{
    Gpu, PinnedBuffer, Plane, Scratch, Stream, Texture, mapped_address, read_device,
};
use super::kernels::Kernels;
use super::loans::Loans;
use super::wait::sleep_until;
use crate::base::error::{Error, Result};
use crate::base::pool::{Buffer, Buffers, HostBuffer};
use crate::base::sync::lock;
use crate::frame::{Frame, Owner, Pixels, Place, Raster, Renderer, Span};

/// How many unused pinned buffers of one size are kept. Freeing one stalls the whole GPU.
const KEPT_BUFFERS: usize = 1024;

/// How many unused copies of surfaces are kept, for the same reason.
const KEPT_COPIES: usize = 64;

/// Serves any number of threads at once, and allocates nothing until it is used.
pub struct CudaRenderer {
    gpu: Arc<Gpu>,
    kernels: Arc<Kernels>,
    /// Kernels read host frames in place.
    mapped: bool,
    idle: Mutex<Vec<Workspace>>,
    /// By size, as pictures come in many.
    buffers: Mutex<HashMap<usize, Buffers>>,
    spare_copies: (Sender<Scratch>, Receiver<Scratch>),
    loans: Loans,
}

/// The memory of a surface's copy, which goes back for reuse.
struct SurfaceCopy {
    memory: Scratch,
    home: Sender<Scratch>,
}

impl Drop for SurfaceCopy {
    fn drop(&mut self) {
        let _ = self.home.try_send(std::mem::take(&mut self.memory));
    }
}

/// What making one picture needs on the GPU.
struct Workspace {
    stream: Stream,
    upload: Scratch,
    spans: Scratch,
    picture: Scratch,
}

/// Where a picture ends up, with room for it: on the GPU, or in pinned memory.
trait Target {
    fn address(&self) -> Option<u64> {
        None
    }

    fn host(&mut self) -> Option<&mut Buffer> {
        None
    }
}

impl Target for (u64, Owner) {
    fn address(&self) -> Option<u64> {
        Some(self.0)
    }
}

impl Target for Buffer {
    fn host(&mut self) -> Option<&mut Buffer> {
        Some(self)
    }
}

impl CudaRenderer {
    pub fn new(gpu: Arc<Gpu>, kernels: Arc<Kernels>, mapped: bool) -> Self {
        Self {
            gpu,
            kernels,
            mapped,
            idle: Mutex::default(),
            buffers: Mutex::default(),
            spare_copies: crossbeam_channel::bounded(KEPT_COPIES),
            loans: Loans::default(),
        }
    }

    fn workspace(&self) -> Result<Workspace> {
        let idle = lock(&self.idle).pop();
        let [upload, spans, picture] = Default::default();
        let new = || Ok(Workspace { stream: Stream::new(&self.gpu)?, upload, spans, picture });
        idle.map_or_else(new, Ok)
    }

    /// Pinned memory of `len` bytes.
    fn buffer(&self, len: usize) -> Result<Buffer> {
        let size = rounded_up(len);
        let new = || Buffers::new(KEPT_BUFFERS, PinnedBuffer::allocator(&self.gpu));
        let buffers = lock(&self.buffers).entry(size).or_insert_with(new).clone();
        Ok(buffers.take(size)?.truncated(len))
    }

    /// The raster's spans as the kernel reads them: where each row's end, then all, row by row.
    fn spans_by_row(&self, raster: &Raster) -> Result<Buffer> {
        let rows = raster.layout.size.height as usize;
        let mut buffer = self.buffer(rows * size_of::<u32>() + size_of_val(&*raster.spans))?;
        let (ends, sorted) = buffer.split_at_mut(rows * size_of::<u32>());
        let sorted: &mut [Span] = bytemuck::cast_slice_mut(sorted);
        let mut next = vec![0; rows];
        raster.spans.iter().for_each(|span| next[usize::from(span.y)] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for span in &raster.spans {
            let place: &mut u32 = &mut next[usize::from(span.y)];
            sorted[*place as usize] = *span;
            *place += 1;
        }
        ends.copy_from_slice(bytemuck::cast_slice(&next));
        Ok(buffer)
    }

    /// Makes the picture at `target`, and waits until it is there.
    fn draw<T: Target>(&self, frame: &Frame, raster: &Raster, mut target: T) -> Result<T> {
        let spans = (!raster.spans.is_empty()).then(|| self.spans_by_row(raster)).transpose()?;
        let mut work = self.workspace()?;
        // SAFETY: all of it is held until the stream is idle, or else for ever.
        let queued =
            unsafe { self.enqueue(&mut work, frame, (raster, spans.as_ref()), &mut target) };
        if let Err(error) = sleep_until(|| work.stream.is_idle()) {
            std::mem::forget((work, frame.clone(), spans, target));
            return Err(error);
        }
        lock(&self.idle).push(work);
        queued.map(|()| target)
    }

    /// # Safety
    /// Every argument must be left alone until the workspace's stream is idle.
    unsafe fn enqueue(
        &self,
        work: &mut Workspace,
        frame: &Frame,
        (raster, spans): (&Raster, Option<&Buffer>),
        picture: &mut impl Target,
    ) -> Result<()> {
        let upload = |scratch: &mut Scratch, bytes: &[u8]| {
            let address = scratch.reserve(&self.gpu, rounded_up(bytes.len()))?;
            // SAFETY: there is room; the rest is the caller's promise.
            unsafe { work.stream.upload(bytes, address).map(|()| address) }
        };
        let pixels = match frame.pixels() {
            Pixels::Cuda { place, .. } => *place,
            Pixels::Host(bytes) if self.mapped => mapped_address(bytes)?.into(),
            Pixels::Host(bytes) => upload(&mut work.upload, bytes)?.into(),
        };
        let spans = spans.map(|spans| upload(&mut work.spans, spans)).transpose()?;
        let scratch = || work.picture.reserve(&self.gpu, rounded_up(raster.len()));
        let target = picture.address().map_or_else(scratch, Ok)?;
        // SAFETY: the frame's layout was checked against its pixels, and the raster's spans and
        // layout lie inside its bytes. The rest is the caller's promise.
        unsafe {
            // The kernel leaves out the bytes between rows.
            work.stream.clear(target, raster.len())?;
            self.kernels.render(&work.stream, (pixels, frame.layout()), raster, spans, target)?;
            picture.host().map_or(Ok(()), |host| work.stream.download(target, host))
        }
    }
}

impl Renderer for CudaRenderer {
    fn render(&self, frame: &Frame, raster: &Raster) -> Result<HostBuffer> {
        let _bound = self.gpu.bind()?;
        Ok(Box::new(self.draw(frame, raster, self.buffer(raster.len())?)?))
    }

    fn render_on_device(&self, frame: &Frame, raster: &Raster) -> Result<(u64, Owner)> {
        let _bound = self.gpu.bind()?;
        self.draw(frame, raster, self.loans.take(&self.gpu, raster.len())?)
    }

    fn download(&self, frame: &Frame) -> Result<Vec<u8>> {
        match frame.pixels() {
            Pixels::Host(bytes) => Ok(bytes.to_vec()),
            // SAFETY: the frame keeps its finished pixels alive, and its layout was checked against them.
            Pixels::Cuda { place: Place::Linear(address), .. } => unsafe {
                read_device(&self.gpu, *address, frame.layout().span())
            },
            Pixels::Cuda { .. } => self.download(&frame.keepable()?),
        }
    }

    fn copy_surface(&self, frame: &Frame) -> Result<Pixels> {
        let planes = match *frame.pixels() {
            Pixels::Cuda { place: Place::Pitched { addresses, pitches }, .. } => {
                [0, 1].map(|at| Plane::Pitched { address: addresses[at], pitch: pitches[at] })
            }
            Pixels::Cuda { place: Place::Tiled { arrays, .. }, .. } => arrays.map(Plane::Array),
            _ => return Err(Error::failure("the frame is no surface")),
        };
        let _bound = self.gpu.bind()?;
        let (layout, (home, spare)) = (frame.layout(), &self.spare_copies);
        let mut copy =
            SurfaceCopy { memory: spare.try_recv().unwrap_or_default(), home: home.clone() };
        let (address, work) = (copy.memory.reserve(&self.gpu, layout.span())?, self.workspace()?);
        let queued = planes.into_iter().zip(layout.components).try_for_each(|(plane, to)| {
            let rows = to.samples(layout.size).height as usize;
            // SAFETY: the surface was checked against the layout, and the copy has its span. Both
            // are held until the stream is idle, or else for ever.
            unsafe { work.stream.copy_plane(plane, address + to.offset as u64, to.stride, rows) }
        });
        if let Err(error) = sleep_until(|| work.stream.is_idle()) {
            std::mem::forget((work, frame.clone(), copy));
            return Err(error);
        }
        lock(&self.idle).push(work);
        queued.map(|()| Pixels::Cuda { place: address.into(), _owner: Box::new(copy) })
    }

    fn texture(&self, array: usize) -> Result<(u64, Owner)> {
        // SAFETY: a surface's import drops its textures before it gives up their arrays.
        let texture = unsafe { Texture::new(&self.gpu, array)? };
        Ok((texture.handle(), Box::new(texture)))
    }

    fn bind(&self) -> Result<Box<dyn Any>> {
        Ok(Box::new(self.gpu.bind()?))
    }
}

/// One of few sizes, so that buffers can be reused.
fn rounded_up(len: usize) -> usize {
    len.next_power_of_two().max(1 << 16)
}
