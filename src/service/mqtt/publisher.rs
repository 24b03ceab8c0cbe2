//! Keeps a connection to the broker, and sends it whatever it has not confirmed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, EventLoop, LastWill, MqttOptions,
    Outgoing, Packet, QoS,
};
use serde_json::json;
use tokio::time::sleep;

use super::home_assistant::{Discovery, Payload};
use super::outbox::Outbox;
use super::snapshot::SnapshotLimit;
use super::topics::Topics;
use super::totals::{RetainedTotals, SourceTotals};
use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::base::report::FORMAT_VERSION;
use crate::service::thread::Shutdown;

/// How many messages may be unconfirmed. Each confirmation lets another go at once. Waiting for a
/// whole batch would cost 40 ms each time: a broker that uses Nagle's algorithm, as Mosquitto does,
/// holds its confirmations back until our delayed TCP acknowledgement.
const WINDOW: usize = 100;
/// How many of Home Assistant's messages go out with each round of totals.
const MAX_ANNOUNCEMENTS: usize = 1000;
const TOTALS_EVERY: Duration = Duration::from_secs(1);
/// After a quick restart the previous run's last will comes late, so `online` is repeated.
const STATUS_EVERY: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// How long the broker gets once the service is shut down.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Publisher {
    pub options: MqttOptions,
    pub topics: Arc<Topics>,
    pub outbox: Arc<Outbox>,
    pub totals: Arc<RetainedTotals>,
    pub discovery: Arc<Discovery>,
    pub snapshots: SnapshotLimit,
}

impl Publisher {
    /// Ends once the run is over and everything is sent, or the broker had its chance.
    pub async fn run(mut self, shutdown: Shutdown) -> Result<()> {
        let will = LastWill::new(&self.topics.status, "offline", QoS::AtLeastOnce, true);
        self.options.set_last_will(will);
        let too_late = async {
            shutdown.wait().await;
            sleep(LAST_CALL).await;
        };
        tokio::select! {
            () = self.keep_connected(&shutdown) => {}
            () = too_late => {}
        }
        Ok(())
    }

    async fn keep_connected(&mut self, shutdown: &Shutdown) {
        let (host, port) = self.options.broker_address();
        let (mut pause, mut last_complaint) = (FIRST_RETRY, String::new());
        loop {
            let (last_try, began) = (shutdown.has_begun(), Instant::now());
            let outcome = async {
                let mut connection = BrokerConnection::open(self.options.clone()).await?;
                log::info!("mqtt: connected to {host}:{port}");
                last_complaint.clear();
                self.outbox.set_connected(true);
                let published = self.publish(&mut connection, shutdown).await;
                self.drop_snapshots(connection);
                published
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
                () = shutdown.wait() => {}
            }
            pause = LONGEST_RETRY.min(pause * 2);
        }
    }

    /// A snapshot that may have broken the connection is not sent again, and later ones are smaller.
    fn drop_snapshots(&mut self, connection: BrokerConnection) {
        for (sent, _) in connection.unconfirmed {
            if let Unconfirmed::Snapshot(path, bytes) = sent
                && self.snapshots.broke(bytes)
            {
                log::warn!(
                    "mqtt: the broker may refuse a snapshot of {bytes} bytes; later ones are smaller"
                );
                self.discovery.forget(&Payload::File(path));
            }
        }
    }

    /// Publishes until the run is over or the connection breaks.
    async fn publish(
        &mut self,
        connection: &mut BrokerConnection,
        shutdown: &Shutdown,
    ) -> Result<()> {
        // A restarted broker may have forgotten what it retained, so each connection starts anew.
        let (mut published, mut announced, mut next_event) = (BTreeMap::new(), BTreeMap::new(), 0);
        let (mut status_due, mut totals_due) = (Instant::now(), Instant::now());
        loop {
            let over = shutdown.has_begun();
            if Instant::now() >= status_due {
                connection.send(Unconfirmed::Status, &self.topics.status, "online")?;
                status_due = Instant::now() + STATUS_EVERY;
            }
            self.send_events(connection, &mut next_event)?;
            let drained = over && connection.unconfirmed.is_empty();
            if drained || Instant::now() >= totals_due {
                // On a slow connection, totals must not pile up ahead of the events.
                let is_totals = |(sent, _): &_| {
                    matches!(sent, Unconfirmed::Totals(_) | Unconfirmed::Snapshot(..))
                };
                if !connection.unconfirmed.iter().any(is_totals) {
                    self.send_totals(connection, &mut published, over)?;
                    self.send_discovery(connection, &mut announced)?;
                }
                totals_due = Instant::now() + TOTALS_EVERY;
            }
            if !connection.unconfirmed.is_empty() {
                match connection.confirmation().await? {
                    Some(Unconfirmed::Event(number)) => self.outbox.confirm(number),
                    Some(Unconfirmed::Totals(removed)) => {
                        self.outbox.note_progress();
                        removed.into_iter().for_each(|number| self.totals.forget(number));
                    }
                    Some(Unconfirmed::Snapshot(_, bytes)) => {
                        self.outbox.note_progress();
                        self.snapshots.taken(bytes);
                    }
                    Some(Unconfirmed::Status) | None => {}
                }
            } else if over {
                connection.send(Unconfirmed::Status, &self.topics.status, "offline")?;
                connection.confirmation().await?;
                return connection.close().await;
            } else {
                // Only an idle client may be interrupted: a busy one could lose half a packet.
                tokio::select! {
                    outcome = connection.next() => drop(outcome?),
                    () = self.outbox.filled() => {}
                    () = tokio::time::sleep_until(totals_due.into()) => {}
                    () = shutdown.wait() => {}
                }
            }
        }
    }

    /// Fills the window with the events from number `next` on.
    fn send_events(&self, connection: &mut BrokerConnection, next: &mut u64) -> Result<()> {
        let room = WINDOW.saturating_sub(connection.unconfirmed.len());
        for (number, message) in self.outbox.starting_at(*next, room) {
            let topic = self.topics.events(&message.source, &message.event.name);
            let payload = serde_json::to_string(&message).context("JSON")?;
            connection.send(Unconfirmed::Event(number), &topic, payload)?;
            *next = number + 1;
        }
        Ok(())
    }

    /// Sends the totals that differ from those `published`.
    fn send_totals(
        &self,
        connection: &mut BrokerConnection,
        published: &mut BTreeMap<usize, SourceTotals>,
        over: bool,
    ) -> Result<()> {
        let current = self.totals.current(over);
        for (number, totals) in current.iter().filter(|&(n, now)| published.get(n) != Some(now)) {
            let payload = json!({
                "v": FORMAT_VERSION,
                "source": totals.name,
                "time": clock::format(clock::now()),
                "state": totals.state,
                "counts": totals.counts,
            });
            let sent = Unconfirmed::Totals(totals.removed.then_some(*number));
            connection.send(sent, &self.topics.totals(&totals.name), payload.to_string())?;
        }
        *published = current;
        Ok(())
    }

    /// Sends what Home Assistant should know and has not been `announced`.
    fn send_discovery(
        &self,
        connection: &mut BrokerConnection,
        announced: &mut BTreeMap<String, Payload>,
    ) -> Result<()> {
        for (topic, payload) in self.discovery.changes(announced, MAX_ANNOUNCEMENTS) {
            let (what, bytes) = match &payload {
                Some(Payload::Text(text)) => (Unconfirmed::Totals(None), text.as_bytes().to_vec()),
                Some(Payload::File(path)) => match self.snapshots.read(path) {
                    Some(jpeg) => (Unconfirmed::Snapshot(path.clone(), jpeg.len()), jpeg),
                    None => continue,
                },
                None => (Unconfirmed::Totals(None), Vec::new()),
            };
            connection.send(what, &topic, bytes)?;
            match payload {
                Some(payload) => announced.insert(topic, payload),
                None => announced.remove(&topic),
            };
        }
        Ok(())
    }
}

/// A message on its way.
enum Unconfirmed {
    /// With its number in the outbox.
    Event(u64),
    /// Or discovery. With the source's number, if these are the last totals of a removed one.
    Totals(Option<usize>),
    /// With its path, and the bytes that are sent.
    Snapshot(Arc<str>, usize),
    Status,
}

/// How far a message has come.
#[derive(PartialEq)]
enum SendState {
    Queued,
    /// With its packet id.
    Written(u16),
    Confirmed,
}

/// One connection. It is never reused: the client would silently drop what was on its way.
struct BrokerConnection {
    client: AsyncClient,
    events: EventLoop,
    /// Oldest first. Some brokers, such as AWS IoT, confirm in any order; a message stays here until
    /// those before it are confirmed too.
    unconfirmed: VecDeque<(Unconfirmed, SendState)>,
}

impl BrokerConnection {
    async fn open(options: MqttOptions) -> Result<Self> {
        // The window and the number of sources bound what is queued here.
        let (client, mut events) = AsyncClient::new(options, u16::MAX.into());
        events.network_options.set_tcp_nodelay(true);
        let mut connection = Self { client, events, unconfirmed: VecDeque::new() };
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

    fn send(&mut self, what: Unconfirmed, topic: &str, payload: impl Into<Vec<u8>>) -> Result<()> {
        let retain = !matches!(what, Unconfirmed::Event(_));
        self.unconfirmed.push_back((what, SendState::Queued));
        self.client.try_publish(topic, QoS::AtLeastOnce, retain, payload).context(topic)
    }

    /// Waits until the oldest message is confirmed, and returns it.
    async fn confirmation(&mut self) -> Result<Option<Unconfirmed>> {
        while self.unconfirmed.front().is_some_and(|(_, state)| *state != SendState::Confirmed) {
            let (from, to) = match self.next().await? {
                // The client writes messages in the order in which it got them.
                Event::Outgoing(Outgoing::Publish(id)) => {
                    (SendState::Queued, SendState::Written(id))
                }
                Event::Incoming(Packet::PubAck(ack)) => {
                    (SendState::Written(ack.pkid), SendState::Confirmed)
                }
                _ => continue,
            };
            if let Some((_, state)) = self.unconfirmed.iter_mut().find(|it| it.1 == from) {
                *state = to;
            }
        }
        Ok(self.unconfirmed.pop_front().map(|(sent, _)| sent))
    }

    async fn close(&mut self) -> Result<()> {
        self.client.try_disconnect().context("disconnecting")?;
        while !matches!(self.next().await?, Event::Outgoing(Outgoing::Disconnect)) {}
        Ok(())
    }
}
