//! The page, `/metrics`, `/healthz` and control over HTTP.

mod access;
mod assets;
mod browser;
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
mod search;
mod source_view;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use access::HttpListener;
pub use control::{Controller, Saved};
use dashboard::Dashboard;
pub use dashboard::PagePlan;

use super::thread::ServiceThread;
use crate::analytics::Rules;
use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::Stop;
use crate::config::ServeConfig;
use crate::sink::{Message, OutputRules, Sink, SourceInfo};
use crate::store::file;

const USUAL_PORT: &str = "8080";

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
        let HttpListener { socket, auth, is_shown } = listener;
        let address = socket.local_addr().context("serve")?;
        log::info!("live page: http://{address}/");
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
        if is_shown {
            browser::open(address);
        }
        Ok(Self { dashboard, thread })
    }
}

/// Serves a store alone, until `stop` is raised.
pub fn serve_store(
    store: &Path,
    mut server: ServeConfig,
    plan: PagePlan,
    rules: (OutputRules, Rules),
    stop: &Stop,
) -> Result<()> {
    store.metadata().context(store.display())?;
    let empty = || Error::failure(format!("{}: the file is empty", store.display()));
    let had_blur = media::last_run_had_blur(&file::snapshot(store)?.ok_or_else(empty)?)
        .context(store.display())?;
    clock::zone(rules.0.timezone.as_deref())?;
    server.control = false;
    if server.address.is_empty() {
        server.address = USUAL_PORT.into();
    }
    let plan = PagePlan { store: Some(store.into()), had_blur, ..plan };
    let page = WebSink::open(HttpListener::bind(&server)?, plan, rules, &[], None)?;
    // If that fails, a search will say why.
    let _ = page.dashboard.searcher.prepare(store);
    while !stop.wait(Duration::from_secs(3600)) {}
    page.thread.finish()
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
