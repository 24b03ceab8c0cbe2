//! A source's slots, and the pinned buffers that its frames are decoded into.
//!
//! A [`Lease`] is the only way to write a buffer, and sharing the buffer consumes it, so a buffer
//! that the GPU may be reading cannot be written. The slot and the buffer go home apart: the slot
//! when the frame's result is made, the buffer when nobody holds the frame. Whoever keeps a frame
//! for longer costs the pool a new buffer, and never stalls the source.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select};

use super::error::Result;
use super::sync::{Stop, lock};

/// How many more buffers than slots are kept for reuse: enough for the frames in the outputs' queues.
const SPARE_BUFFERS: usize = 64;

/// What a recording's frames in flight may take. With ordinary video of 1080p, all of its slots fit.
const SLOT_BYTES: usize = 512 << 20;

/// A source counts as overloaded for this many turnarounds after it last found no slot.
const OVERLOAD_TURNAROUNDS: u32 = 2;

/// Host memory: pinned for the GPU, or on the heap.
pub type HostBuffer = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

/// Makes buffers of the kind that a back end reads.
pub type Allocator = Arc<dyn Fn(usize) -> Result<HostBuffer> + Send + Sync>;

/// Allocates ordinary memory.
pub fn heap() -> Allocator {
    Arc::new(|len| Ok(Box::new(vec![0; len])))
}

/// Buffers that come back for reuse when dropped. Clones share them.
#[derive(Clone)]
pub struct Buffers {
    free: Receiver<HostBuffer>,
    home: Sender<HostBuffer>,
    allocator: Allocator,
}

impl Buffers {
    /// Keeps up to `most` unused ones.
    pub fn new(most: usize, allocator: Allocator) -> Self {
        let (home, free) = crossbeam_channel::bounded(most);
        Self { free, home, allocator }
    }

    /// A buffer of `len` bytes, which hold whatever they last did.
    pub fn take(&self, len: usize) -> Result<Buffer> {
        let reused = self.free.try_recv().ok().filter(|memory| memory.len() >= len);
        let memory = reused.map_or_else(|| (self.allocator)(len), Ok)?;
        Ok(Buffer { memory: Some(memory), len, home: self.home.clone() })
    }
}

/// One of [`Buffers`].
pub struct Buffer {
    memory: Option<HostBuffer>,
    len: usize,
    home: Sender<HostBuffer>,
}

impl Buffer {
    /// Only its first `len` bytes.
    pub fn truncated(mut self, len: usize) -> Self {
        self.len = self.len.min(len);
        self
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], |memory| &memory[..self.len])
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.memory.as_mut().map_or(&mut [], |memory| &mut memory[..self.len])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let _ = self.memory.take().map(|memory| self.home.try_send(memory));
    }
}

/// A fixed number of slots, which bounds a source's frames in flight. Clones share the slots.
#[derive(Clone)]
pub struct Pool {
    free: Receiver<()>,
    home: Arc<Home>,
    buffers: Buffers,
}

struct Home {
    slots: Sender<()>,
    times: Mutex<SlotTimes>,
    /// How many are kept out of use.
    withheld: Mutex<usize>,
}

/// How a pool's slots come and go.
#[derive(Default)]
struct SlotTimes {
    /// How long the last two frames had their slots.
    turnarounds: [Duration; 2],
    last_sent: Option<Instant>,
    last_refused: Option<Instant>,
}

impl Pool {
    /// Buffers are allocated as they are first needed.
    pub fn new(slots: usize, allocator: Allocator) -> Self {
        let (home, free) = crossbeam_channel::bounded(slots);
        for _ in 0..slots {
            let _ = home.send(());
        }
        let home = Arc::new(Home { slots: home, times: Mutex::default(), withheld: 0.into() });
        Self { free, home, buffers: Buffers::new(slots + SPARE_BUFFERS, allocator) }
    }

    /// Waits for a free slot; `None` once `stop` is raised.
    pub fn take(&self, stop: &Stop) -> Option<Lease> {
        self.wait(stop).map(|()| self.lease())
    }

    /// [`Self::take`] for a recording's frame of `bytes`. The larger that is, the fewer slots are in use.
    pub fn take_for(&self, bytes: usize, stop: &Stop) -> Option<Lease> {
        let excess = self.slots().saturating_sub((SLOT_BYTES / bytes.max(1)).max(2));
        let mut withheld = lock(&self.home.withheld);
        while *withheld > excess {
            let _ = self.home.slots.send(());
            *withheld -= 1;
        }
        while *withheld < excess {
            self.wait(stop)?;
            *withheld += 1;
        }
        drop(withheld);
        self.take(stop)
    }

    fn wait(&self, stop: &Stop) -> Option<()> {
        if stop.is_raised() {
            return None;
        }
        select! {
            recv(self.free) -> slot => slot.ok(),
            recv(stop.channel()) -> _ => None,
        }
    }

    /// A slot, if one is free now.
    pub fn try_take(&self) -> Option<Lease> {
        self.free.try_recv().ok().map(|()| self.lease())
    }

    /// [`Self::try_take`] for a camera. Slots come back in clusters, so an overloaded camera that took
    /// each at once would be seen in bursts and gaps. It gets them at even steps instead.
    pub fn try_take_evenly(&self) -> Option<Lease> {
        let lease = self.pause().is_zero().then(|| self.try_take()).flatten();
        if lease.is_none() {
            lock(&self.home.times).last_refused = Some(Instant::now());
        }
        lease
    }

    /// [`Self::take`] for a camera; see [`Self::try_take_evenly`].
    pub fn take_evenly(&self, stop: &Stop) -> Option<Lease> {
        loop {
            let lease = self.take(stop)?;
            let pause = self.pause();
            if pause.is_zero() {
                return Some(lease);
            }
            drop(lease);
            stop.wait(pause);
        }
    }

    /// How long it is until the next frame's turn.
    fn pause(&self) -> Duration {
        let SlotTimes { turnarounds: [a, b], last_sent, last_refused } = *lock(&self.home.times);
        // One long turnaround may be a hiccup.
        let turnaround = ((a + b) / 2).min(a.min(b) * 2);
        let slots = self.slots() as u32;
        let is_overloaded =
            last_refused.is_some_and(|at| at.elapsed() < turnaround * OVERLOAD_TURNAROUNDS);
        let last_sent = last_sent.filter(|_| is_overloaded && slots > 1);
        last_sent.map_or(Duration::ZERO, |at| (turnaround / slots).saturating_sub(at.elapsed()))
    }

    #[cfg(test)]
    pub fn has_every_slot(&self) -> bool {
        self.free.is_full()
    }

    /// How many there are, free or not.
    pub fn slots(&self) -> usize {
        self.free.capacity().unwrap_or(0)
    }

    /// What makes the buffers.
    pub fn allocator(&self) -> Allocator {
        self.buffers.allocator.clone()
    }

    fn lease(&self) -> Lease {
        Lease { slot: Slot { home: self.home.clone(), since: None }, buffers: self.buffers.clone() }
    }
}

/// A place for one frame in flight. It goes back to its pool when dropped.
pub struct Slot {
    home: Arc<Home>,
    /// When a frame took it.
    since: Option<Instant>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(since) = self.since {
            let turnarounds = &mut lock(&self.home.times).turnarounds;
            *turnarounds = [turnarounds[1], since.elapsed()];
        }
        let _ = self.home.slots.send(());
    }
}

/// A slot, with the right to write one buffer.
pub struct Lease {
    slot: Slot,
    buffers: Buffers,
}

impl Lease {
    /// Copies `bytes` into a buffer, which can only be read from then on.
    pub fn fill(self, bytes: &[u8]) -> Result<(impl Deref<Target = [u8]> + use<>, Slot)> {
        let mut buffer = self.buffers.take(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok((buffer, self.into_slot()))
    }

    /// For a frame whose decoder left it where the back end can read it.
    pub fn into_slot(mut self) -> Slot {
        self.slot.since = Some(Instant::now());
        lock(&self.slot.home.times).last_sent = self.slot.since;
        self.slot
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn a_held_slot_is_never_handed_out_or_overwritten() {
        let (mut rng, pool) = (fastrand::Rng::with_seed(1), Pool::new(3, heap()));
        let (mut held, mut kept) = (Vec::new(), Vec::new());
        for step in 0..2_000u32 {
            if rng.bool() && !held.is_empty() {
                let (filled, _slot) = held.swap_remove(rng.usize(..held.len()));
                kept.extend((rng.u8(..8) == 0).then_some(filled));
            } else if let Some(lease) = pool.try_take() {
                let bytes = step.to_ne_bytes().repeat(rng.usize(1..9));
                let (buffer, slot) = lease.fill(&bytes).unwrap();
                held.push(((buffer, bytes), slot));
            } else {
                assert_eq!(held.len(), 3);
            }
            let mut all = held.iter().map(|(filled, _)| filled).chain(&kept);
            assert!(held.len() <= 3 && all.all(|(buffer, bytes)| **buffer == **bytes));
        }
    }

    #[test]
    fn an_overloaded_camera_waits_its_turn_even_for_a_free_slot() {
        let (pool, hour) = (Pool::new(2, heap()), Duration::from_secs(3600));
        let take = || pool.try_take_evenly().map(Lease::into_slot);
        let mut slots = vec![take().unwrap(), take().unwrap()];
        assert!(take().is_none());
        slots.pop();
        lock(&pool.home.times).turnarounds = [hour; 2];
        assert!(take().is_none() && pool.pause() > hour / 3 && pool.pause() < hour / 2);
        // One slow frame is no overload.
        lock(&pool.home.times).turnarounds = [Duration::ZERO, hour];
        assert!(take().is_some());
    }

    #[test]
    fn large_frames_get_fewer_slots_and_small_ones_all_again() {
        let pool = Pool::new(144, heap());
        let usable = [6, 150, 600, 3].map(|mebibytes| {
            let first = pool.take_for(mebibytes << 20, &Stop::default());
            Vec::from_iter(std::iter::successors(first, |_| pool.try_take())).len()
        });
        assert_eq!(usable, [85, 3, 2, 144]);
    }

    #[test]
    fn two_slots_need_two_buffers() {
        let made = Arc::new(AtomicUsize::new(0));
        let count = made.clone();
        let allocator: Allocator = Arc::new(move |len| {
            count.fetch_add(1, Relaxed);
            heap()(len)
        });
        let pool = Pool::new(2, allocator);
        for _ in 0..50 {
            drop([(); 2].map(|()| pool.try_take().unwrap().fill(&[1, 2]).unwrap()));
        }
        assert_eq!(made.load(Relaxed), 2);
    }
}
