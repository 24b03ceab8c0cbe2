//! Chooses among the demuxers for HLS and DASH, and keeps the older ones from hanging.

use std::sync::Mutex;

use gst::glib;
use gst::prelude::*;

use super::referer;
use crate::base::sync::lock;

/// Whether the demuxer in an `autoplug-select` signal should read the stream.
///
/// The newer ones fetch only over HTTP, and wait for ever on a playlist that is a file. They also tell
/// every server the playlist's URL, which only HLS can do without. The newer one for HLS fails now and
/// then on a playlist of one segment, and in GStreamer 1.24 it can abort the process on a live one. So
/// it serves only where the older one is not installed, and the others never do.
pub fn suits(signal: &[glib::Value]) -> Option<bool> {
    let (stream, factory): (gst::Pad, gst::ElementFactory) =
        (signal[1].get().ok()?, signal[3].get().ok()?);
    if factory.klass().contains("Adaptive") {
        referer::cut_to_server(&stream, &factory);
    }
    if factory.plugin_name()? != "adaptivedemux2" {
        return Some(true);
    } else if factory.name() != "hlsdemux2" || gst::ElementFactory::find("hlsdemux").is_some() {
        return Some(false);
    }
    let mut origin = gst::query::Uri::new();
    let is_local = stream.query(&mut origin) && origin.uri()?.starts_with("file:");
    Some(!is_local)
}

/// The older demuxers open whatever address a playlist lists. A server's must not have this
/// machine's files read, so `element` gives nothing if it is a source of anything but HTTP there.
pub fn refuse_local_parts(demuxer: &gst::Bin, element: &gst::Element) {
    let Some(client) = element.dynamic_cast_ref::<gst::URIHandler>() else { return };
    let mut origin = gst::query::Uri::new();
    let is_remote = demuxer.static_pad("sink").is_some_and(|input| input.peer_query(&mut origin))
        && origin.uri().is_some_and(|uri| !uri.starts_with("file:") && !uri.starts_with("fd:"));
    let is_allowed = client.protocols().iter().any(|scheme| scheme == "http" || scheme == "data");
    let Some(output) = element.static_pad("src").filter(|_| is_remote && !is_allowed) else {
        return;
    };
    let demuxer = demuxer.downgrade();
    output.add_probe(gst::PadProbeType::BUFFER, move |_, _| {
        if let Some(demuxer) = demuxer.upgrade() {
            let text = "the server's playlist names a file on this machine, which is not read";
            let error = gst::message::Error::builder(gst::StreamError::Demux, text);
            let _ = demuxer.post_message(error.src(&demuxer).build());
        }
        gst::PadProbeReturn::Drop
    });
}

/// From GStreamer 1.20 on, the HTTP clients inside a demuxer share a thread, which reports a refusal
/// such as 404. That takes a lock, which the demuxer holds while it waits for the same thread to
/// fetch the playlist. So the refusal is kept until the client's own thread reports its failure.
pub fn defer_refusals(client: &gst::Element) {
    let is_http = client.factory().is_some_and(|factory| factory.name() == "souphttpsrc");
    let Some(usual) = client.bus().filter(|_| is_http) else { return };
    // Only the words are kept, as the message would keep its client alive.
    let (relay, kept) = (gst::Bus::new(), Mutex::new(None));
    relay.set_sync_handler(move |_, message| {
        if let gst::MessageView::Error(error) = message.view() {
            if let Some(details) = error.details().filter(|all| all.has_field("http-status-code")) {
                *lock(&kept) = Some((error.error(), error.debug(), details.to_owned()));
                return gst::BusSyncReply::Drop;
            }
            let refusal = lock(&kept).take();
            if let (Some((error, debug, details)), Some(client)) = (refusal, message.src()) {
                let refusal = gst::message::Error::builder_from_error(error).src(client);
                let _ =
                    usual.post(refusal.debug_if_some(debug.as_deref()).details(details).build());
            }
        }
        let _ = usual.post(message.clone());
        gst::BusSyncReply::Drop
    });
    client.set_bus(Some(&relay));
}
