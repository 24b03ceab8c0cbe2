//! Keeps a playlist's address out of the `Referer` of the requests that its demuxer makes.
//!
//! The older demuxers fetch keys and playlists with HTTP clients that are in no pipeline, and give
//! each the URL of the playlist that named it, login and all. Only a tracer gets to see those clients.

use std::sync::Once;

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;

/// From here on, such a client names only the playlist's server, as a browser would.
pub fn cut_to_server() {
    static ONCE: Once = Once::new();
    // GStreamer keeps the tracer, for its hook.
    ONCE.call_once(|| drop(glib::Object::new::<Tracer>()));
}

fn cut(client: &gst::Element) -> Option<()> {
    client.find_property("extra-headers")?;
    let mut headers = client.property_value("extra-headers").get::<gst::Structure>().ok()?;
    let referer = url::Url::parse(headers.get("Referer").ok()?);
    headers.remove_field("Referer");
    if let Ok(url) = referer {
        headers.set("Referer", url.origin().ascii_serialization() + "/");
    }
    client.set_property("extra-headers", headers);
    Some(())
}

glib::wrapper! {
    pub struct Tracer(ObjectSubclass<Hook>) @extends gst::Tracer, gst::Object;
}

#[derive(Default)]
pub struct Hook;

#[glib::object_subclass]
impl ObjectSubclass for Hook {
    const NAME: &str = "FramepipeRefererTracer";
    type Type = Tracer;
    type ParentType = gst::Tracer;
}

impl ObjectImpl for Hook {
    fn constructed(&self) {
        self.parent_constructed();
        self.register_hook(TracerHook::ElementChangeStatePre);
    }
}

impl GstObjectImpl for Hook {}

impl TracerImpl for Hook {
    fn element_change_state_pre(&self, _: u64, element: &gst::Element, change: gst::StateChange) {
        if change == gst::StateChange::ReadyToPaused && element.parent().is_none() {
            cut(element);
        }
    }
}
