//! FFI: decoders that outlive their streams, as making one takes longer than a short file does.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use super::decoder::{Decoder, Shape};
use crate::backend::cuda::driver::Gpu;
use crate::base::error::Result;
use crate::base::sync::{lock, spawn};

/// A decoder that nobody has asked for in this time is destroyed.
const KEPT_FOR: Duration = Duration::from_secs(3);
/// Files of ever new sizes would otherwise fill the GPU within that time.
const MOST_IDLE: usize = 32;
/// The driver makes decoders in turn, but finishes none until nearly all that it was asked for are
/// done. So for recordings, which soon pass theirs on, it is asked for one at a time while no more
/// than these wait. Cameras keep theirs, and their working decoders would starve a single maker.
const SHORT_QUEUE: usize = 8;

struct Pool {
    /// Oldest first.
    idle: Vec<(Instant, Decoder)>,
    /// Who waits for a decoder, in order, and on which device of what shape.
    waiting: VecDeque<(ThreadId, (i32, Shape))>,
    /// How many are being made.
    making: usize,
    /// A thread is there to destroy the unused ones.
    is_watched: bool,
}

static POOL: Mutex<Pool> =
    Mutex::new(Pool { idle: Vec::new(), waiting: VecDeque::new(), making: 0, is_watched: false });
static CHANGED: Condvar = Condvar::new();
/// Held while that thread destroys one, and for good once the process is ending.
static DESTROYING: Mutex<()> = Mutex::new(());

/// Gives the first decoder that comes back or is made, to callers in their order. So a short
/// recording does not wait for more decoders than it can keep busy.
pub fn take(gpu: &Arc<Gpu>, shape: Shape, is_recording: bool) -> Result<Decoder> {
    let short_queue = if is_recording { SHORT_QUEUE } else { 0 };
    let me = (std::thread::current().id(), (gpu.device, shape));
    let mut pool = lock(&POOL);
    pool.waiting.push_back(me);
    let reused = loop {
        let is_next = pool.waiting.iter().find(|it| it.1 == me.1) == Some(&me);
        let serves = |(_, it): &(_, Decoder)| it.gpu.device == gpu.device && it.serves(shape);
        let may_make = pool.making <= pool.waiting.len().saturating_sub(short_queue);
        match pool.idle.iter().rposition(serves) {
            Some(at) if is_next => break Some(pool.idle.remove(at).1),
            None if pool.waiting[0] == me && may_make => break None,
            _ => pool = CHANGED.wait(pool).unwrap_or_else(PoisonError::into_inner),
        }
    };
    pool.waiting.retain(|it| *it != me);
    pool.making += usize::from(reused.is_none());
    drop(pool);
    CHANGED.notify_all();
    reused.map(Ok).unwrap_or_else(|| {
        let made = Decoder::new(gpu, shape);
        lock(&POOL).making -= 1;
        CHANGED.notify_all();
        made
    })
}

/// Makes one more decoder like the last that came back, if one did.
pub fn add_spare() -> Result<()> {
    let last = lock(&POOL).idle.last().map(|(_, it)| (it.gpu.clone(), it.shape));
    last.map_or(Ok(()), |(gpu, shape)| Decoder::new(&gpu, shape).map(give_back))
}

pub fn give_back(decoder: Decoder) {
    static HOOKED: Once = Once::new();
    /// The driver's own handler runs after this one, and must not meet a call in another thread.
    extern "C" fn stop_destroying() {
        std::mem::forget(lock(&DESTROYING));
    }
    // SAFETY: the handler only takes a lock, which is never held for long.
    HOOKED.call_once(|| _ = unsafe { libc::atexit(stop_destroying) });
    let _evicted = {
        let Pool { idle, is_watched, .. } = &mut *lock(&POOL);
        idle.push((Instant::now(), decoder));
        *is_watched = *is_watched || spawn("nvdec-pool", destroy_unused).is_ok();
        (idle.len() > MOST_IDLE).then(|| idle.remove(0))
    };
    CHANGED.notify_all();
}

fn destroy_unused() {
    loop {
        let mut pool = lock(&POOL);
        let Pool { idle, is_watched, .. } = &mut *pool;
        let Some((since, _)) = idle.first() else { return *is_watched = false };
        let left = KEPT_FOR.saturating_sub(since.elapsed());
        let unused = left.is_zero().then(|| idle.remove(0));
        drop(pool);
        CHANGED.notify_all();
        std::thread::sleep(left);
        let _destroying = lock(&DESTROYING);
        drop(unused);
    }
}
