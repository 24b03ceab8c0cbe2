//! The events that the broker has not confirmed yet.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde::Serialize;
use tokio::sync::Notify;

use crate::service::notice::Notice;
use crate::sync::lock;

/// A bounded queue that loses its oldest. An event stays in it until the broker has confirmed it,
/// so whatever a broken connection swallowed is sent again.
pub struct Outbox<T = Notice> {
    limit: usize,
    state: Mutex<State<T>>,
    filled: Notify,
}

struct State<T> {
    events: VecDeque<T>,
    /// How many have left the queue, either way. This is also the number of the first one in it.
    gone: u64,
    sent: u64,
    connected: bool,
}

/// Each event is `queued`, `sent` or `lost`.
#[derive(Clone, Copy, Serialize)]
pub struct Tally {
    pub connected: bool,
    pub queued: u64,
    pub sent: u64,
    pub lost: u64,
}

impl<T: Clone> Outbox<T> {
    pub(super) fn new(limit: usize) -> Self {
        let state = State { events: VecDeque::new(), gone: 0, sent: 0, connected: false };
        Self { limit, state: Mutex::new(state), filled: Notify::new() }
    }

    pub(super) fn push(&self, event: T) {
        let mut state = lock(&self.state);
        if state.events.len() == self.limit {
            if state.gone == state.sent {
                log::warn!("mqtt: {} events are waiting, so the oldest are being lost", self.limit);
            }
            state.events.pop_front();
            state.gone += 1;
        }
        state.events.push_back(event);
        self.filled.notify_one();
    }

    /// Copies of the oldest events, with their numbers.
    pub(super) fn oldest(&self, most: usize) -> Vec<(u64, T)> {
        let state = lock(&self.state);
        (state.gone..).zip(state.events.iter().take(most).cloned()).collect()
    }

    /// The broker has event `number`. If that was pushed out on its way, it is lost no longer.
    pub(super) fn confirm(&self, number: u64) {
        let mut state = lock(&self.state);
        state.sent += 1;
        if number == state.gone {
            state.events.pop_front();
            state.gone += 1;
        }
    }

    /// Waits for a push.
    pub(super) async fn filled(&self) {
        self.filled.notified().await;
    }

    pub(super) fn set_connected(&self, connected: bool) {
        lock(&self.state).connected = connected;
    }

    pub fn tally(&self) -> Tally {
        let State { ref events, gone, sent, connected } = *lock(&self.state);
        Tally { connected, queued: events.len() as u64, sent, lost: gone - sent }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_is_delivered_in_order_or_counted() {
        let mut rng = fastrand::Rng::with_seed(3);
        let outbox = Outbox::new(8);
        let (mut pushed, mut on_the_way, mut delivered) = (0, VecDeque::new(), Vec::new());
        for _ in 0..5000 {
            match rng.u32(..20) {
                0 => on_the_way.clear(),
                1..10 => {
                    outbox.push(pushed);
                    pushed += 1;
                }
                _ => match on_the_way.pop_front() {
                    Some((number, event)) => {
                        delivered.push(event);
                        outbox.confirm(number);
                    }
                    None => on_the_way = outbox.oldest(4).into(),
                },
            }
            let tally = outbox.tally();
            assert!(tally.queued <= 8);
            assert_eq!(tally.sent, delivered.len() as u64);
            assert_eq!(tally.queued + tally.sent + tally.lost, pushed);
        }
        assert!(delivered.is_sorted_by(|a, b| a < b));
        assert!(outbox.tally().lost > 0, "the queue never overflowed");
    }
}
