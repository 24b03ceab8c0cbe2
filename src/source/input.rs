//! The first elements of a source's pipeline, which fetch its bytes. Users' text goes into
//! properties and never into a pipeline description, except in `gst:`, which is one.

use std::fs::File;

use gst::prelude::*;

use super::address::{Address, Remote, secret_words};
use super::bus::{Cause, Fault};
use super::container::Facts;
pub(super) use super::file::is_stored;
use super::modes::{self, USUAL_FPS, USUAL_SIZE};
use super::plan::Plan;
use super::plugins::{filter, make, set_if_present};
use super::{file, rtsp};
use crate::error::{Context, Error, Result};

/// The name of the element that ends a `gst:` pipeline.
const EXIT: &str = "framepipe-exit";

/// A pipeline that holds a source's first elements.
pub(super) struct Input {
    pub pipeline: gst::Pipeline,
    /// The last of them. Its output is the pad `src`, or one that it adds later.
    pub exit: gst::Element,
    pub facts: Facts,
    /// The camera's mode, where there was a choice.
    pub mode: Option<String>,
    /// The pipeline reads from its descriptor.
    pub _pipe: Option<File>,
}

impl Input {
    pub fn open(plan: &Plan) -> Result<Self, Fault> {
        match &plan.address {
            Address::File(path) | Address::Images(path) => file::open(path).map_err(hopeless),
            Address::Network(remote) => network(remote, plan).map_err(hopeless),
            Address::V4l2(device) => v4l2(device, plan),
            Address::Csi(sensor) => csi(*sensor, plan).map_err(hopeless),
            Address::Custom(description) => custom(description).map_err(hopeless),
        }
    }

    fn new(pipeline: gst::Pipeline, exit: gst::Element) -> Self {
        Self { pipeline, exit, facts: Facts::default(), mode: None, _pipe: None }
    }

    pub fn of(elements: &[gst::Element]) -> Result<Self> {
        let pipeline = gst::Pipeline::new();
        pipeline.add_many(elements).context("GStreamer")?;
        gst::Element::link_many(elements).context("the device cannot deliver that mode")?;
        Ok(Self::new(pipeline, elements[elements.len() - 1].clone()))
    }
}

pub(super) fn hopeless(error: Error) -> Fault {
    Fault::new(Cause::Hopeless, error)
}

fn network(remote: &Remote, plan: &Plan) -> Result<Input> {
    let source = if remote.is_rtsp() {
        rtsp::source(plan)?
    } else if remote.is_http() {
        http(remote, plan)?
    } else {
        return other_protocol(remote);
    };
    source.set_property("location", remote.url.as_str());
    if let Some((user, password)) = &remote.login {
        source.set_property("user-id", user);
        source.set_property("user-pw", password);
    }
    Input::of(&[source])
}

fn http(remote: &Remote, plan: &Plan) -> Result<gst::Element> {
    let source = make("souphttpsrc")?;
    set_if_present(&source, "timeout", plan.timeout.as_secs().max(1));
    if plan.reconnects {
        set_if_present(&source, "retries", 0);
    }
    // MJPEG carries no times, so its frames get those of their arrival.
    if !remote.is_recording() && !remote.is_playlist() {
        set_if_present(&source, "is-live", true);
        set_if_present(&source, "do-timestamp", true);
    }
    Ok(source)
}

/// RTMP, SRT, UDP and whatever else GStreamer has a source for.
fn other_protocol(remote: &Remote) -> Result<Input> {
    let mut url = remote.url.clone();
    if let Some((user, password)) = &remote.login {
        let _ = url.set_username(user).and(url.set_password(Some(password)));
    }
    let source = gst::Element::make_from_uri(gst::URIType::Src, url.as_str(), None);
    Input::of(&[source.map_err(|_| {
        Error::failure(format!(
            "no GStreamer plugin opens this {}:// address; check the spelling, or install \
             gstreamer1.0-plugins-bad",
            url.scheme()
        ))
    })?])
}

fn v4l2(device: &str, plan: &Plan) -> Result<Input, Fault> {
    let source = make("v4l2src").map_err(hopeless)?;
    source.set_property("device", device);
    let offered = modes::offered(device).map_err(|error| Fault::new(Cause::Access, error))?;
    let mode = modes::choose(&offered, plan.wish).map_err(hopeless)?;
    let input = filter(&mode.caps).and_then(|filter| Input::of(&[source, filter]));
    Ok(Input { mode: Some(mode.to_string()), ..input.map_err(hopeless)? })
}

fn csi(sensor: u8, plan: &Plan) -> Result<Input> {
    let source = make("nvarguscamerasrc")?;
    set_if_present(&source, "sensor-id", sensor);
    let caps = gst::Caps::builder("video/x-raw")
        .features(["memory:NVMM"])
        .field("format", "NV12")
        .field("width", plan.wish.width.unwrap_or(USUAL_SIZE.width) as i32)
        .field("height", plan.wish.height.unwrap_or(USUAL_SIZE.height) as i32)
        .field("framerate", modes::fraction(plan.wish.fps.unwrap_or(USUAL_FPS)))
        .build();
    Input::of(&[source, filter(&caps)?])
}

fn custom(description: &str) -> Result<Input> {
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

/// Whether a `gst:` pipeline gives frames faster than their time, and whether it has an end.
pub(super) fn nature(description: &str) -> Result<(bool, bool)> {
    let pipeline = custom(description)?.pipeline;
    let sources: Vec<_> = pipeline.iterate_sources().into_iter().flatten().collect();
    let value = |source: &gst::Element, name| {
        source.find_property(name).map(|_| source.property_value(name))
    };
    let is_recorded =
        |source: &gst::Element| match source.factory().map(|factory| factory.name()).as_deref() {
            Some("filesrc" | "multifilesrc" | "splitmuxsrc") => true,
            Some("videotestsrc") => !source.property::<bool>("is-live"),
            _ => value(source, "uri")
                .and_then(|uri| uri.get::<String>().ok())
                .is_some_and(|uri| uri.starts_with("file:")),
        };
    let is_counted = |source: &gst::Element| {
        value(source, "num-buffers").and_then(|count| count.get::<i32>().ok()) >= Some(0)
    };
    let recorded = !sources.is_empty() && sources.iter().all(is_recorded);
    Ok((recorded, recorded || sources.iter().any(is_counted)))
}
