//! The first elements of a source's pipeline, which fetch its bytes. Users' text goes into
//! properties and never into a pipeline description, except in `gst:`, which is one.

pub mod custom;
mod elements;
mod file;
pub mod modes;
pub mod network;
mod pipe;

use std::io::IsTerminal;
use std::path::Path;

use gst::prelude::*;

use super::address::local::is_stored;
use super::address::{Address, STDIN};
use super::bus::{Cause, Fault, permanent};
use super::plan::SourcePlan;
use crate::base::error::{Error, Result};
use crate::base::plugins::{filter, make, set_if_present};
pub use elements::Input;
use modes::{USUAL_FPS, USUAL_SIZE};

pub fn open(plan: &SourcePlan) -> Result<Input, Fault> {
    match &plan.address {
        Address::File(path) | Address::Images(path) => local(path).map_err(permanent),
        Address::Videos(videos) => local(&videos.folder).map_err(permanent),
        Address::Network(remote) => network::open(remote, plan).map_err(permanent),
        Address::V4l2(device) => v4l2(device, plan),
        Address::Csi(sensor) => csi(*sensor, plan).map_err(permanent),
        Address::Custom(description) => custom::open(description).map_err(permanent),
    }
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
        pipe::watch(make("fdsrc")?, path)
    })
}

fn v4l2(device: &str, plan: &SourcePlan) -> Result<Input, Fault> {
    let source = make("v4l2src").map_err(permanent)?;
    source.set_property("device", device);
    let offered = modes::offered(device).map_err(|error| Fault::new(Cause::Access, error))?;
    let mode = modes::choose(&offered, plan.mode).map_err(permanent)?;
    let input = filter(&mode.caps).and_then(|filter| Input::of(&[source, filter]));
    Ok(Input { mode: Some(mode.to_string()), ..input.map_err(permanent)? })
}

fn csi(sensor: u8, plan: &SourcePlan) -> Result<Input> {
    let source = make("nvarguscamerasrc")?;
    set_if_present(&source, "sensor-id", sensor);
    let caps = gst::Caps::builder("video/x-raw")
        .features(["memory:NVMM"])
        .field("format", "NV12")
        .field("width", plan.mode.width.unwrap_or(USUAL_SIZE.width) as i32)
        .field("height", plan.mode.height.unwrap_or(USUAL_SIZE.height) as i32)
        .field("framerate", modes::fraction(plan.mode.fps.unwrap_or(USUAL_FPS)))
        .build();
    Input::of(&[source, filter(&caps)?])
}
