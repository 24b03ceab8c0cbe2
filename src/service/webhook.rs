//! Posts alerts to their webhooks. A URL is often its own password, so messages name the alert.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use percent_encoding::percent_decode_str;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use url::{Position, Url};

use super::message::EventMessage;
use crate::base::error::{Context, Result};
use crate::base::report::EventKind;
use crate::base::sync::{Stop, spawn};
use crate::config::Config;
use crate::sink::{Delivery, Message, Sink};

/// How many alerts may wait for one URL.
const MAX_QUEUED: usize = 10_000;
const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A server that fails on one alert this often is given the next.
const MAX_FAILURES: u32 = 10;
/// An alert that is older than this is not tried again.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);
/// How long a post waits for its snapshot, which its receiver may want to read.
const SNAPSHOT_WAIT: Duration = Duration::from_secs(3);
/// At the end of a run, how long the servers get for each further alert.
const LAST_CALL: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// Each URL has a queue and a thread, so that neither the run nor another URL waits for it.
pub struct Webhooks {
    config: Arc<Config>,
    queues: HashMap<Url, Sender<Post>>,
    queued: u64,
    progress: Arc<Progress>,
    /// The run's.
    stop: Stop,
}

struct Post {
    message: EventMessage,
    raised: Instant,
}

#[derive(Default)]
struct Progress {
    delivered: AtomicU64,
    lost: AtomicU64,
    /// Raised when the run is over, and when nobody waits any longer.
    last_call: Stop,
    closed: Stop,
}

impl Webhooks {
    pub fn new(config: &Config, stop: &Stop) -> Self {
        let (queues, queued, progress) = Default::default();
        Self { config: Arc::new(config.clone()), queues, queued, progress, stop: stop.clone() }
    }

    fn queue_alerts(&mut self, delivery: &Delivery) -> Result<()> {
        for message in EventMessage::all_in(delivery).filter(|it| it.event.kind == EventKind::Alert)
        {
            let name = message.event.name.clone();
            let alert = self.config.alerts_on(&message.source).find(|alert| *alert.name == *name);
            let Some(url) = alert.map_or(Ok(None), |alert| alert.webhook_url())? else { continue };
            if !self.queues.contains_key(&url) {
                let (queue, queued) = crossbeam_channel::bounded(MAX_QUEUED);
                let (target, progress) = (url.clone(), self.progress.clone());
                spawn("webhook", move || post_all(&target, &queued, &progress))?;
                self.queues.insert(url.clone(), queue);
            }
            self.queued += 1;
            let is_full =
                self.queues[&url].try_send(Post { message, raised: Instant::now() }).is_err();
            if is_full && self.progress.lost.fetch_add(1, Relaxed) == 0 {
                log::warn!(
                    "alert `{name}`: {MAX_QUEUED} wait for its webhook, so new ones are lost"
                );
            }
        }
        Ok(())
    }
}

impl Sink for Webhooks {
    fn name(&self) -> &'static str {
        "webhooks"
    }

    fn send(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Result(delivery) => self.queue_alerts(delivery)?,
            Message::Changed(config) => self.config = config.clone(),
            _ => {}
        }
        Ok(())
    }

    /// Waits for as long as alerts are being delivered; after an interrupt, only for a last call.
    fn finish(self: Box<Self>) -> Result<()> {
        let Progress { delivered, lost, last_call, closed } = &*self.progress;
        last_call.raise();
        let (mut seen, mut since) = (delivered.load(Relaxed), Instant::now());
        while seen + lost.load(Relaxed) < self.queued && since.elapsed() < LAST_CALL {
            std::thread::sleep(POLL);
            let before = std::mem::replace(&mut seen, delivered.load(Relaxed));
            if seen > before && !self.stop.is_raised() {
                since = Instant::now();
            }
        }
        closed.raise();
        if seen < self.queued {
            log::warn!(
                "{} of {} alerts did not reach their webhooks",
                self.queued - seen,
                self.queued
            );
        }
        Ok(())
    }
}

fn post_all(url: &Url, queued: &Receiver<Post>, progress: &Progress) {
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(RootCerts::PlatformVerifier);
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(TIMEOUT))
        // A redirect would turn the POST into a GET, which would then pass for a delivery.
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("framepipe/", env!("CARGO_PKG_VERSION")))
        .build()
        .new_agent();
    let mut last_complaint = String::new();
    for Post { message, raised } in queued.iter().take_while(|_| !progress.closed.is_raised()) {
        let is_missing = |snapshot: &String| !Path::new(snapshot).exists();
        while message.event.snapshot.as_ref().is_some_and(is_missing)
            && raised.elapsed() < SNAPSHOT_WAIT
        {
            std::thread::sleep(POLL);
        }
        let (mut pause, mut failures) = (FIRST_RETRY, 0);
        let tally = loop {
            let (cause, may_pass) = match post(&agent, url, &message) {
                Ok(200..300) => {
                    last_complaint.clear();
                    break &progress.delivered;
                }
                Ok(status) => {
                    failures += 1;
                    let may_pass = matches!(status, 408 | 429 | 500..) && failures < MAX_FAILURES;
                    (format!("its webhook answered with status {status}"), may_pass)
                }
                Err(error) => (error.to_string(), raised.elapsed() < MAX_AGE),
            };
            let next = if may_pass { "it is tried again" } else { "it is given up" };
            let complaint = format!("alert `{}`: {cause}; {next}", message.event.name);
            if complaint != last_complaint {
                log::warn!("{complaint}");
                last_complaint = complaint;
            }
            if !may_pass || progress.closed.is_raised() {
                break &progress.lost;
            }
            if progress.last_call.wait(pause) {
                progress.closed.wait(FIRST_RETRY);
            }
            pause = LONGEST_RETRY.min(pause * 2);
        };
        tally.fetch_add(1, Relaxed);
    }
}

/// Gives the answer's status.
fn post(agent: &ureq::Agent, url: &Url, message: &EventMessage) -> Result<u16> {
    let body = serde_json::to_string(message).context("JSON")?;
    // The client would send a login as the URL has it, with its percent signs.
    let [scheme, place] = [&url[..Position::BeforeUsername], &url[Position::BeforeHost..]];
    let mut request = agent.post([scheme, place].concat()).content_type("application/json");
    if !url[Position::BeforeUsername..Position::BeforeHost].is_empty() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login = gst::glib::base64_encode(&Vec::from_iter(percent_decode_str(&login)));
        request = request.header("authorization", format!("Basic {login}"));
    }
    let answer = request.send(body);
    Ok(answer.context("its webhook cannot be reached")?.status().as_u16())
}
