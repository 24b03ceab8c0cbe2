//! A user's own `gst:` pipeline: building it, and telling what it reads.

use gst::prelude::*;

use super::Input;
use crate::base::error::{Error, Result};
use crate::config::SourceConfig;
use crate::source::address::local::is_stored;
use crate::source::address::{Address, file_uri, refuse_file_scheme, secret_words};

/// The name of the element that ends the pipeline.
const EXIT: &str = "framepipe-exit";

/// What a pipeline's frames come from. With several sources, the last kind among them counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceKind {
    /// It gives frames faster than their time, and can be read again.
    Recording,
    /// It ends, and can be read only once.
    Pipe,
    /// A camera that goes on until it is stopped.
    Camera,
    /// A camera that ends after `num-buffers`.
    Counted,
}

pub fn open(description: &str) -> Result<Input> {
    // Pipelines written for OpenCV end in a sink of their own.
    let ours = match description.rsplit_once('!') {
        Some((rest, last)) if last.trim_start().starts_with("appsink") => rest,
        _ => description,
    };
    let whole = format!("{ours} ! identity name={EXIT}");
    let parsed = gst::parse::launch_full(&whole, None, gst::ParseFlags::FATAL_ERRORS);
    let pipeline = parsed.map_err(|error| {
        // The parser quotes what it stumbled on, which could be any piece of a password.
        Error::usage(if !secret_words(description).is_empty() {
            "the gst: pipeline is not valid; gst-launch-1.0 will say why".to_owned()
        } else if error.matches(gst::ParseError::NoSuchElement) {
            format!("{error}; check the spelling, or install its gstreamer1.0-plugins package")
        } else {
            format!("the gst: pipeline is not valid: {error}")
        })
    })?;
    let pipeline = pipeline.downcast::<gst::Pipeline>().ok();
    let input = pipeline.and_then(|all| Some(Input::new(all.clone(), all.by_name(EXIT)?)));
    input.ok_or_else(|| Error::usage("the gst: pipeline is empty"))
}

pub fn nature(description: &str) -> Result<SourceKind> {
    let elements = open(description)?.pipeline.children();
    // A source that is a bin is not always flagged as a source.
    let is_source = |element: &&gst::Element| {
        let templates = element.pad_template_list();
        element.sink_pads().is_empty()
            && templates.iter().all(|pad| pad.direction() == gst::PadDirection::Src)
    };
    Ok(elements.iter().filter(is_source).map(nature_of).max().unwrap_or(SourceKind::Camera))
}

fn nature_of(source: &gst::Element) -> SourceKind {
    let name = source.factory().map(|factory| factory.name()).unwrap_or_default();
    let is_live = property(source, "is-live");
    let by_place = |place: String| match Address::parse(&SourceConfig::new(&*place)).ok()? {
        Address::Network(remote) if remote.is_recording() => Some(SourceKind::Recording),
        Address::File(path) if !is_stored(&path) => Some(SourceKind::Pipe),
        address => address.path().map(|_| SourceKind::Recording),
    };
    match &*name {
        "fdsrc" => Some(SourceKind::Pipe),
        "dataurisrc" => Some(SourceKind::Recording),
        "videotestsrc" | "gltestsrc" | "audiotestsrc" => {
            (is_live == Some(false)).then_some(SourceKind::Recording)
        }
        _ if is_live == Some(true) => None,
        _ => place(source).and_then(by_place),
    }
    .unwrap_or(match property(source, "num-buffers") >= Some(0_i32) {
        true => SourceKind::Counted,
        false => SourceKind::Camera,
    })
}

/// The local files that the pipeline's elements name. Some are patterns for several.
pub fn paths(description: &str) -> Result<Vec<std::path::PathBuf>> {
    let pipeline = open(description)?.pipeline;
    let elements = Vec::from_iter(pipeline.iterate_recurse().into_iter().flatten());
    let mut places = elements.iter().filter_map(place);
    places.try_for_each(|place| refuse_file_scheme(&place))?;
    let readers = elements
        .into_iter()
        .filter(|element| !element.element_flags().contains(gst::ElementFlags::SINK));
    let path = |element: gst::Element| match property::<i32>(&element, "fd") {
        Some(descriptor) => Some(format!("/dev/fd/{descriptor}").into()),
        None => place(&element)
            .and_then(|place| file_uri(&place).or((!place.contains("://")).then(|| place.into()))),
    };
    Ok(readers.filter_map(path).collect())
}

fn place(element: &gst::Element) -> Option<String> {
    property(element, "location").or_else(|| property(element, "uri"))
}

fn property<T: for<'a> gst::glib::value::FromValue<'a>>(
    element: &gst::Element,
    name: &str,
) -> Option<T> {
    element.find_property(name).and_then(|_| element.property_value(name).get().ok())
}
