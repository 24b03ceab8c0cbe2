//! Gives a demuxer's first video stream its decoder, once the stream appears.

use std::sync::{Arc, Mutex, Weak};

use gst::prelude::*;

use super::state::SessionState;
use crate::base::plugins::{media_type, pad};
use crate::base::sync::{Stop, lock};
use crate::source::bus::{BusEvent, Cause, Fault, permanent};
use crate::source::decode::decoder::{self, DecoderOptions};
use crate::source::decode::hints::{self, SharedHints};
use crate::source::demuxer;
use crate::source::play::decoders::{Dealer, Ticket};
use crate::source::play::skip::PacketFilter;
use crate::source::play::tap::PacketTap;

/// Connects the first video stream to the sink.
pub struct Linker {
    pub sink: gst_app::AppSink,
    pub needs: DecoderOptions,
    pub hints: SharedHints,
    /// Set if the packets are needed.
    pub tap: Option<PacketTap>,
    pub filter: PacketFilter,
    pub ticket: Weak<Ticket>,
    pub cancel: Stop,
    pub progress: Arc<Mutex<SessionState>>,
}

fn caps(stream: &gst::Pad) -> gst::Caps {
    stream.current_caps().unwrap_or_else(|| stream.query_caps(None))
}

/// Whether `stream` is video, or a container that may hold some and that no plugin opens.
fn is_video(stream: &gst::Pad) -> bool {
    let unopened = [
        "application/x-rtp",
        "application/x-hls",
        "application/dash+xml",
        "application/x-3gp",
        "application/mxf",
        "application/ogg",
        "multipart/x-mixed-replace",
    ];
    let caps = caps(stream);
    let media = media_type(&caps);
    media.starts_with("video/") || media.starts_with("image/") || unopened.contains(&media)
}

impl Linker {
    pub fn attach(self, demuxer: &gst::Element) {
        let shared = Arc::new(self);
        // Sound reaches no sink that would report its end. It may also end before the video appears,
        // and only the demuxer knows that nothing more will.
        let linker = shared.clone();
        demuxer.connect("drained", false, move |_| {
            if lock(&linker.progress).lacks_video() {
                BusEvent::Ended.post(&linker.sink);
            }
            None
        });
        demuxer.connect_pad_added(move |demuxer, stream| {
            let linker = shared.clone();
            if is_video(stream) {
                lock(&linker.progress).has_video = true;
                demuxer::identify(demuxer, stream, move |stream| {
                    linker.link(stream).unwrap_or_else(|fault| fault.post(&linker.sink));
                });
            } else {
                lock(&linker.progress).has_other_streams = true;
                demuxer::discard(demuxer, stream);
            }
        });
    }

    fn link(&self, stream: &gst::Pad) -> Result<(), Fault> {
        let known = lock(&self.progress).entrance.clone();
        let entrance = known.map_or_else(|| self.build(&caps(stream)), Ok)?;
        // It is free again when a new programme or HLS variant replaces the last.
        if !entrance.is_linked() {
            hints::watch_tags(stream, self.hints.clone());
            // The parser and the decoder judge the caps, once they are complete.
            let linked = stream.link_full(&entrance, gst::PadLinkCheck::empty());
            linked.map_err(|error| Fault::new(Cause::Data, error))?;
        }
        Ok(())
    }

    /// Puts whatever `caps` needs in front of the sink, and returns its first pad.
    fn build(&self, caps: &gst::Caps) -> Result<gst::Pad, Fault> {
        let bin = if media_type(caps) != "video/x-raw" {
            let decoder = decoder::build(caps, &self.needs, &self.hints).map_err(permanent)?;
            let ticket = self.ticket.upgrade();
            self.tap.iter().for_each(|tap| tap.attach(&decoder.entrance, ticket.is_some()));
            self.filter.attach(&decoder, caps);
            if let Some(ticket) = ticket {
                let dealer = Dealer::attach(
                    &ticket,
                    &decoder,
                    caps,
                    &self.hints,
                    &self.filter,
                    &self.cancel,
                );
                lock(&self.progress).dealer = dealer.map_err(permanent)?;
            }
            Some(lock(&self.progress).decoder.insert(decoder).bin.clone())
        } else {
            None
        };
        let entrance = bin.as_ref().map_or_else(|| pad(&self.sink, "sink"), |bin| pad(bin, "sink"));
        let entrance = lock(&self.progress).entrance.insert(entrance.map_err(permanent)?).clone();
        if let (Some(bin), Some(pipeline)) = (bin, self.sink.parent().and_downcast::<gst::Bin>()) {
            let added = pipeline.add(&bin).and_then(|()| bin.link(&self.sink));
            let opened = added.and_then(|()| bin.sync_state_with_parent());
            opened.map_err(|_| Fault::new(Cause::Data, "the decoder does not open"))?;
        }
        Ok(entrance)
    }
}
