//! A source's first elements, in a pipeline that the rest is added to.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use gst::prelude::*;

use crate::base::error::{Context, Result};
use crate::base::plugins::OwnedPipeline;
use crate::source::demuxer::container::Facts;

/// A pipeline that holds a source's first elements.
pub struct Input {
    pub pipeline: OwnedPipeline,
    /// The last of them. Its output is the pad `src`, or one that it adds later.
    pub exit: gst::Element,
    pub facts: Facts,
    /// The camera's mode, where there was a choice.
    pub mode: Option<String>,
    /// Set once a web server's MP4 is known to be cut short.
    pub is_cut: Arc<AtomicBool>,
    /// The picture, once a web server has answered with only one.
    pub snapshot: Arc<Mutex<Option<Vec<u8>>>>,
}

impl Input {
    pub fn new(pipeline: gst::Pipeline, exit: gst::Element) -> Self {
        let (facts, mode, is_cut, snapshot) = Default::default();
        Self { pipeline: OwnedPipeline(pipeline), exit, facts, mode, is_cut, snapshot }
    }

    pub fn of(elements: &[gst::Element]) -> Result<Self> {
        let pipeline = gst::Pipeline::new();
        pipeline.add_many(elements).context("GStreamer")?;
        gst::Element::link_many(elements).context("the device cannot deliver that mode")?;
        Ok(Self::new(pipeline, elements[elements.len() - 1].clone()))
    }
}
