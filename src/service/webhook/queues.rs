//! Each URL has a queue and a thread, so that neither the run nor another URL waits for it.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use url::Url;

use super::client::{Client, Failure, FailureKind};
use crate::base::error::Result;
use crate::base::sync::{Stop, lock, spawn};
use crate::service::message::EventMessage;
use crate::store::Unsent;

/// How many alerts may wait for one URL.
pub const MAX_QUEUED: usize = 100_000;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A server that fails on one alert this often is given the next.
const MAX_FAILURES: u32 = 10;
/// How long a post waits for its snapshot, which its receiver may want to read.
const SNAPSHOT_WAIT: Duration = Duration::from_secs(3);
/// At the end of a run, how long the servers get for each further alert, and how much more if they
/// ask for a pause.
const LAST_CALL: Duration = Duration::from_secs(5);
const LAST_PAUSE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(10);

pub struct Queues {
    state: Mutex<AllQueues>,
    changed: Condvar,
    unsent: Option<Unsent>,
}

#[derive(Default)]
struct AllQueues {
    queues: HashMap<Url, UrlQueue>,
    queued: u64,
    delivered: u64,
    has_overflowed: bool,
    is_ending: bool,
    is_closed: bool,
}

#[derive(Default)]
struct UrlQueue {
    posts: VecDeque<Post>,
    /// When its server last failed, and the pause that follows.
    retry: Option<(Instant, Duration)>,
    /// The end of a pause that its server asked for.
    busy_until: Option<Instant>,
    last_delivery: Option<Instant>,
}

#[derive(Clone)]
struct Post {
    number: u64,
    message: EventMessage,
    /// `None` for an earlier run's.
    raised: Option<Instant>,
    failures: u32,
    /// When it was last put behind the others.
    set_back: Option<Instant>,
}

impl Queues {
    pub fn new(unsent: Option<Unsent>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), changed: Condvar::new(), unsent })
    }

    pub fn push(
        self: &Arc<Self>,
        url: Url,
        message: EventMessage,
        raised: Option<Instant>,
    ) -> Result<()> {
        let state = &mut *lock(&self.state);
        state.queued += 1;
        let post = Post { number: state.queued, message, raised, failures: 0, set_back: None };
        self.enqueue(state, url, post)
    }

    /// Moves each waiting alert to the URL that `route` gives for it and its present one.
    pub fn redirect(
        self: &Arc<Self>,
        route: impl Fn(&Url, &EventMessage) -> Option<Url>,
    ) -> Result<()> {
        let state = &mut *lock(&self.state);
        let mut waiting = Vec::new();
        for (url, queue) in &mut state.queues {
            waiting.extend(queue.posts.drain(..).map(|post| (route(url, &post.message), post)));
        }
        waiting.sort_by_key(|(_, post)| post.number);
        let dropped = waiting.iter().filter(|(url, _)| url.is_none()).count();
        if dropped > 0 {
            log::warn!("{dropped} waiting alerts are not posted, as their webhook was taken out");
        }
        for (url, post) in waiting {
            match url {
                Some(url) => self.enqueue(state, url, post)?,
                None => post.message.forget(self.unsent.as_ref()),
            }
        }
        Ok(())
    }

    fn enqueue(self: &Arc<Self>, state: &mut AllQueues, url: Url, post: Post) -> Result<()> {
        if !state.queues.contains_key(&url) {
            let (queues, url) = (self.clone(), url.clone());
            spawn("webhook", move || queues.post_all(&url))?;
        }
        let posts = &mut state.queues.entry(url).or_default().posts;
        if posts.len() < MAX_QUEUED {
            posts.push_back(post);
            self.changed.notify_all();
        } else if !std::mem::replace(&mut state.has_overflowed, true) {
            let fate = if self.unsent.is_some() { "left to the next run" } else { "lost" };
            let name = &post.message.event.name;
            log::warn!("alert `{name}`: {MAX_QUEUED} wait for its webhook, so new ones are {fate}");
        }
        Ok(())
    }

    /// Waits for as long as alerts are being delivered; after an interrupt, only for a last call.
    pub fn last_call(&self, stop: &Stop) {
        lock(&self.state).is_ending = true;
        self.changed.notify_all();
        let (mut progress, mut deadline) = (Instant::now(), Instant::now() + LAST_CALL);
        let (waiting, missed, queued) = loop {
            let state = lock(&self.state);
            let queues = || state.queues.values();
            if stop.is_raised() {
                deadline = deadline.min(Instant::now() + LAST_CALL);
            } else {
                progress = queues().filter_map(|it| it.last_delivery).fold(progress, Instant::max);
                let pauses = queues().filter_map(|queue| queue.busy_until);
                let pauses = pauses.filter(|&until| until < progress + LAST_PAUSE);
                deadline = pauses.fold(progress, Instant::max) + LAST_CALL;
            }
            let waiting: usize = queues().map(|queue| queue.posts.len()).sum();
            if waiting == 0 || Instant::now() >= deadline {
                break (waiting, state.queued - state.delivered, state.queued);
            }
            drop(self.changed.wait_timeout(state, POLL));
        };
        if missed > 0 {
            let kept = match self.unsent.is_some() && waiting > 0 {
                true => format!("; the store keeps {waiting} for the next run"),
                false => String::new(),
            };
            log::warn!("{missed} of {queued} alerts did not reach their webhooks{kept}");
        }
    }

    /// Ends the threads.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }

    fn post_all(&self, url: &Url) {
        let (client, mut last_complaint) = (Client::new(url), String::new());
        while let Some(Post { number, message, .. }) = self.next(url) {
            let outcome = client.post(&message.dated());
            let state = &mut *lock(&self.state);
            // A reload may have moved it meanwhile.
            let is_first =
                |queue: &&mut UrlQueue| queue.posts.front().is_some_and(|it| it.number == number);
            let Some(queue) = state.queues.get_mut(url).filter(is_first) else { continue };
            let is_done = queue.settle(&outcome);
            if is_done {
                message.forget(self.unsent.as_ref());
            }
            let Err(Failure { cause, answer, .. }) = outcome else {
                state.delivered += 1;
                last_complaint.clear();
                continue;
            };
            let next = if is_done { "it is given up" } else { "it is tried again" };
            let complaint = format!("alert `{}`: {cause}; {next}", message.event.name);
            if complaint != last_complaint {
                log::warn!(
                    "{complaint}{}",
                    answer.map_or(String::new(), |it| format!(". It said: {it}"))
                );
                last_complaint = complaint;
            }
        }
    }

    /// Waits until the first alert for `url` is due. It stays in its queue.
    fn next(&self, url: &Url) -> Option<Post> {
        let mut state = lock(&self.state);
        while !state.is_closed {
            let queue = state.queues.get(url)?;
            match queue.due_in(state.is_ending) {
                Duration::ZERO => return queue.posts.front().cloned(),
                time => state = self.changed.wait_timeout(state, time).ok()?.0,
            }
        }
        None
    }
}

impl UrlQueue {
    fn due_in(&self, is_ending: bool) -> Duration {
        let Some(Post { message, raised, .. }) = self.posts.front() else { return Duration::MAX };
        let is_missing = |snapshot: String| !Path::new(&snapshot).exists();
        if raised.is_some_and(|raised| raised.elapsed() < SNAPSHOT_WAIT)
            && message.dated().event.snapshot.is_some_and(is_missing)
        {
            return POLL;
        }
        let retry = self.retry.map(|(at, pause)| at + if is_ending { FIRST_RETRY } else { pause });
        retry.max(self.busy_until).map_or(Duration::ZERO, |due| due - Instant::now())
    }

    /// Takes the outcome of posting the first alert, and says whether that is done with. One that the
    /// server keeps failing on is given up only once it has taken another.
    fn settle(&mut self, outcome: &Result<(), Failure>) -> bool {
        let (now, Some(mut post)) = (Instant::now(), self.posts.pop_front()) else { return false };
        let pause =
            self.retry.take().map_or(FIRST_RETRY, |(_, pause)| LONGEST_RETRY.min(pause * 2));
        let Err(Failure { fault, retry_after, .. }) = outcome else {
            self.last_delivery = Some(now);
            return true;
        };
        let is_at_fault = post.set_back.is_some() && post.set_back < self.last_delivery;
        match fault {
            FailureKind::Refused => return true,
            FailureKind::Failed if is_at_fault => return true,
            FailureKind::Failed if post.failures + 1 >= MAX_FAILURES => {
                self.posts.push_back(Post { set_back: Some(now), ..post });
            }
            FailureKind::Failed | FailureKind::Away => {
                post.failures += u32::from(*fault == FailureKind::Failed);
                self.posts.push_front(post);
            }
        }
        (self.retry, self.busy_until) = (Some((now, pause)), retry_after.map(|time| now + time));
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The alerts, of two, that are done with after these answers, and whether each was delivered.
    fn settled(answers: impl IntoIterator<Item = Option<FailureKind>>) -> Vec<(u64, bool)> {
        let post = |number| {
            let message = EventMessage::sample(number);
            Post { number, message, raised: None, failures: 0, set_back: None }
        };
        let mut queue = UrlQueue { posts: [0, 1].map(post).into(), ..UrlQueue::default() };
        let settle = |fault: Option<FailureKind>| {
            let number = queue.posts[0].number;
            let failure =
                |fault| Failure { fault, cause: String::new(), answer: None, retry_after: None };
            queue
                .settle(&fault.map(failure).map_or(Ok(()), Err))
                .then_some((number, fault.is_none()))
        };
        answers.into_iter().filter_map(settle).collect()
    }

    #[test]
    fn an_outage_loses_no_alert_and_one_bad_alert_blocks_no_other() {
        let after = |fault, times, rest: [_; 2]| {
            settled(std::iter::repeat_n(Some(fault), times).chain(rest))
        };
        assert_eq!(after(FailureKind::Away, 1000, [None, None]), [(0, true), (1, true)]);
        assert_eq!(after(FailureKind::Failed, 1000, [None, None]), [(0, true), (1, true)]);
        assert_eq!(
            after(FailureKind::Failed, 10, [None, Some(FailureKind::Failed)]),
            [(1, true), (0, false)]
        );
        assert_eq!(settled([Some(FailureKind::Refused), None]), [(0, false), (1, true)]);
    }
}
