//! FFI: random delays on the host and on the stream, which bring races out in the stamped-frame check.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Mutex;
use std::time::Duration;

use cudarc::driver::sys::cuLaunchHostFunc;

use super::after::{AfterInference, DeviceBatch};
use super::driver::check;
use crate::base::error::Result;
use crate::base::sync::lock;

/// Holds up about one batch in four on each side, for up to a millisecond.
pub struct Jitter(Mutex<fastrand::Rng>);

impl Default for Jitter {
    fn default() -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(7)))
    }
}

impl AfterInference for Jitter {
    fn enqueue(&self, batch: &DeviceBatch<'_>) -> Result<()> {
        extern "C" fn sleep(microseconds: *mut c_void) {
            std::thread::sleep(Duration::from_micros(microseconds.addr() as u64));
        }
        let [on_host, on_stream] = [(); 2].map(|()| {
            std::ptr::without_provenance_mut(lock(&self.0).usize(..4_000).saturating_sub(3_000))
        });
        sleep(on_host);
        // SAFETY: the stream is live, and the function treats its argument as a number.
        check("cuLaunchHostFunc", unsafe {
            cuLaunchHostFunc(batch.stream.cast(), Some(sleep), on_stream)
        })
    }
}
