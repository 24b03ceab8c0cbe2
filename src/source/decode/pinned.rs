//! Lets a Jetson's converter write its frames straight into the back end's pinned memory, so that
//! its copy out of NVMM is the only one.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

use crate::base::pool::{Allocator, HostBuffer};
use crate::base::sync::lock;

/// Where each live block starts.
static BLOCKS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// Offers the converter's `output` a pool of `allocator`'s memory. It is free to decline.
pub fn offer(output: &gst::Pad, allocator: Allocator) {
    output.add_probe(gst::PadProbeType::QUERY_DOWNSTREAM, move |_, info| {
        let Some(gst::QueryViewMut::Allocation(query)) = info.query_mut().map(|q| q.view_mut())
        else {
            return gst::PadProbeReturn::Ok;
        };
        let frame = query.get().0.and_then(|caps| gst_video::VideoInfo::from_caps(caps).ok());
        let Some(frame) = frame else { return gst::PadProbeReturn::Ok };
        let pool: PinnedPool = glib::Object::new();
        pool.imp().0.get_or_init(|| allocator.clone());
        query.add_allocation_pool(Some(&pool), frame.size() as u32, 0, 0);
        gst::PadProbeReturn::Handled
    });
}

/// Whether `bytes` came from such a pool.
pub fn holds(bytes: &[u8]) -> bool {
    lock(&BLOCKS).contains(&bytes.as_ptr().addr())
}

struct Block(HostBuffer);

impl Block {
    fn new(bytes: HostBuffer) -> Self {
        lock(&BLOCKS).insert(bytes.as_ptr().addr());
        Self(bytes)
    }
}

impl AsMut<[u8]> for Block {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&BLOCKS).remove(&self.0.as_ptr().addr());
    }
}

glib::wrapper! {
    struct PinnedPool(ObjectSubclass<Imp>) @extends gst::BufferPool, gst::Object;
}

#[derive(Default)]
struct Imp(OnceLock<Allocator>);

#[glib::object_subclass]
impl ObjectSubclass for Imp {
    const NAME: &str = "FramepipePinnedPool";
    type Type = PinnedPool;
    type ParentType = gst::BufferPool;
}

impl ObjectImpl for Imp {}

impl GstObjectImpl for Imp {}

impl BufferPoolImpl for Imp {
    fn alloc_buffer(
        &self,
        _: Option<&gst::BufferPoolAcquireParams>,
    ) -> Result<gst::Buffer, gst::FlowError> {
        let ((_, size, ..), allocator) =
            self.obj().config().params().zip(self.0.get()).ok_or(gst::FlowError::NotNegotiated)?;
        let bytes = allocator(size as usize).map_err(|error| {
            log::error!("{error}");
            gst::FlowError::Error
        })?;
        Ok(gst::Buffer::from_mut_slice(Block::new(bytes)))
    }
}
