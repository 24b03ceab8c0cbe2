//! Keeps a connection to the broker, and sends it whatever it has not confirmed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, LastWill, MqttOptions,
    Outgoing, Packet, QoS,
};
use serde_json::json;
use tokio::time::sleep;

use super::outbox::Outbox;
use super::topics::Topics;
use crate::error::{Context, Error, Result};
use crate::report::{Counts, FORMAT_VERSION};
use crate::service::notice::now;
use crate::service::worker::Closing;
use crate::telemetry::{SourceState, SourceStats};

/// How many events are sent before waiting for their confirmations.
const BATCH: usize = 64;
const TOTALS_EVERY: Duration = Duration::from_secs(1);
/// After a quick restart the previous run's last will comes late, so `online` is repeated.
const STATUS_EVERY: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// How long the end of a run waits for the broker.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Publisher {
    options: MqttOptions,
    topics: Topics,
    outbox: Arc<Outbox>,
    sources: Vec<Arc<SourceStats>>,
}

impl Publisher {
    pub fn new(
        mut options: MqttOptions,
        topics: Topics,
        outbox: Arc<Outbox>,
        sources: Vec<Arc<SourceStats>>,
    ) -> Self {
        options.set_last_will(LastWill::new(&topics.status, "offline", QoS::AtLeastOnce, true));
        Self { options, topics, outbox, sources }
    }

    /// Ends once the run is over and everything is sent, or the broker had its chance.
    pub async fn run(self, closing: Closing) -> Result<()> {
        let too_late = async {
            closing.wait().await;
            sleep(LAST_CALL).await;
        };
        tokio::select! {
            () = self.keep_connected(&closing) => {}
            () = too_late => {}
        }
        Ok(())
    }

    async fn keep_connected(&self, closing: &Closing) {
        let (host, port) = self.options.broker_address();
        let (mut pause, mut last_complaint) = (FIRST_RETRY, String::new());
        loop {
            let (last_try, began) = (closing.has_come(), Instant::now());
            let outcome = async {
                let connection = Connection::open(self.options.clone()).await?;
                log::info!("mqtt: connected to {host}:{port}");
                last_complaint.clear();
                self.outbox.set_connected(true);
                self.publish(connection, closing).await
            };
            let Err(error) = outcome.await else { return };
            self.outbox.set_connected(false);
            if error.to_string() != last_complaint {
                last_complaint = error.to_string();
                log::warn!("mqtt: {host}:{port}: {error}; events wait while it is tried again");
            }
            if last_try {
                return;
            }
            if began.elapsed() > LONGEST_RETRY {
                pause = FIRST_RETRY;
            }
            // The jitter keeps a fleet from returning to a restarted broker all at once.
            tokio::select! {
                () = sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)) => {}
                () = closing.wait() => {}
            }
            pause = LONGEST_RETRY.min(pause * 2);
        }
    }

    /// Publishes until the run is over or the connection breaks.
    async fn publish(&self, mut connection: Connection, closing: &Closing) -> Result<()> {
        // A restarted broker may have forgotten what it retained, so each connection starts anew.
        let mut published = vec![None; self.sources.len()];
        let (mut status_due, mut totals_due) = (Instant::now(), Instant::now());
        loop {
            let over = closing.has_come();
            if Instant::now() >= status_due {
                connection.retain(&self.topics.status, "online").await?;
                status_due = Instant::now() + STATUS_EVERY;
            }
            let sent = self.send_events(&mut connection).await?;
            let done = over && sent == 0;
            if done || Instant::now() >= totals_due {
                self.send_totals(&mut connection, &mut published).await?;
                totals_due = Instant::now() + TOTALS_EVERY;
            }
            if done {
                connection.retain(&self.topics.status, "offline").await?;
                return connection.close().await;
            }
            if sent == 0 {
                tokio::select! {
                    outcome = connection.next() => drop(outcome?),
                    () = self.outbox.filled() => {}
                    () = tokio::time::sleep_until(totals_due.into()) => {}
                    () = closing.wait() => {}
                }
            }
        }
    }

    async fn send_events(&self, connection: &mut Connection) -> Result<usize> {
        let batch = self.outbox.oldest(BATCH);
        for (_, notice) in &batch {
            let topic = self.topics.events(&notice.source, &notice.event.name);
            connection.send(&topic, &serde_json::to_string(notice).context("JSON")?, false)?;
        }
        // MQTT has the broker confirm in the order of sending.
        for (number, _) in &batch {
            connection.confirmation().await?;
            self.outbox.confirm(*number);
        }
        Ok(batch.len())
    }

    async fn send_totals(
        &self,
        connection: &mut Connection,
        published: &mut [Option<(SourceState, Arc<Counts>)>],
    ) -> Result<()> {
        let mut sent = 0;
        for (source, published) in self.sources.iter().zip(published) {
            let status = source.status().clone();
            let current = Some((status.state, status.counts.clone()));
            if *published != current {
                let totals = json!({
                    "v": FORMAT_VERSION,
                    "source": source.name,
                    "time": now(),
                    "state": status.state,
                    "counts": status.counts,
                });
                connection.send(&self.topics.totals(&source.name), &totals.to_string(), true)?;
                *published = current;
                sent += 1;
            }
        }
        for _ in 0..sent {
            connection.confirmation().await?;
        }
        Ok(())
    }
}

/// One connection. It is never reused: the client would silently drop what was on its way.
struct Connection {
    client: AsyncClient,
    events: EventLoop,
}

impl Connection {
    async fn open(options: MqttOptions) -> Result<Self> {
        let (client, mut events) = AsyncClient::new(options, BATCH + crate::config::MAX_SOURCES);
        events.network_options.set_tcp_nodelay(true);
        let mut connection = Self { client, events };
        connection.next().await?;
        Ok(connection)
    }

    async fn next(&mut self) -> Result<Event> {
        self.events.poll().await.map_err(|error| match error {
            ConnectionError::ConnectionRefused(
                ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized,
            ) => Error::failure("the broker refused the username or password"),
            ConnectionError::MqttState(_) => Error::failure("the connection was lost"),
            ConnectionError::Io(error) => Error::failure(error),
            other => Error::failure(other),
        })
    }

    fn send(&self, topic: &str, payload: &str, retain: bool) -> Result<()> {
        self.client.try_publish(topic, QoS::AtLeastOnce, retain, payload).context(topic)
    }

    async fn confirmation(&mut self) -> Result<()> {
        while !matches!(self.next().await?, Event::Incoming(Packet::PubAck(_))) {}
        Ok(())
    }

    async fn retain(&mut self, topic: &str, payload: &str) -> Result<()> {
        self.send(topic, payload, true)?;
        self.confirmation().await
    }

    async fn close(mut self) -> Result<()> {
        self.client.try_disconnect().context("disconnecting")?;
        while !matches!(self.next().await?, Event::Outgoing(Outgoing::Disconnect)) {}
        Ok(())
    }
}
