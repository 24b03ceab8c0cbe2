//! The live page, `/metrics` and `/healthz`.

mod access;
mod connections;
mod dashboard;
mod metrics;
mod preview;
mod routes;

use std::sync::Arc;

pub use access::HttpListener;
use dashboard::Dashboard;

use super::mqtt::Outbox;
use super::thread::ServiceThread;
use crate::config::Config;
use crate::error::{Context, Result};
use crate::sink::{Audience, Delivery, Sink, SourceInfo};

/// Keeps the dashboard up to date for the server's thread.
pub struct WebSink {
    dashboard: Arc<Dashboard>,
    thread: ServiceThread,
}

impl WebSink {
    pub fn open(
        listener: HttpListener,
        config: &Config,
        audience: &Audience,
        outbox: Option<Arc<Outbox>>,
    ) -> Result<Self> {
        let dashboard = Arc::new(Dashboard::new(config, audience.outputs.clone(), outbox));
        // Before the first request, as a run without sources would pass for healthy.
        for (number, source) in audience.sources.iter().enumerate() {
            dashboard.add_source(number, source)?;
        }
        let HttpListener { socket, auth } = listener;
        log::info!("live page: http://{}/", socket.local_addr().context("serve")?);
        let router = routes::router(dashboard.clone(), auth);
        let thread = ServiceThread::spawn("serve", |shutdown| async move {
            let socket = tokio::net::TcpListener::from_std(socket).context("listening")?;
            // Open connections are cut, so that no viewer can hold up the exit.
            tokio::select! {
                () = connections::serve(socket, router) => {}
                () = shutdown.wait() => {}
            }
            Ok(())
        })?;
        Ok(Self { dashboard, thread })
    }

    /// `number` is the source's in [`Delivery::source`].
    #[allow(dead_code, reason = "a run's sources do not change yet")]
    pub fn add_source(&mut self, number: usize, source: &SourceInfo) -> Result<()> {
        self.dashboard.add_source(number, source)
    }

    #[allow(dead_code, reason = "a run's sources do not change yet")]
    pub fn remove_source(&mut self, number: usize) {
        self.dashboard.remove_source(number);
    }
}

impl Sink for WebSink {
    fn name(&self) -> &'static str {
        "the live page"
    }

    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        self.dashboard.record(delivery);
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.dashboard.sample_rates();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.thread.finish()
    }
}
