//! What a player tells the user and the source's status.

use super::VideoPlayer;
use crate::source::address::{Address, keys};
use crate::source::bus::{Cause, Fault};
use crate::source::play::session::Session;
use crate::telemetry::SourceState;

impl VideoPlayer<'_> {
    pub(super) fn report_start(&mut self, session: &Session) {
        let decoder = session.progress().decoder.as_ref().map(|it| it.chosen.clone());
        if let Some(notice) = decoder.as_ref().and_then(|it| it.notice.as_ref()) {
            self.say(log::Level::Info, format!("decoding in software: {notice}"));
        }
        if let Some(mode) = &session.input.mode {
            self.say(log::Level::Info, format!("using {mode}"));
        }
        let is_web =
            self.plan.address.remote().is_some_and(|url| url.is_http() && !url.is_playlist());
        if is_web && self.plan.reconnects && self.plan.mode.fps.is_some() {
            self.say(log::Level::Warn, keys::idle("fps", keys::RATED));
        }
        let frames = (!self.plan.reconnects).then(|| session.estimate_frames());
        self.report_running(decoder.map(|it| it.name), frames.flatten());
    }

    pub(super) fn report_running(&mut self, decoder: Option<String>, frames: Option<u64>) {
        if self.outage.take().is_some() {
            log::info!("{}: connected", self.plan.subject);
        }
        let mut status = self.context.stats.status();
        (status.state, status.error, status.decoder) = (SourceState::Running, None, decoder);
        let frames = frames.filter(|_| !self.plan.reconnects);
        status.expected_frames = status.expected_frames.or(self.plan.expected_frames(frames));
    }

    pub(super) fn report_outage(&mut self, fault: &Fault, has_run: bool) {
        let words = self.words(fault);
        if self.outage.as_ref() != Some(&words) {
            log::warn!("{}: {words}; trying again", self.plan.subject);
        }
        self.outage = Some(words);
        let mut status = self.context.stats.status();
        status.state = if has_run { SourceState::Reconnecting } else { SourceState::Connecting };
        (status.error, status.had_outage) = (self.outage.clone(), true);
    }

    /// The run ends, and the camera has given nothing.
    pub(super) fn report_silence(&self) {
        let cause = self.outage.as_deref().unwrap_or("the run ended before it sent one");
        let text = format!("{}: it never gave a frame: {cause}", self.plan.subject);
        log::warn!("{text}");
        self.context.stats.status().error = Some(text);
    }

    pub(super) fn report_damage(&mut self, text: String) {
        self.has_reported_damage = true;
        self.feed.count_damage();
        self.say(log::Level::Warn, text);
    }

    pub(super) fn say(&mut self, level: log::Level, text: String) {
        if !self.said.contains(&text) {
            log::log!(level, "{}: {text}", self.plan.subject);
            self.said.push(text);
        }
    }

    /// A fault's text without secrets, and with the remedy where one is known.
    pub(super) fn words(&self, fault: &Fault) -> String {
        let remedy = match self.plan.address {
            _ if fault.cause == Cause::Permanent => "",
            Address::Csi(_) => {
                "; if the camera is plugged in and has this mode, run `sudo systemctl restart \
                 nvargus-daemon`"
            }
            Address::V4l2(_) if fault.text.contains("llocat") || fault.text.contains("space") => {
                "; the USB bus may be full: use another port, or a lower width, height or fps"
            }
            _ => "",
        };
        self.plan.address.scrub(&fault.text) + remedy
    }
}
