//! The events that the broker has not confirmed yet.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Notify;

use crate::base::error::Result;
use crate::base::sync::{Stop, lock};
use crate::service::message::EventMessage;
use crate::store::Unsent;
use crate::telemetry::Heartbeat;

/// A broker that confirms nothing for this long is no longer slow but away.
const PATIENCE: Duration = Duration::from_secs(5);
/// How far the queue may grow for a file that cannot be made to wait.
const OVERFLOW_LIMIT: usize = 1_000_000;
/// How often a waiting file looks for an interrupt.
const INTERRUPT_CHECK: Duration = Duration::from_millis(50);

/// A bounded queue. What does not fit waits in the store; without one, the oldest is lost. An event
/// stays in it until the broker has confirmed it, so whatever a broken connection swallowed is sent
/// again.
#[derive(Default)]
pub struct Outbox {
    pub(super) limit: usize,
    unsent: Option<Unsent>,
    state: Mutex<OutboxState>,
    filled: Notify,
    confirmed: Condvar,
}

#[derive(Default)]
struct OutboxState {
    events: VecDeque<EventMessage>,
    /// How many more are only in the store, and the letter that they follow.
    stored: u64,
    last_letter: i64,
    /// Those that the store had lost by then.
    vanished: u64,
    /// How many have left the queue, either way. This is also the number of the first one in it.
    gone: u64,
    sent: u64,
    connected: bool,
    /// When the broker last confirmed something, or last had nothing to confirm.
    progress: Heartbeat,
}

impl OutboxState {
    fn queued(&self) -> u64 {
        self.events.len() as u64 + self.stored
    }

    fn broker_responds(&self) -> bool {
        self.queued() == 0 || self.progress.silence() < PATIENCE
    }
}

/// Each event is `queued`, `sent` or `lost`.
#[derive(Clone, Copy, Serialize)]
pub struct QueueStats {
    /// False too while the connection is open but the broker confirms nothing.
    pub connected: bool,
    pub queued: u64,
    pub sent: u64,
    pub lost: u64,
}

impl Outbox {
    /// Starts with what earlier runs have left `unsent`.
    pub(super) fn new(limit: usize, unsent: Option<Unsent>) -> Result<Self> {
        let stored = unsent.as_ref().map_or(Ok(0), Unsent::left_over)?;
        let state = OutboxState { stored, ..OutboxState::default() };
        state.progress.beat();
        Ok(Self { limit, unsent, state: state.into(), ..Self::default() })
    }

    pub(super) fn has_store(&self) -> bool {
        self.unsent.is_some()
    }

    /// Never waits. With `may_overflow`, the limit gives way as long as the broker responds.
    pub(super) fn push(&self, event: EventMessage, may_overflow: bool) {
        let mut state = lock(&self.state);
        let event = event.kept(self.unsent.as_ref());
        if state.queued() == 0 {
            state.progress.beat();
        }
        self.filled.notify_one();
        if self.has_store() && (state.stored > 0 || state.events.len() >= self.limit) {
            state.stored += 1;
            return;
        }
        let overflow = may_overflow && state.broker_responds();
        let limit = if overflow { self.limit.max(OVERFLOW_LIMIT) } else { self.limit };
        if state.events.len() >= limit {
            if state.gone == state.sent {
                log::warn!("mqtt: {limit} events are waiting, so the oldest are being lost");
            }
            state.events.pop_front();
            state.gone += 1;
        }
        state.last_letter = event.letter;
        state.events.push_back(event);
    }

    /// Takes the next events from the store, once there is room.
    fn refill(&self, state: &mut OutboxState) {
        let has_room = state.stored > 0 && state.events.len() <= self.limit / 2;
        let Some(unsent) = self.unsent.as_ref().filter(|_| has_room) else { return };
        let wanted = (self.limit - state.events.len()).min(state.stored as usize);
        let events = EventMessage::kept_in(unsent, state.last_letter, wanted);
        let events = events.inspect_err(|error| log::warn!("mqtt: {error}")).unwrap_or_default();
        state.stored -= events.len() as u64;
        if events.len() < wanted {
            state.vanished += std::mem::take(&mut state.stored);
        }
        state.last_letter = events.last().map_or(state.last_letter, |event| event.letter);
        state.events.extend(events);
    }

    /// Waits only as long as the broker responds.
    pub(super) fn wait_for_fewer_than(&self, events: usize, stop: &Stop) {
        let mut state = lock(&self.state);
        while state.queued() >= events as u64 && state.broker_responds() && !stop.is_raised() {
            let Ok((woken, _)) = self.confirmed.wait_timeout(state, INTERRUPT_CHECK) else {
                return;
            };
            state = woken;
        }
    }

    /// Copies of the events from number `first` on, with their numbers.
    pub(super) fn starting_at(&self, first: u64, most: usize) -> Vec<(u64, EventMessage)> {
        let mut state = lock(&self.state);
        self.refill(&mut state);
        let first = first.max(state.gone);
        let events = state.events.iter().skip((first - state.gone) as usize);
        (first..).zip(events.take(most).map(EventMessage::dated)).collect()
    }

    /// The broker has event `number`. If that was pushed out on its way, it is lost no longer.
    pub(super) fn confirm(&self, number: u64) {
        let mut state = lock(&self.state);
        state.sent += 1;
        state.progress.beat();
        if number == state.gone {
            state.events.pop_front().inspect(|event| event.forget(self.unsent.as_ref()));
            state.gone += 1;
            self.confirmed.notify_one();
        }
    }

    /// The broker has confirmed something that was sent ahead of the waiting events.
    pub(super) fn note_progress(&self) {
        lock(&self.state).progress.beat();
    }

    /// Waits for a push.
    pub(super) async fn filled(&self) {
        self.filled.notified().await;
    }

    pub(super) fn set_connected(&self, connected: bool) {
        lock(&self.state).connected = connected;
    }

    pub fn stats(&self) -> QueueStats {
        let state = lock(&self.state);
        QueueStats {
            connected: state.connected && state.broker_responds(),
            queued: state.queued(),
            sent: state.sent,
            lost: state.gone - state.sent + state.vanished,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_is_delivered_in_order_or_counted() {
        let mut rng = fastrand::Rng::with_seed(3);
        let outbox = Outbox::new(8, None).unwrap();
        let (mut pushed, mut on_the_way, mut delivered) =
            (0, VecDeque::<(_, EventMessage)>::new(), Vec::new());
        for _ in 0..5000 {
            match rng.u32(..20) {
                0 => on_the_way.clear(),
                1..10 => {
                    outbox.push(EventMessage::sample(pushed), false);
                    pushed += 1;
                }
                _ => match on_the_way.pop_front() {
                    Some((number, event)) => {
                        delivered.push(event.frame);
                        outbox.confirm(number);
                    }
                    None => on_the_way = outbox.starting_at(0, 4).into(),
                },
            }
            let stats = outbox.stats();
            assert!(stats.queued <= 8);
            assert_eq!(stats.sent, delivered.len() as u64);
            assert_eq!(stats.queued + stats.sent + stats.lost, pushed);
        }
        assert!(delivered.is_sorted_by(|a, b| a < b));
        assert!(outbox.stats().lost > 0, "the queue never overflowed");
    }
}
