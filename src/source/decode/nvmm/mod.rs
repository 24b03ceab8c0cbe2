//! A Jetson's NVMM frames, which are read in place where that works, and else copied out.
//!
//! Decoders and cameras hand their surfaces straight to the sink. `surface` shows one to CUDA, and
//! the `copier` takes one to host memory, so any frame can go either way, or both for the `trial`.

mod copier;
mod egl;
mod loans;
mod surface;
mod trial;

use std::sync::{Arc, Mutex};

use gst::prelude::*;

use super::format::is_nvmm;
use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{on_buffer, pad};
use crate::base::pool::Allocator;
use crate::base::sync::lock;
use crate::config::MemoryMode;
use crate::frame::layout::Layout;
use crate::frame::{Frame, GpuContext};
use copier::Copier;
pub use loans::SurfaceLoans;
pub use surface::library_name;
use trial::InPlaceTrial;

/// Whether L4T's plugins are installed. Not every integrated GPU has them.
pub fn is_installed() -> bool {
    gst::ElementFactory::find(copier::CONVERTER).is_some()
}

/// Whether `bin` converts frames as the copier does.
pub fn has_converter(bin: &impl IsA<gst::Bin>) -> bool {
    let mut factories = bin.iterate_recurse().into_iter().flatten().filter_map(|it| it.factory());
    factories.any(|factory| factory.name() == copier::CONVERTER)
}

/// How one source's NVMM frames are to be read. Clones share what has been found out.
#[derive(Clone)]
pub struct Policy {
    mode: MemoryMode,
    /// How messages refer to the source.
    subject: String,
    /// The back end's memory, for the copies.
    allocator: Allocator,
    /// Whether reading in place works, once that is known.
    works: Arc<Mutex<Option<bool>>>,
}

impl Policy {
    pub fn new(mode: MemoryMode, subject: &str, allocator: Allocator) -> Self {
        Self { mode, subject: subject.to_owned(), allocator, works: Arc::default() }
    }

    pub fn insists(&self) -> bool {
        self.mode == MemoryMode::Nvmm
    }

    fn tries(&self) -> bool {
        self.mode == MemoryMode::Auto && *lock(&self.works) != Some(false)
    }

    fn conclude(&self, outcome: Result<()>) {
        let before = lock(&self.works).replace(outcome.is_ok());
        match outcome {
            Ok(()) if before.is_some() => {}
            Ok(()) => log::info!("{}: reading frames in place, in NVMM", self.subject),
            Err(why) => log::warn!("{}: copying frames out of NVMM, as {why}", self.subject),
        }
    }
}

/// Where a decoded frame is. A surface that is read in place is on the GPU, and a copy on the host.
#[derive(Clone)]
pub enum Memory {
    Host(gst::Buffer, Layout),
    Gpu(Frame),
}

/// Takes the surfaces that reach one sink.
pub struct Receiver {
    pub policy: Policy,
    gpu: Option<GpuContext>,
    pub loans: SurfaceLoans,
    /// The surface that the sink's current sample stands for.
    arrived: Arc<Mutex<Option<gst::Buffer>>>,
    copier: Option<Copier>,
    /// `None` once it is passed.
    trial: Option<InPlaceTrial>,
}

impl Receiver {
    pub fn new(sink: &gst_app::AppSink, policy: Policy, gpu: Option<GpuContext>) -> Result<Self> {
        let (loans, arrived) = (SurfaceLoans::default(), Arc::default());
        if is_installed() {
            intercept(&pad(sink, "sink")?, Arc::clone(&arrived), loans.clone());
        }
        Ok(Self { policy, gpu, loans, arrived, copier: None, trial: None })
    }

    /// The next frame has new caps. They may mean a new pool, which must prove itself too.
    pub fn restart(&mut self) {
        (self.copier, self.trial) = (None, Some(InPlaceTrial::default()));
    }

    /// The surface of the sink's current sample.
    pub fn surface(&self) -> Result<gst::Buffer> {
        let missing = || Error::failure("NVMM frames need nvvidconv; install nvidia-l4t-gstreamer");
        lock(&self.arrived).take().ok_or_else(missing)
    }

    /// `shape` gives the size, the orientation and the pixels' aspect.
    pub fn take(
        &mut self,
        surface: gst::Buffer,
        caps: &gst::Caps,
        shape: Layout,
    ) -> Result<Memory> {
        if self.loans.is_closed() {
            // The pipeline may have been left behind, and another may have taken its place.
            return Err(Error::failure("the source is closing"));
        } else if self.policy.insists() {
            let frame = self.import(&surface, shape);
            return frame.map(Memory::Gpu).context("memory is `nvmm`, but reading in place fails");
        }
        let tries = self.gpu.is_some() && self.policy.tries();
        let in_place = tries.then(|| self.import(&surface, shape));
        if let (Some(Ok(frame)), None) = (&in_place, &self.trial) {
            return Ok(Memory::Gpu(frame.clone()));
        }
        let copier = match &mut self.copier {
            Some(copier) => copier,
            none => none.insert(Copier::new(caps, shape, &self.policy.allocator)?),
        };
        let (copy, layout) = (copier.copy(surface)?, copier.layout);
        let judged = in_place.map(|frame| {
            let bytes = copy.map_readable().context("cannot read a frame")?;
            let (frame, trial) = (frame?, self.trial.as_mut());
            trial.map_or(Ok(true), |trial| trial.compare(&frame, &layout, &bytes))
        });
        match judged {
            None | Some(Ok(false)) => {}
            Some(Ok(true)) => {
                (self.copier, self.trial) = (None, None);
                self.policy.conclude(Ok(()));
            }
            Some(Err(_)) if self.loans.is_closed() => {}
            Some(Err(why)) => self.policy.conclude(Err(why)),
        }
        Ok(Memory::Host(copy, layout))
    }

    fn import(&self, surface: &gst::Buffer, shape: Layout) -> Result<Frame> {
        let gpu = self.gpu.as_ref().ok_or_else(|| Error::failure("the models run on the CPU"))?;
        egl::import(surface, shape, gpu, self.loans.lend()?)
    }
}

/// An appsink holds on to its last buffer, but a decoder changes size only when it has every surface
/// back. So the sink gets an empty buffer, and the surface goes round it.
fn intercept(entrance: &gst::Pad, arrived: Arc<Mutex<Option<gst::Buffer>>>, loans: SurfaceLoans) {
    let unclaimed = arrived.clone();
    on_buffer(entrance, move |pad, buffer| {
        if pad.current_caps().is_some_and(|caps| is_nvmm(&caps)) {
            let mut empty = gst::Buffer::new();
            let _ = buffer.copy_into(empty.make_mut(), gst::BufferCopyFlags::TIMESTAMPS, ..);
            *lock(&arrived) = Some(std::mem::replace(buffer, empty));
        }
    });
    // These two queries are how an element asks for its buffers back.
    entrance.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, move |_, info| {
        let query = info.query().map(|query| query.view());
        if matches!(query, Some(gst::QueryView::Allocation(_) | gst::QueryView::Drain(_))) {
            lock(&unclaimed).take();
            loans.wait();
        }
        gst::PadProbeReturn::Ok
    });
}
