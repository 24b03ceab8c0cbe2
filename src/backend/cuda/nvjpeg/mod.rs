//! JPEG pictures decoded by a server GPU's JPEG engines. Those that wait at one time, from any
//! threads, go in one batch: only large batches from one thread keep all the engines busy. Without
//! engines, nvJPEG is slower than the CPU's cores.

mod library;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::machine::open_gpu;
use super::surfaces::{Surface, Surfaces};
use crate::base::error::{Error, Result};
use crate::base::sync::{lock, spawn};
use crate::frame::layout::Layout;
use library::{Job, Nvjpeg, Worker};

/// Ten for each of an H100's engines.
const LARGEST_BATCH: usize = 70;
/// The first batch waits for more pictures, as nvJPEG allocates anew for each larger one.
const GATHERING: Duration = Duration::from_millis(20);

/// A job, and where it goes once decoded. That closes if it cannot be.
type Order = (Job, Sender<Job>);
type Service = (Arc<Nvjpeg>, Sender<Order>);

/// One user's way to the GPU's JPEG decoding, which serves any number of threads.
pub struct JpegDecoder {
    service: Service,
    /// By length. They are freed with the last user.
    surfaces: Mutex<HashMap<usize, Arc<Surfaces>>>,
}

/// A picture on its way through the GPU.
pub struct PendingJpeg {
    pub layout: Layout,
    decoded: Receiver<Job>,
}

impl PendingJpeg {
    /// The finished picture, in a surface that holds the layout's span; `None` if nvJPEG failed.
    pub fn wait(self) -> Option<(Layout, Surface)> {
        Some((self.layout, self.decoded.recv().ok()?.into_surface()))
    }
}

impl JpegDecoder {
    /// How many pictures keep the GPU busy: a batch that waits, one that is decoded, and one that is
    /// being taken.
    pub const APPETITE: usize = 3 * LARGEST_BATCH;

    /// The first call for a GPU loads the library.
    pub fn open(device: i32) -> Result<Self> {
        static SERVICES: Mutex<BTreeMap<i32, Result<Service>>> = Mutex::new(BTreeMap::new());
        let service = lock(&SERVICES).entry(device).or_insert_with(|| start(device)).clone()?;
        Ok(Self { service, surfaces: Mutex::default() })
    }

    /// Starts on `file`, which must be grey or YCbCr.
    pub fn submit(&self, file: Vec<u8>) -> Result<PendingJpeg> {
        let (library, orders) = &self.service;
        let job = library.prepare(file, |len| {
            // Photos come in any size, and share the surfaces of a few.
            let len = len.next_multiple_of(len.next_power_of_two().div_ceil(8));
            let new = || Surfaces::of(&library.gpu, len);
            let surfaces = lock(&self.surfaces).entry(len).or_insert_with(new).clone();
            surfaces.take()
        })?;
        let ((done, decoded), layout) = (bounded(1), job.layout());
        drop(orders.send((job, done)));
        Ok(PendingJpeg { layout, decoded })
    }
}

fn start(device: i32) -> Result<Service> {
    let gpu = open_gpu(device.unsigned_abs())?;
    if gpu.integrated {
        return Err(Error::failure("nvJPEG is not used on a Jetson"));
    }
    let library = Arc::new(Nvjpeg::open(&gpu)?);
    let ((orders, waiting), shared) = (unbounded(), library.clone());
    spawn("nvjpeg", move || {
        if let Err(error) = serve(shared, &waiting) {
            log::warn!("JPEG pictures are decoded in software: {error}");
            waiting.iter().for_each(drop);
        }
    })?;
    Ok((library, orders))
}

fn serve(library: Arc<Nvjpeg>, waiting: &Receiver<Order>) -> Result<()> {
    let _bound = library.gpu.bind()?;
    let mut worker = Worker::new(library)?;
    let Ok(first) = waiting.recv() else { return Ok(()) };
    std::thread::sleep(GATHERING);
    for first in std::iter::once(first).chain(waiting) {
        let orders = std::iter::once(first).chain(waiting.try_iter()).take(LARGEST_BATCH);
        decode_all(&mut worker, orders.collect())?;
    }
    Ok(())
}

fn decode_all(worker: &mut Worker, orders: Vec<Order>) -> Result<()> {
    let (jobs, senders): (Vec<_>, Vec<_>) = orders.into_iter().unzip();
    let (jobs, is_decoded) = worker.decode(jobs)?;
    let mut orders = jobs.into_iter().zip(senders);
    if is_decoded {
        orders.for_each(|(job, done)| drop(done.send(job)));
    } else if orders.len() > 1 {
        // One bad picture fails its whole batch.
        orders.try_for_each(|order| decode_all(worker, vec![order]))?;
    }
    Ok(())
}
