//! Bounds the memory of the frames that are decoded and wait for their turn.
//!
//! A frame may wait only if all those before it would fit too. So the earliest runs get the memory,
//! and runs that are too long for it leave the later decoders idle, and no more.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::base::pool::{Buffers, heap};
use crate::base::sync::lock;
use crate::source::decode::nvmm::Memory;
use crate::source::decode::pixels::Decoded;

/// More frames than any line of runs holds at once.
const MOST_BUFFERS: usize = 4096;

pub struct Budget {
    /// Where frames wait in host memory. A decoder never frees a buffer of its own, so in those each
    /// would in turn come to keep the whole budget.
    pub buffers: Buffers,
    /// In bytes.
    on_host: usize,
    on_gpu: usize,
    state: Mutex<Spent>,
    freed: Condvar,
}

/// Where a frame is among all that the pool decodes, counted in runs and in packets.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub run: u64,
    pub frame: u64,
}

#[derive(Default)]
struct Spent {
    held: usize,
    most_held: usize,
    /// The frame whose turn it is.
    next: Position,
}

impl Budget {
    pub fn new(on_host: usize, on_gpu: usize) -> Self {
        let buffers = Buffers::new(MOST_BUFFERS, heap());
        Self { buffers, on_host, on_gpu, state: Mutex::default(), freed: Condvar::new() }
    }

    /// Waits until the frame `at` a position may be held, and returns the bytes that it takes. The
    /// one whose turn it is always may.
    pub fn take(&self, at: Position, frame: &Decoded) -> usize {
        let is_on_gpu = matches!(frame.memory, Some(Memory::Gpu(_)));
        let (bytes, most) = (frame.bytes(), if is_on_gpu { self.on_gpu } else { self.on_host });
        let must_wait = |Spent { held, next, .. }: &mut Spent| {
            let before = at.frame.saturating_sub(next.frame) as usize;
            let is_due = at.run == next.run && before == 0;
            !is_due && before.saturating_mul(bytes).max(*held).saturating_add(bytes) > most
        };
        let state = self.freed.wait_while(lock(&self.state), must_wait);
        let state = &mut *state.unwrap_or_else(PoisonError::into_inner);
        state.held += bytes;
        state.most_held = state.most_held.max(state.held);
        bytes
    }

    /// Takes `bytes` back. It is the turn of the frame at `next`.
    pub fn advance(&self, next: Position, bytes: usize) {
        let mut state = lock(&self.state);
        (state.held, state.next) = (state.held - bytes, next);
        drop(state);
        self.freed.notify_all();
    }

    pub fn most_held(&self) -> usize {
        lock(&self.state).most_held
    }
}
