//! A service's thread, with a runtime for its sockets.

use std::thread::JoinHandle;

use tokio::sync::watch;

use crate::base::error::{Context, Error, Result};
use crate::base::sync::spawn;

/// Tells a service that the run is over.
#[derive(Clone)]
pub struct Shutdown(watch::Receiver<()>);

impl Shutdown {
    pub fn has_begun(&self) -> bool {
        self.0.has_changed().is_err()
    }

    pub async fn wait(&self) {
        let _ = self.0.clone().changed().await;
    }
}

/// A running service. Dropping this closes it without waiting.
pub struct ServiceThread {
    open: watch::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl ServiceThread {
    pub fn spawn<F: Future<Output = Result<()>>>(
        name: &str,
        serve: impl FnOnce(Shutdown) -> F + Send + 'static,
    ) -> Result<Self> {
        let (open, shutdown) = watch::channel(());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name(name)
            .max_blocking_threads(6)
            .build()
            .context(name)?;
        let thread = spawn(name, move || {
            let outcome = runtime.block_on(serve(Shutdown(shutdown)));
            // A name lookup cannot be interrupted, and must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
        Ok(Self { open, thread: thread? })
    }

    /// Closes the service and waits for it.
    pub fn finish(self) -> Result<()> {
        drop(self.open);
        let name = self.thread.thread().name().unwrap_or_default().to_owned();
        self.thread.join().unwrap_or(Err(Error::failure("it panicked"))).context(name)
    }
}
