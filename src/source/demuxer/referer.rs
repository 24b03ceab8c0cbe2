//! Keeps a playlist's address out of the requests that its demuxer makes to other servers.
//!
//! The older demuxers fetch keys and playlists with HTTP clients that are in no pipeline, and give
//! each the URL of the playlist that named it, login and all. Only a tracer gets to see those clients.
//! After an empty `BaseURL`, DASH's also puts the playlist's query on every URL, whatever its server.

use std::collections::BTreeSet;
use std::sync::{Mutex, Once};

use gst::glib;
use gst::prelude::*;
use gst::subclass::prelude::*;
use url::Url;

use crate::base::sync::lock;

/// The addresses of DASH playlists, by which a `Referer` is known to be one.
static DASH_PLAYLISTS: Mutex<BTreeSet<Url>> = Mutex::new(BTreeSet::new());

/// From here on, such a client names only the playlist's server, as a browser would. `playlist` is
/// the pad that a demuxer made by `factory` is to read.
pub fn cut_to_server(playlist: &gst::Pad, factory: &gst::ElementFactory) {
    static ONCE: Once = Once::new();
    // GStreamer keeps the tracer, for its hook.
    ONCE.call_once(|| drop(glib::Object::new::<Tracer>()));
    if factory.name() == "dashdemux" {
        let addresses = addresses(playlist);
        lock(&DASH_PLAYLISTS).extend(addresses);
    }
}

/// The URL of what leaves `output`, and where that was redirected to.
fn addresses(output: &gst::Pad) -> Vec<Url> {
    let mut query = gst::query::Uri::new();
    output.query(&mut query);
    [query.uri(), query.redirection().0].iter().flatten().flat_map(|url| Url::parse(url)).collect()
}

fn cut(client: &gst::Element) -> Option<()> {
    client.find_property("extra-headers")?;
    if client.parent().is_some() {
        let mut bins = std::iter::successors(client.parent(), |bin| bin.parent());
        let demuxer = bins.find(|bin| bin.type_().name() == "GstDashDemux")?;
        let playlist = demuxer.downcast_ref::<gst::Element>()?.static_pad("sink")?.peer()?;
        return drop_inherited_query(client, &addresses(&playlist));
    }
    let mut headers = client.property_value("extra-headers").get::<gst::Structure>().ok()?;
    let referer = Url::parse(headers.get("Referer").ok()?);
    headers.remove_field("Referer");
    if let Ok(url) = referer {
        headers.set("Referer", url.origin().ascii_serialization() + "/");
        if lock(&DASH_PLAYLISTS).contains(&url) {
            drop_inherited_query(client, &[url]);
        }
    }
    client.set_property("extra-headers", headers);
    Some(())
}

/// Takes the query off what `client` asks another server for, if all of it is the `playlist`'s.
fn drop_inherited_query(client: &gst::Element, playlist: &[Url]) -> Option<()> {
    // GStreamer changes the order of a query and its escapes, that of a plus sign too.
    let pairs = |url: &Url| {
        let pairs = url.query_pairs().map(|(name, value)| format!("{name}={value}"));
        BTreeSet::from_iter(pairs.map(|pair| pair.replace('+', " ")))
    };
    let location = client.property::<Option<String>>("location")?;
    let url = Url::parse(&location).ok()?;
    let is_own = playlist.iter().any(|own| own.origin() == url.origin());
    if !is_own && pairs(&url).is_subset(&playlist.iter().flat_map(pairs).collect()) {
        client.set_property("location", location.split_once('?')?.0);
    }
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
        if change == gst::StateChange::ReadyToPaused {
            cut(element);
        }
    }
}
