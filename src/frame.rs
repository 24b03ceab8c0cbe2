//! A decoded frame on its way from a source to the back end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use crate::error::Result;
use crate::layout::Layout;
use crate::pool::{Allocator, Lease};

/// What is known of a frame apart from its pixels. It travels on to the results.
#[derive(Clone)]
pub struct FrameMeta {
    /// The source's position in the config.
    pub source: usize,
    /// Counts the source's decoded frames from 0, dropped ones too.
    pub frame: u64,
    /// How often the source has reconnected.
    pub epoch: u32,
    /// The frame's own time. It never steps back within a source.
    pub pts_ms: f64,
    /// The wall clock, for live sources.
    pub time: Option<SystemTime>,
    /// The path, for images.
    pub file: Option<String>,
    /// Has passed [`Layout::check`] for this frame's pixels.
    pub layout: Layout,
    /// When the decoder handed the frame over; latency counts from here.
    pub decoded: Instant,
    /// When its slot was filled.
    pub staged: Instant,
    /// Attached only when a sink wants to draw this frame.
    pub picture: Option<Picture>,
    /// Set when several decoders share the file; `frame` is then filled in after inference.
    pub part: Option<Part>,
}

/// One of the pieces that a split file is decoded in. A part's own frames arrive in order.
#[derive(Clone)]
pub struct Part {
    /// Counts from 0 in the file's order.
    pub index: u64,
    /// How many frames each wholly decoded part gave, by index.
    pub lengths: Arc<Mutex<HashMap<u64, u64>>>,
}

impl FrameMeta {
    /// For a frame that has just arrived from outside any source.
    pub fn loose(frame: u64, layout: Layout) -> Self {
        let now = Instant::now();
        Self {
            source: 0,
            frame,
            epoch: 0,
            pts_ms: 0.0,
            time: None,
            file: None,
            layout,
            decoded: now,
            staged: now,
            picture: None,
            part: None,
        }
    }
}

/// A handle on the decoder's own copy of a frame, which outlives the frame's slot.
pub type Picture = Arc<dyn ReadPixels>;

/// Pixels that can be brought to the CPU.
pub trait ReadPixels: Send + Sync {
    /// Calls `reader` once with checked pixels, downloading them first if they are on the GPU.
    fn read(&self, reader: &mut dyn FnMut(&Layout, &[u8])) -> Result<()>;
}

/// A hardware decoder's finished frame in the back end's CUDA context.
pub struct DevicePixels {
    pub address: u64,
    /// Keeps the decoder from reusing the memory.
    pub _owner: Box<dyn Send>,
}

/// A frame ready for the back end.
pub struct Staged {
    pub meta: FrameMeta,
    /// The pixels, if they are on the GPU already.
    pub device: Option<DevicePixels>,
    /// The source's slot. It holds the pixels unless `device` does.
    pub slot: Lease,
}

impl Staged {
    /// A frame in a slot of its own. `layout` must have been checked against `pixels`.
    pub fn copy_of(layout: Layout, pixels: &[u8], allocator: Allocator) -> Result<Self> {
        let mut slot = Lease::alone(allocator);
        slot.fill(pixels)?;
        Ok(Self { meta: FrameMeta::loose(0, layout), device: None, slot })
    }
}

/// The CUDA context in which hardware decoders must deliver their frames.
#[derive(Clone)]
pub struct SharedContext {
    /// A `CUcontext`.
    pub handle: usize,
    /// The device's number, which is also its `CUdevice`.
    pub device: i32,
    /// The GPU shares its memory with the CPU, as on a Jetson.
    pub integrated: bool,
    /// Keeps `handle` valid.
    pub _owner: Arc<dyn Send + Sync>,
}
