//! The page, `/metrics`, `/healthz` and control over HTTP.

mod access;
mod assets;
mod cameras;
mod clips;
mod connections;
mod control;
mod dashboard;
mod media;
mod metrics;
mod preview;
mod recent;
mod reply;
mod report;
mod review;
mod routes;
mod rules;

use std::sync::Arc;

pub use access::HttpListener;
pub use control::{Controller, Saved};
use dashboard::Dashboard;
pub use dashboard::PagePlan;

use super::thread::ServiceThread;
use crate::analytics::Rules;
use crate::base::error::{Context, Result};
use crate::sink::{Message, OutputRules, Sink, SourceInfo};

/// Keeps the dashboard up to date for the server's thread.
pub struct WebSink {
    dashboard: Arc<Dashboard>,
    thread: ServiceThread,
}

impl WebSink {
    pub fn open(
        listener: HttpListener,
        plan: PagePlan,
        (rules, for_paths): (OutputRules, Rules),
        sources: &[Arc<SourceInfo>],
        controller: Option<Arc<dyn Controller>>,
    ) -> Result<Self> {
        let dashboard = Arc::new(Dashboard::new(plan, rules, for_paths));
        sources.iter().try_for_each(|source| dashboard.add_source(source))?;
        let HttpListener { socket, auth } = listener;
        log::info!("live page: http://{}/", socket.local_addr().context("serve")?);
        let router = routes::router(dashboard.clone(), auth, controller);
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
}

impl Sink for WebSink {
    fn name(&self) -> &'static str {
        "the live page"
    }

    fn shows_skipped_frames(&self) -> bool {
        true
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Opened(source) => self.dashboard.add_source(source)?,
            Message::Result(delivery) => self.dashboard.record(delivery),
            Message::Removed(source) => self.dashboard.remove_source(*source),
            Message::Changed(config) => {
                self.dashboard.set_rules(config.as_ref().into(), config.as_ref().clone().into())
            }
            _ => {}
        }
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
