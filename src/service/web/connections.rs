//! Accepts HTTP connections, and bounds how many there are and how long each may dawdle.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};

use super::preview::FRAME_WAIT;

const MAX_CONNECTIONS: usize = 128;
/// How long a client has to take its answer and send a whole request.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 64 << 10;
/// The pause after a failed `accept`, as when the process has no descriptor left.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// When a connection is cut. Each request carries its connection's.
#[derive(Clone)]
pub struct Deadline(watch::Sender<Instant>);

impl Deadline {
    /// Gives the client its time afresh.
    pub fn renew(&self) {
        self.allow(Duration::ZERO);
    }

    /// The same, after the time that the answer may take.
    pub fn allow(&self, work: Duration) {
        self.0.send_replace(Instant::now() + work + CLIENT_TIMEOUT);
    }
}

/// Never ends. At the limit, the connection that is nearest to its deadline makes way for the new
/// one: refusing that would let idle clients lock everybody else out.
pub async fn serve(listener: TcpListener, router: Router) {
    let mut open: Vec<(watch::Receiver<Instant>, JoinHandle<()>)> = Vec::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        open.retain(|(_, task)| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some(idlest) = (0..open.len()).min_by_key(|&index| *open[index].0.borrow())
        {
            open.swap_remove(idlest).1.abort();
        }
        let (deadline, watched) = watch::channel(Instant::now() + CLIENT_TIMEOUT);
        open.push((watched, tokio::spawn(answer(socket, router.clone(), Deadline(deadline)))));
        // Lets the evicted socket close and the new one be read, however many more are queued.
        tokio::task::yield_now().await;
    }
}

/// Answers requests until the client leaves or the deadline passes. Only whole requests, and
/// progress with a file, move it.
async fn answer(socket: TcpStream, router: Router, deadline: Deadline) {
    let _ = socket.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        deadline.allow(FRAME_WAIT);
        request.extensions_mut().insert(deadline.clone());
        let (response, deadline) = (router.call(request), deadline.clone());
        async move {
            let response = response.await;
            deadline.renew();
            response
        }
    });
    let mut watched = deadline.0.subscribe();
    let expired = async {
        loop {
            let due = *watched.borrow_and_update();
            tokio::select! {
                biased;
                _ = watched.changed() => {}
                () = sleep_until(due) => break,
            }
        }
    };
    let mut http = http1::Builder::new();
    tokio::select! {
        _ = http.max_buf_size(MAX_REQUEST_BYTES).serve_connection(TokioIo::new(socket), service) => {}
        () = expired => {}
    }
}
