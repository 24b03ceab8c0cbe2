//! Finding and making GStreamer elements, and naming the package that a missing one is in.

mod native;

use gst::glib;
use gst::prelude::*;
pub use native::reserve_static_tls;

use super::error::{Context, Error, Result};

/// Debian and Ubuntu packages, with the elements and media types that need them.
pub const PACKAGES: &[(&str, &[&str])] = &[
    ("gstreamer1.0-plugins-base", &["appsink", "appsrc", "parsebin"]),
    (
        "gstreamer1.0-plugins-good",
        &["qtdemux", "mp4mux", "rtspsrc", "souphttpsrc", "v4l2src", "jpegdec"],
    ),
    ("gstreamer1.0-plugins-bad", &["h264parse", "h265parse", "tsdemux"]),
    ("gstreamer1.0-libav", &["avdec_h264", "avdec_h265"]),
];

/// Starts GStreamer. Call it before any thread makes an element.
pub fn init() -> Result<()> {
    // GLib deadlocks if one thread registers a type that has interfaces while another sets up a
    // class that names it (GLib's issue 541). These are all such types in GIO's network classes and
    // libsoup 3's, which cameras that start together would race for.
    gio::Socket::ensure_type();
    gio::SocketAddress::ensure_type();
    gio::InetSocketAddress::ensure_type();
    gst::init().context("cannot start GStreamer")
}

/// Makes an element, or says what to install.
pub fn make(name: &str) -> Result<gst::Element> {
    gst::ElementFactory::make(name).build().map_err(|_| {
        if let Some(factory) = gst::ElementFactory::find(name) {
            return does_not_load(&factory);
        }
        let package = PACKAGES.iter().find(|(_, elements)| elements.contains(&name));
        let remedy = match package {
            Some((package, _)) => format!("install {package}"),
            None if name == "rtspclientsink" => "install gstreamer1.0-rtsp".into(),
            None if name.starts_with("nv") => "on a Jetson, install nvidia-l4t-gstreamer".into(),
            None => "reinstall libgstreamer1.0-0".into(),
        };
        Error::failure(format!("the GStreamer element {name} is missing; {remedy}"))
    })
}

/// The error for an element that is installed but cannot be made, with the loader's reason.
fn does_not_load(factory: &gst::ElementFactory) -> Error {
    let file = factory.plugin().and_then(|plugin| plugin.filename());
    let reason = file.and_then(|file| gst::Plugin::load_file(file).err());
    Error::failure(format!(
        "the GStreamer element {} is installed but does not load: {}",
        factory.name(),
        reason.map_or("GST_DEBUG=2 shows why".into(), |reason| reason.to_string())
    ))
}

/// Makes an element, with those of `settings` that this version of it takes.
pub fn element(name: &str, settings: &[(&str, &str)]) -> Result<gst::Element> {
    let element = make(name)?;
    settings.iter().for_each(|(key, value)| set_if_present(&element, key, value));
    Ok(element)
}

/// A pipeline that takes longer to stop has hung.
const STOP_TIME: std::time::Duration = std::time::Duration::from_secs(10);

/// A pipeline that stops when this is dropped. If an element hangs, it is left behind, so its
/// callbacks must hold nothing that the end of a run waits for.
#[derive(Default)]
pub struct OwnedPipeline(pub gst::Pipeline);

impl std::ops::Deref for OwnedPipeline {
    type Target = gst::Pipeline;

    fn deref(&self) -> &gst::Pipeline {
        &self.0
    }
}

impl OwnedPipeline {
    /// A pipeline of `elements`, and the pad through which the caller's thread feeds it.
    pub fn driven(elements: &[gst::Element]) -> Result<(Self, gst::Pad)> {
        let (pipeline, entrance) = (Self::default(), gst::Pad::new(gst::PadDirection::Src));
        let added = pipeline.add_many(elements).and_then(|()| gst::Element::link_many(elements));
        added.and_then(|()| entrance.set_active(true)).context("GStreamer")?;
        entrance.link(&pad(&elements[0], "sink")?).context("GStreamer")?;
        Ok((pipeline, entrance))
    }

    /// Starts it on a thread of its own, as an element may block for any time while it opens. That
    /// thread then tells `on_started` whether it has.
    pub fn start(
        &self,
        on_started: impl FnOnce(&gst::Pipeline, bool) + Send + 'static,
    ) -> Result<()> {
        let pipeline = self.0.clone();
        let start = move || {
            on_started(&pipeline, pipeline.set_state(gst::State::Playing).is_ok());
            if pipeline.is_locked_state() {
                let _ = pipeline.set_state(gst::State::Null);
            }
        };
        super::sync::spawn("start", start).map(drop)
    }
}

impl Drop for OwnedPipeline {
    fn drop(&mut self) {
        // This tells a start that comes after the stop to undo itself.
        self.0.set_locked_state(true);
        let (pipeline, (stopping, stopped)) = (self.0.clone(), crossbeam_channel::bounded::<()>(0));
        let stop = move || {
            let _ = pipeline.set_state(gst::State::Null);
            drop(pipeline);
            drop(stopping);
        };
        if super::sync::spawn("stop", stop).is_err() {
            let _ = self.0.set_state(gst::State::Null);
        } else if stopped.recv_timeout(STOP_TIME).is_err_and(|error| error.is_timeout()) {
            log::warn!("a GStreamer element did not stop in {STOP_TIME:?}, and is left behind");
        }
    }
}

/// The error for media that no installed element reads.
pub fn unreadable(caps: &gst::CapsRef) -> Error {
    let media = media_type(caps);
    let is_container = caps.structure(0).is_some_and(|all| all.get("systemstream") == Ok(true));
    let package = match media {
        "video/quicktime"
        | "application/x-3gp"
        | "video/x-matroska"
        | "video/webm"
        | "video/x-msvideo"
        | "video/x-flv"
        | "video/x-vp8"
        | "video/x-vp9"
        | "image/jpeg"
        | "application/x-rtp"
        | "multipart/x-mixed-replace" => "gstreamer1.0-plugins-good",
        "video/mpegts"
        | "video/x-av1"
        | "application/x-hls"
        | "application/dash+xml"
        | "application/mxf" => "gstreamer1.0-plugins-bad",
        "video/mpeg" if is_container => "gstreamer1.0-plugins-bad",
        "application/ogg" | "video/ogg" | "video/x-theora" => "gstreamer1.0-plugins-base",
        "video/x-ms-asf" => "gstreamer1.0-plugins-ugly",
        _ => "gstreamer1.0-libav",
    };
    Error::failure(format!("no GStreamer plugin reads {media}; install {package}"))
}

/// Such as `video/x-h264`.
pub fn media_type(caps: &gst::CapsRef) -> &str {
    caps.structure(0).map_or("", |structure| structure.name().as_str())
}

/// The installed elements of a kind that are fit for automatic use, best first.
pub fn factories(kind: gst::ElementFactoryType) -> Vec<gst::ElementFactory> {
    let mut found: Vec<_> =
        gst::ElementFactory::factories_with_type(kind, gst::Rank::MARGINAL).into_iter().collect();
    found.sort_by_cached_key(|factory| (std::cmp::Reverse(factory.rank()), factory.name()));
    found
}

/// Sets a property from its text form, if the element has it and takes that value. Properties come
/// and go between releases, those of NVIDIA's elements most of all.
pub fn set_if_present(element: &gst::Element, name: &str, value: impl ToString) {
    let Some(property) = element.find_property(name) else { return };
    let (text, kind, flags) = (value.to_string(), property.value_type(), property.flags());
    let is_settable = flags.contains(glib::ParamFlags::WRITABLE)
        && !flags.contains(glib::ParamFlags::CONSTRUCT_ONLY);
    // GStreamer would read -1 as the largest unsigned number.
    let wraps = text.starts_with('-')
        && [glib::Type::U8, glib::Type::U32, glib::Type::U_LONG, glib::Type::U64].contains(&kind);
    match glib::Value::deserialize(&text, kind) {
        Ok(value) if is_settable && !wraps && native::allows(&property, &value) => {
            element.set_property_from_value(name, &value);
        }
        _ => log::debug!("{} does not take {name}={text}", element.name()),
    }
}

/// A sink that takes frames as fast as they come.
pub fn app_sink() -> Result<gst_app::AppSink> {
    let sink = make("appsink")?;
    for property in ["sync", "async", "enable-last-sample"] {
        sink.set_property(property, false);
    }
    sink.downcast().map_err(|_| Error::failure("appsink is not GStreamer's own"))
}

/// An element that lets only `caps` through.
pub fn filter(caps: &gst::Caps) -> Result<gst::Element> {
    let filter = make("capsfilter")?;
    filter.set_property("caps", caps);
    Ok(filter)
}

/// The pad `name`, which an element of its kind always has.
pub fn pad(element: &impl IsA<gst::Element>, name: &str) -> Result<gst::Pad> {
    let missing = || Error::failure(format!("{} has no {name} pad", element.as_ref().name()));
    element.static_pad(name).ok_or_else(missing)
}

/// Those of an element of ours with the pads `sink` and `src`, for caps in their text form.
pub fn pad_templates(sink: &str, src: &str) -> Vec<gst::PadTemplate> {
    let pads = [("sink", gst::PadDirection::Sink, sink), ("src", gst::PadDirection::Src, src)];
    let template = |(name, direction, caps): (_, _, &str)| {
        gst::PadTemplate::new(name, direction, gst::PadPresence::Always, &caps.parse().ok()?).ok()
    };
    pads.into_iter().filter_map(template).collect()
}

/// Lets `change` see each buffer that passes `pad`.
pub fn on_buffer(
    pad: &gst::Pad,
    change: impl Fn(&gst::Pad, &mut gst::Buffer) + Send + Sync + 'static,
) {
    pad.add_probe(gst::PadProbeType::BUFFER, move |pad, info| {
        info.buffer_mut().into_iter().for_each(|buffer| change(pad, buffer));
        gst::PadProbeReturn::Ok
    });
}

/// Lets `change` see each event that passes `pad` on its way downstream.
pub fn on_event(
    pad: &gst::Pad,
    change: impl Fn(&gst::Pad, &mut gst::Event) + Send + Sync + 'static,
) {
    pad.add_probe(gst::PadProbeType::EVENT_DOWNSTREAM, move |pad, info| {
        info.event_mut().into_iter().for_each(|event| change(pad, event));
        gst::PadProbeReturn::Ok
    });
}

/// A pad that takes anything and passes `taken` its buffers, and one that is ready to push to it.
#[cfg(test)]
pub fn linked_pads(
    prepare: impl Fn(&gst::Pad),
    taken: crossbeam_channel::Sender<gst::Buffer>,
) -> [gst::Pad; 2] {
    let input = gst::Pad::builder(gst::PadDirection::Sink).event_function(|_, _, _| true);
    let input = input.chain_function(move |_, _, buffer| {
        taken.send(buffer).map(|()| gst::FlowSuccess::Ok).map_err(|_| gst::FlowError::Error)
    });
    let (source, input) = (gst::Pad::new(gst::PadDirection::Src), input.build());
    prepare(&input);
    source.set_active(true).and(input.set_active(true)).unwrap();
    source.link(&input).unwrap();
    source.push_event(gst::event::StreamStart::new("test"));
    source.push_event(gst::event::Segment::new(&gst::FormattedSegment::<gst::ClockTime>::new()));
    [source, input]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_types_that_cameras_race_for_are_registered_at_the_start() {
        init().unwrap();
        for name in ["GSocket", "GSocketAddress", "GInetSocketAddress"] {
            assert!(glib::Type::from_name(name).is_some(), "{name}");
        }
    }

    #[test]
    fn a_value_that_the_element_does_not_take_is_skipped() {
        gst::init().unwrap();
        let settings = [("num-buffers", "7"), ("blocksize", "9"), ("absent", "1")];
        let source = element("fakesrc", &settings).unwrap();
        for (name, value) in [("num-buffers", "-2"), ("num-buffers", "many"), ("blocksize", "-1")] {
            set_if_present(&source, name, value);
        }
        assert_eq!(source.property::<i32>("num-buffers"), 7);
        assert_eq!(source.property::<u32>("blocksize"), 9);
    }
}
