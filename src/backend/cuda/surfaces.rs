//! Device memory for decoded frames, shared by all decoders of one size.

use std::sync::{Arc, Mutex, Weak};

use crossbeam_channel::{Receiver, Sender};

use super::driver::{DeviceBuffer, Gpu};
use crate::base::error::{Context, Result};
use crate::base::sync::lock;

/// Each allocation holds up every thread's calls to the driver, so one serves several frames.
const BLOCK_BYTES: usize = 32 << 20;
const MOST_IN_A_BLOCK: usize = 32;
/// How many unused surfaces of one size are kept. Freeing a block stalls the whole GPU.
const KEPT: usize = 1024;

/// Surfaces of one length. The unused ones are freed when nobody holds this.
pub struct Surfaces {
    gpu: Arc<Gpu>,
    len: usize,
    home: Sender<Piece>,
    /// Locked while a block is allocated, so that threads which find none do not all make one.
    free: Mutex<Receiver<Piece>>,
}

/// An address, and the block that it lies in.
type Piece = (u64, Arc<DeviceBuffer>);

/// Memory for one frame. It is used again once dropped, so the GPU must have finished with it.
pub struct Surface {
    piece: Piece,
    home: Sender<Piece>,
}

impl Surfaces {
    pub fn of(gpu: &Arc<Gpu>, len: usize) -> Arc<Self> {
        static IN_USE: Mutex<Vec<Weak<Surfaces>>> = Mutex::new(Vec::new());
        let (mut in_use, len) = (lock(&IN_USE), len.max(1).next_multiple_of(512));
        in_use.retain(|it| it.strong_count() > 0);
        let suits = |it: &Arc<Self>| it.gpu.device == gpu.device && it.len == len;
        in_use.iter().filter_map(Weak::upgrade).find(suits).unwrap_or_else(|| {
            let (home, free) = crossbeam_channel::bounded(KEPT);
            let new = Arc::new(Self { gpu: gpu.clone(), len, home, free: free.into() });
            in_use.push(Arc::downgrade(&new));
            new
        })
    }

    pub fn take(&self) -> Result<Surface> {
        let free = lock(&self.free);
        let piece = free.try_recv().or_else(|_| self.allocate())?;
        Ok(Surface { piece, home: self.home.clone() })
    }

    /// The first piece of a new block. The others become free.
    fn allocate(&self) -> Result<Piece> {
        let count = (BLOCK_BYTES / self.len).clamp(1, MOST_IN_A_BLOCK);
        let block = DeviceBuffer::new(&self.gpu, count * self.len).context("memory for frames")?;
        let block = Arc::new(block);
        let piece = |index| (block.address() + (index * self.len) as u64, block.clone());
        (1..count).for_each(|index| drop(self.home.try_send(piece(index))));
        Ok(piece(0))
    }
}

impl Surface {
    pub fn address(&self) -> u64 {
        self.piece.0
    }
}

impl Drop for Surface {
    fn drop(&mut self) {
        let _ = self.home.try_send(self.piece.clone());
    }
}
