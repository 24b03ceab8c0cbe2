//! A source's frame slots. Holding a [`Lease`] is the only way to name a slot's bytes, so a slot
//! that the GPU still reads cannot be written.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, select};

use crate::error::Result;
use crate::sync::Stop;

/// Host bytes: pinned for the GPU, or on the heap.
pub type HostBuffer = Box<dyn DerefMut<Target = [u8]> + Send>;

/// Makes buffers of the kind that a back end reads.
pub type Allocator = Arc<dyn Fn(usize) -> Result<HostBuffer> + Send + Sync>;

/// Allocates ordinary memory.
pub fn heap() -> Allocator {
    Arc::new(|len| Ok(Box::new(vec![0; len])))
}

/// A fixed number of slots, which bounds a source's frames in flight. Clones share the slots.
#[derive(Clone)]
pub struct Pool {
    free: Receiver<Option<HostBuffer>>,
    home: Sender<Option<HostBuffer>>,
    allocator: Allocator,
}

impl Pool {
    /// Slots get their memory when first filled.
    pub fn new(slots: usize, allocator: Allocator) -> Self {
        let (home, free) = crossbeam_channel::bounded(slots);
        for _ in 0..slots {
            let _ = home.send(None);
        }
        Self { free, home, allocator }
    }

    /// Waits for a free slot; `None` once `stop` is raised.
    pub fn take(&self, stop: &Stop) -> Option<Lease> {
        if stop.is_raised() {
            return None;
        }
        select! {
            recv(self.free) -> buffer => buffer.ok().map(|buffer| self.lease(buffer)),
            recv(stop.channel()) -> _ => None,
        }
    }

    /// A slot, if one is free now.
    pub fn try_take(&self) -> Option<Lease> {
        self.free.try_recv().ok().map(|buffer| self.lease(buffer))
    }

    /// Whether at most a quarter of the slots are free, so that the back end has enough to do.
    pub fn is_busy(&self) -> bool {
        self.free.len() * 4 <= self.free.capacity().unwrap_or(0)
    }

    /// What makes the slots' memory.
    pub fn allocator(&self) -> Allocator {
        self.allocator.clone()
    }

    fn lease(&self, buffer: Option<HostBuffer>) -> Lease {
        Lease {
            buffer,
            len: 0,
            lent: None,
            home: self.home.clone(),
            allocator: self.allocator.clone(),
        }
    }
}

/// One slot. It cannot be cloned, and goes back to its pool when dropped.
pub struct Lease {
    buffer: Option<HostBuffer>,
    len: usize,
    lent: Option<Box<dyn Deref<Target = [u8]> + Send>>,
    home: Sender<Option<HostBuffer>>,
    allocator: Allocator,
}

impl Lease {
    /// A slot that belongs to no pool, and is freed when dropped.
    pub fn alone(allocator: Allocator) -> Self {
        Self { buffer: None, len: 0, lent: None, home: crossbeam_channel::bounded(0).0, allocator }
    }

    /// Copies `bytes` into the slot, which grows if they do not fit.
    pub fn fill(&mut self, bytes: &[u8]) -> Result<()> {
        self.len = 0;
        let mut buffer = match self.buffer.take().filter(|buffer| buffer.len() >= bytes.len()) {
            Some(buffer) => buffer,
            None => (self.allocator)(bytes.len())?,
        };
        buffer[..bytes.len()].copy_from_slice(bytes);
        self.buffer = Some(buffer);
        self.len = bytes.len();
        Ok(())
    }

    /// Holds `bytes`, which the pool's allocator made, in place of a copy of them.
    pub fn lend(&mut self, bytes: impl Deref<Target = [u8]> + Send + 'static) {
        self.lent = Some(Box::new(bytes));
    }

    /// Delays the slot's return until the result is dropped.
    pub fn detain(&mut self) -> Detention {
        let (detour, returned) = crossbeam_channel::bounded(1);
        Detention { returned, home: std::mem::replace(&mut self.home, detour) }
    }

    /// What was lent, or else what `fill` wrote.
    pub fn bytes(&self) -> &[u8] {
        match (&self.lent, &self.buffer) {
            (Some(lent), _) => lent,
            (None, Some(buffer)) => &buffer[..self.len],
            (None, None) => &[],
        }
    }
}

/// Keeps a slot from its pool, even after its lease is dropped.
pub struct Detention {
    returned: Receiver<Option<HostBuffer>>,
    home: Sender<Option<HostBuffer>>,
}

impl Drop for Detention {
    fn drop(&mut self) {
        let _ = self.home.send(self.returned.try_recv().ok().flatten());
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.home.send(self.buffer.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_slot_is_never_handed_out_or_overwritten() {
        let (mut rng, pool) = (fastrand::Rng::with_seed(1), Pool::new(3, heap()));
        let mut held = Vec::new();
        for step in 0..2_000u32 {
            if rng.bool() && !held.is_empty() {
                held.swap_remove(rng.usize(..held.len()));
            } else if let Some(mut slot) = pool.try_take() {
                let bytes = step.to_ne_bytes().repeat(rng.usize(1..9));
                slot.fill(&bytes).unwrap();
                held.push((slot, bytes));
            } else {
                assert_eq!(held.len(), 3);
            }
            assert!(held.len() <= 3 && held.iter().all(|(slot, bytes)| slot.bytes() == bytes));
        }
    }
}
