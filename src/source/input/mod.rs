//! The first elements of a source's pipeline, which fetch its bytes. Users' text goes into
//! properties and never into a pipeline description, except in `gst:`, which is one.

pub mod custom;
pub mod file;
pub mod modes;
pub mod network;

use std::fs::File;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::{Arc, Mutex};

use gst::prelude::*;

use super::address::{Address, STDIN};
use super::bus::{Cause, Fault};
use super::demuxer::container::Facts;
use super::plan::Plan;
use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{filter, make, set_if_present};
pub use file::is_stored;
use modes::{USUAL_FPS, USUAL_SIZE};

/// A pipeline that holds a source's first elements.
pub struct Input {
    pub pipeline: gst::Pipeline,
    /// The last of them. Its output is the pad `src`, or one that it adds later.
    pub exit: gst::Element,
    pub facts: Facts,
    /// The camera's mode, where there was a choice.
    pub mode: Option<String>,
    /// The picture, once a web server has answered with only one.
    pub snapshot: Arc<Mutex<Option<Vec<u8>>>>,
    /// The pipeline reads from its descriptor.
    pub _pipe: Option<File>,
}

impl Input {
    pub fn open(plan: &Plan) -> Result<Self, Fault> {
        match &plan.address {
            Address::File(path) | Address::Images(path) => local(path).map_err(hopeless),
            Address::Network(remote) => network::open(remote, plan).map_err(hopeless),
            Address::V4l2(device) => v4l2(device, plan),
            Address::Csi(sensor) => csi(*sensor, plan).map_err(hopeless),
            Address::Custom(description) => custom::open(description).map_err(hopeless),
        }
    }

    pub fn new(pipeline: gst::Pipeline, exit: gst::Element) -> Self {
        Self {
            pipeline,
            exit,
            facts: Facts::default(),
            mode: None,
            snapshot: Arc::default(),
            _pipe: None,
        }
    }

    pub fn of(elements: &[gst::Element]) -> Result<Self> {
        let pipeline = gst::Pipeline::new();
        pipeline.add_many(elements).context("GStreamer")?;
        gst::Element::link_many(elements).context("the device cannot deliver that mode")?;
        Ok(Self::new(pipeline, elements[elements.len() - 1].clone()))
    }
}

pub fn hopeless(error: Error) -> Fault {
    Fault::new(Cause::Hopeless, error)
}

/// Standard input by its descriptor where it cannot be opened anew, as a socket cannot.
fn local(path: &Path) -> Result<Input> {
    let is_stdin = path == Path::new(STDIN);
    if is_stdin && std::io::stdin().is_terminal() {
        return Err(Error::usage("standard input is a terminal; pipe a video into it"));
    }
    file::open(path).or_else(|error| {
        if !is_stdin || is_stored(path) {
            return Err(error);
        }
        Input::of(&[make("fdsrc")?])
    })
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
