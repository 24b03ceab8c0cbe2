//! An RTSP client that takes only the video, and keeps it fresh.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use gst::prelude::*;

use crate::base::USER_AGENT;
use crate::base::error::Result;
use crate::base::plugins::{make, on_buffer, pad, set_if_present};
use crate::base::sync::lock;
use crate::source::address::remote::Remote;
use crate::source::bus::{BusEvent, Cause, Fault};
use crate::source::plan::SourcePlan;

/// How long a packet that is out of order is waited for. Packets in order are not delayed.
const REORDER: Duration = Duration::from_millis(200);

/// How long a decoder has to shorten a backlog.
const CATCHING_UP: Duration = Duration::from_secs(1);

pub fn source(remote: &Remote, plan: &SourcePlan) -> Result<gst::Element> {
    let source = make("rtspsrc")?;
    source.set_property("location", remote.location());
    // mediamtx keeps a client that calls itself GStreamer waiting for a second.
    set_if_present(&source, "user-agent", USER_AGENT);
    log_in(&source, remote);
    if let Some(trust) = plan.trust.clone() {
        source.connect("accept-certificate", false, move |values| {
            Some(trust.judge_alone(&values[1..]).into())
        });
    }
    set_if_present(&source, "protocols", if plan.udp { "udp" } else { "tcp" });
    set_if_present(&source, "latency", REORDER.as_millis());
    set_if_present(&source, "tcp-timeout", plan.timeout.as_micros());
    let limit = plan.reconnects.then_some(plan.timeout + REORDER);
    source.connect("new-manager", false, move |values| {
        values[1].get::<gst::Element>().ok()?.connect("new-jitterbuffer", false, move |values| {
            let queue = values[1].get().ok()?;
            // Otherwise the first frames wait out `REORDER`, and then come all at once.
            set_if_present(&queue, "faststart-min-packets", 2);
            let _ = limit_backlog(&queue, limit?);
            None
        });
        None
    });
    source.connect("select-stream", false, |values| {
        let caps = values[2].get::<gst::Caps>().ok();
        let media = caps.and_then(|caps| caps.structure(0)?.get::<String>("media").ok());
        Some(media.is_none_or(|media| media == "video").into())
    });
    Ok(source)
}

/// Gives `source` the login for as long as no redirect has led it to another server.
fn log_in(source: &gst::Element, remote: &Remote) {
    let Some(login) = remote.login.clone() else { return };
    let remote = remote.clone();
    source.connect("before-send", false, move |values| {
        if let Ok(source) = values[0].get::<gst::Element>() {
            let location = source.property::<Option<String>>("location").unwrap_or_default();
            let login = remote.is_server_of(&location).then_some(&login);
            source.set_property("user-id", login.map(|(user, _)| user));
            source.set_property("user-pw", login.map(|(_, password)| password));
        }
        Some(true.into())
    });
}

/// Fails the connection when packets wait longer than `limit` for a decoder that is not catching up,
/// as one does that was only slow to open. Packets cannot be dropped without damage, and behind a
/// slow decoder they would pile up for minutes.
fn limit_backlog(queue: &gst::Element, limit: Duration) -> Result<()> {
    let start = Instant::now();
    // RTP has no use for a buffer's offset, so that carries its time of arrival.
    on_buffer(&pad(queue, "sink")?, move |_, packet| {
        packet.make_mut().set_offset(start.elapsed().as_millis() as u64);
    });
    // When the wait was last noted to be over the limit, and how long it was.
    let noted = Mutex::new(None::<(Instant, Duration)>);
    pad(queue, "src")?.add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
        let arrival = info.buffer().map(|packet| Duration::from_millis(packet.offset()));
        let waited = arrival.map_or(Duration::ZERO, |it| start.elapsed().saturating_sub(it));
        let noted = &mut *lock(&noted);
        let before = noted.take_if(|(at, _)| waited <= limit || at.elapsed() >= CATCHING_UP);
        if waited > limit {
            noted.get_or_insert((Instant::now(), waited));
        }
        if before.is_none_or(|(_, before)| waited < before) {
            return gst::PadProbeReturn::Ok;
        }
        let text = "decoding is slower than the camera: use a hardware decoder or a smaller stream";
        BusEvent::Failed(Fault::new(Cause::Access, text)).post_at(pad);
        gst::PadProbeReturn::Remove
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;
    use crate::source::bus;

    /// How a second and a half of packets end when the decoder `takes` so many milliseconds over
    /// the one of each number.
    fn behind_a_decoder(takes: fn(u64) -> u64) -> BusEvent {
        gst::init().unwrap();
        let description = "audiotestsrc is-live=true num-buffers=75 samplesperbuffer=160 ! mulawenc \
            ! rtppcmupay ! rtpjitterbuffer name=queue ! fakesink name=decoder async=false";
        let pipeline: gst::Pipeline = gst::parse::launch(description).unwrap().downcast().unwrap();
        limit_backlog(&pipeline.by_name("queue").unwrap(), Duration::from_millis(300)).unwrap();
        let count = AtomicU64::default();
        on_buffer(&pad(&pipeline.by_name("decoder").unwrap(), "sink").unwrap(), move |_, _| {
            std::thread::sleep(Duration::from_millis(takes(count.fetch_add(1, Relaxed))));
        });
        let events = bus::events(&pipeline);
        pipeline.set_state(gst::State::Playing).unwrap();
        let end = events.recv().unwrap();
        pipeline.set_state(gst::State::Null).unwrap();
        end
    }

    #[test]
    fn a_backlog_that_grows_past_the_limit_fails_the_connection() {
        let end = behind_a_decoder(|_| 100);
        assert!(
            matches!(&end, BusEvent::Failed(fault) if fault.text.contains("slower")),
            "{end:?}"
        );
    }

    #[test]
    fn a_decoder_that_is_slow_only_to_open_catches_up() {
        let end = behind_a_decoder(|number| if number == 0 { 1200 } else { 0 });
        assert!(matches!(end, BusEvent::Ended), "{end:?}");
    }
}
