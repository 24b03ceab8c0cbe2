//! The live page, `/metrics` and `/healthz`.

mod access;
mod board;
mod metrics;
mod preview;
mod routes;

use std::sync::Arc;

pub use access::Listener;
use board::Board;

use super::mqtt::Outbox;
use super::notice::Notices;
use super::worker::Worker;
use crate::config::Config;
use crate::error::{Context, Result};
use crate::sink::{Audience, Delivery, Sink};

/// Keeps the board up to date for the server's thread.
pub struct Web {
    board: Arc<Board>,
    notices: Notices,
    worker: Worker,
}

impl Web {
    pub fn open(
        listener: Listener,
        config: &Config,
        audience: &Audience,
        outbox: Option<Arc<Outbox>>,
    ) -> Result<Self> {
        let board = Arc::new(Board::new(config, audience, outbox)?);
        let Listener { socket, gate } = listener;
        log::info!("live page: http://{}/", socket.local_addr().context("serve")?);
        let router = routes::router(board.clone(), gate);
        let worker = Worker::spawn("serve", |closing| async move {
            let socket = tokio::net::TcpListener::from_std(socket).context("listening")?;
            // Open connections are cut, so that no viewer can hold up the exit.
            tokio::select! {
                outcome = axum::serve(socket, router).into_future() => outcome.context("listening"),
                () = closing.wait() => Ok(()),
            }
        })?;
        Ok(Self { board, notices: Notices::new(), worker })
    }
}

impl Sink for Web {
    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        self.board.record(delivery);
        self.notices.of(delivery).for_each(|notice| self.board.post(notice));
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        self.board.take_readings();
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.worker.finish()
    }
}
