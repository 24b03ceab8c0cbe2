//! FFI: device memory that is lent to other libraries, such as PyTorch.
#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use cudarc::driver::sys;

use super::driver::{Gpu, Scratch, apart_from_captures, check};
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::frame::Owner;

/// How many buffers must have come back to be worth one wait for the GPU.
const WORTH_A_WAIT: usize = 8;
/// How many buffers that have come back are kept. Freeing one stalls the whole GPU.
const KEPT: usize = 64;

/// A borrower may give memory back while its kernels, on streams that we do not know, have yet to
/// read it. So nothing is lent again before all work that was queued by then has finished.
#[derive(Default)]
pub struct Loans {
    returned: Arc<Mutex<Vec<Scratch>>>,
    idle: Mutex<Vec<Scratch>>,
}

struct Loan {
    memory: Scratch,
    home: Arc<Mutex<Vec<Scratch>>>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut home = lock(&self.home);
        if home.len() < KEPT {
            home.push(std::mem::take(&mut self.memory));
        }
    }
}

impl Loans {
    /// The address of `len` bytes that nothing else uses until their owner is dropped.
    pub fn take(&self, gpu: &Arc<Gpu>, len: usize) -> Result<(u64, Owner)> {
        let mut idle = lock(&self.idle);
        if idle.is_empty() && lock(&self.returned).len() >= WORTH_A_WAIT {
            let returned = std::mem::take(&mut *lock(&self.returned));
            let (_apart, _bound) = (apart_from_captures(), gpu.bind()?);
            // SAFETY: it only waits, for the context that was just bound.
            check("cuCtxSynchronize", unsafe { sys::cuCtxSynchronize() })?;
            *idle = returned;
        }
        let mut loan = Loan { memory: idle.pop().unwrap_or_default(), home: self.returned.clone() };
        Ok((loan.memory.reserve(gpu, len)?, Box::new(loan)))
    }
}
