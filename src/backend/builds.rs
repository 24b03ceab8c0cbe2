//! The engines that are being built while a run goes on.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Once};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::sync::{Stop, lock, spawn};

const TICK: Duration = Duration::from_millis(20);

/// Those of every run.
static IN_PROCESS: AtomicUsize = AtomicUsize::new(0);

/// One run's. Clones share them.
#[derive(Clone, Default)]
pub struct Builds {
    under_way: Arc<AtomicUsize>,
    /// Builds that share a GPU slow each other, and spoil each other's timings.
    turn: Arc<Mutex<()>>,
}

impl Builds {
    /// Runs `work` on a thread of its own, after the builds before it.
    pub fn start(&self, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
        let counted = Counted::new(self.clone());
        spawn("engine", move || {
            let Counted(builds) = &counted;
            let _turn = lock(&builds.turn);
            work();
        })
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.load(SeqCst) > 0
    }

    /// Waits until none is under way, or `stop` is raised.
    pub fn wait(&self, stop: &Stop) {
        while self.is_under_way() && !stop.wait(TICK) {}
    }
}

struct Counted(Builds);

impl Counted {
    fn new(builds: Builds) -> Self {
        builds.under_way.fetch_add(1, SeqCst);
        IN_PROCESS.fetch_add(1, SeqCst);
        Self(builds)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        IN_PROCESS.fetch_sub(1, SeqCst);
        self.0.under_way.fetch_sub(1, SeqCst);
    }
}

/// A build cannot be cancelled, and would crash once the process's exit has torn CUDA down under it.
/// So an exit during one goes no further than this. The last handler to be registered runs first.
pub fn leave_behind() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn cut_short(status: c_int, _: *mut c_void) {
        if IN_PROCESS.load(SeqCst) > 0 {
            // SAFETY: null stands for every stream, and the process is ending anyway.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status);
            }
        }
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: it is declared as in glibc's stdlib.h, and the handler ignores its argument.
    REGISTERED.call_once(|| _ = unsafe { on_exit(cut_short, std::ptr::null_mut()) });
}
