//! What a GStreamer pipeline reports, as a channel of plain events.

use crossbeam_channel::Receiver;
use gst::glib;
use gst::prelude::*;
use gst_video::VideoDecoder;
use gst_video::gst_base::BaseParse;

use crate::base::error::Error;

/// The name of the messages that carry our own events.
const OURS: &str = "framepipe";
const BAD_AV1: &str = "Failed to decode frame";

/// What decides whether another try can help.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The video could not be parsed or decoded.
    Data,
    /// The file, device or server could not be reached or read.
    Access,
    /// The server refused the login.
    Login,
    /// A limit, a missing plugin, or no video at all.
    Permanent,
}

/// Why a pipeline stopped.
#[derive(Debug, Clone)]
pub struct Fault {
    pub cause: Cause,
    /// May hold a password until [`super::address::Address::scrub`] has seen it.
    pub text: String,
    /// Where a web server had redirected the request that failed.
    pub redirect: Option<String>,
    /// With which a web server refused access.
    pub http_status: Option<u32>,
}

#[derive(Debug, Clone, glib::Boxed)]
#[boxed_type(name = "FramepipeEvent")]
pub enum BusEvent {
    /// The first frame was decoded.
    Started,
    Ended,
    /// An element skipped data that it could not read.
    Damage,
    Failed(Fault),
}

/// The fault for an error that no other try can mend.
pub fn permanent(error: Error) -> Fault {
    Fault::new(Cause::Permanent, error)
}

impl Fault {
    pub fn new(cause: Cause, text: impl ToString) -> Self {
        Self { cause, text: text.to_string(), redirect: None, http_status: None }
    }

    pub fn nothing_decoded() -> Self {
        Self::new(Cause::Data, "it has no frame that can be decoded")
    }

    /// Reports the fault from inside a pipeline.
    pub fn post(self, element: &impl IsA<gst::Element>) {
        BusEvent::Failed(self).post(element);
    }

    fn of(message: &gst::message::Error) -> Self {
        let error = message.error();
        let debug = message.debug().unwrap_or_default();
        // The first line of the debug text is a place in GStreamer's source.
        let detail = debug.lines().nth(1).unwrap_or_default().trim_end_matches('.');
        // A playlist's demuxer puts such a place in the message too, before the last line.
        let words =
            error.message().trim_end().lines().last().unwrap_or_default().trim_end_matches('.');
        let from = |kind: glib::Type| message.src().is_some_and(|source| source.type_().is_a(kind));
        let is_http = glib::Type::from_name("GstSoupHTTPSrc").is_some_and(from);
        if error.matches(gst::ResourceError::NotAuthorized) {
            let redirect = message.details().and_then(|all| all.get("http-redirect-uri").ok());
            Self {
                redirect,
                http_status: message.details().and_then(|all| all.get("http-status-code").ok()),
                ..Self::new(Cause::Login, "the server refused the username or password")
            }
        } else if detail.starts_with("Failed to connect") {
            Self::new(Cause::Access, "cannot connect")
        } else if is_http && detail.ends_with("reason error (-5)") {
            // The HTTP client says no more than that, and blames the data.
            Self::new(Cause::Access, "cannot connect, or the connection broke")
        } else if error.matches(gst::StreamError::WrongType) && from(BaseParse::static_type()) {
            Self::nothing_decoded()
        } else if error.matches(gst::StreamError::TypeNotFound)
            || error.matches(gst::StreamError::WrongType)
        {
            Self::new(Cause::Data, "not a video or an image in any known format")
        } else {
            let is_data = from(VideoDecoder::static_type()) || error.is::<gst::StreamError>();
            let cause = if is_data { Cause::Data } else { Cause::Access };
            match detail {
                "" => Self::new(cause, words),
                _ if detail.to_lowercase().starts_with(&words.to_lowercase()) => {
                    Self::new(cause, detail)
                }
                _ => Self::new(cause, format!("{words} ({detail})")),
            }
        }
    }
}

impl BusEvent {
    /// Reports the event as that of the element that has `pad`.
    pub fn post_at(self, pad: &gst::Pad) {
        pad.parent_element().inspect(|element| self.post(element));
    }

    /// Reports the event from inside a pipeline.
    pub fn post(self, element: &impl IsA<gst::Element>) {
        let details = gst::Structure::builder(OURS).field("event", self).build();
        let _ = element.post_message(gst::message::Application::new(details));
    }

    fn of(message: &gst::Message) -> Option<Self> {
        use gst::MessageView as View;
        let is_from = |name| message.src().is_some_and(|source| source.type_().name() == name);
        match message.view() {
            // It says no more of a picture that it cannot read.
            View::Qos(_) if is_from("GstJpegDec") => Some(Self::Damage),
            // It goes on with the next frame, or else its demuxer fails too.
            View::Error(error) if is_from("GstAV1Dec") && error.error().message() == BAD_AV1 => {
                Some(Self::Damage)
            }
            View::Eos(_) => Some(Self::Ended),
            View::Error(error) => Some(Self::Failed(Fault::of(error))),
            View::Warning(warning) => {
                let unread = [gst::StreamError::Decode, gst::StreamError::Demux];
                unread.into_iter().any(|kind| warning.error().matches(kind)).then_some(Self::Damage)
            }
            View::Application(ours) => ours.structure()?.get("event").ok(),
            _ => None,
        }
    }
}

/// The pipeline's events. Every other message is dropped as it is posted, so none pile up.
pub fn events(pipeline: &gst::Pipeline) -> Receiver<BusEvent> {
    let (sender, events) = crossbeam_channel::unbounded();
    if let Some(bus) = pipeline.bus() {
        bus.set_sync_handler(move |_, message| {
            if let Some(event) = BusEvent::of(message) {
                let _ = sender.send(event);
            }
            gst::BusSyncReply::Drop
        });
    }
    events
}
