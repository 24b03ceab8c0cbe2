//! FFI: decoders that outlive their streams, as making one takes longer than a short file does.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use super::decoder::{Decoder, Shape};
use crate::backend::cuda::driver::Gpu;
use crate::base::error::Result;
use crate::base::sync::{lock, spawn};

/// A decoder that nobody has asked for in this time is destroyed.
const KEPT_FOR: Duration = Duration::from_secs(3);
/// Files of ever new sizes would otherwise fill the GPU within that time.
const MOST_IDLE: usize = 32;

/// The idle decoders, oldest first, and whether a thread is there to destroy them.
static IDLE: Mutex<(Vec<(Instant, Decoder)>, bool)> = Mutex::new((Vec::new(), false));
/// Held while that thread destroys one, and for good once the process is ending.
static DESTROYING: Mutex<()> = Mutex::new(());

pub fn take(gpu: &Arc<Gpu>, shape: Shape) -> Result<Decoder> {
    /// The driver makes them in turn anyway, but would finish none until nearly all are done.
    static MAKING: Mutex<()> = Mutex::new(());
    let reuse = || {
        let (idle, _) = &mut *lock(&IDLE);
        let found =
            idle.iter().rposition(|(_, it)| it.gpu.device == gpu.device && it.serves(shape));
        found.map(|at| idle.remove(at).1)
    };
    reuse().map(Ok).unwrap_or_else(|| {
        let _making = lock(&MAKING);
        reuse().map_or_else(|| Decoder::new(gpu, shape), Ok)
    })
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
        let (idle, is_watched) = &mut *lock(&IDLE);
        idle.push((Instant::now(), decoder));
        *is_watched = *is_watched || spawn("nvdec-pool", destroy_unused).is_ok();
        (idle.len() > MOST_IDLE).then(|| idle.remove(0))
    };
}

fn destroy_unused() {
    loop {
        let mut pool = lock(&IDLE);
        let (idle, is_watched) = &mut *pool;
        let Some((since, _)) = idle.first() else { return *is_watched = false };
        let left = KEPT_FOR.saturating_sub(since.elapsed());
        let unused = left.is_zero().then(|| idle.remove(0));
        drop(pool);
        std::thread::sleep(left);
        let _destroying = lock(&DESTROYING);
        drop(unused);
    }
}
