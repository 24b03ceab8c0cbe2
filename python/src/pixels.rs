//! Arrays on their way in.

use std::sync::Mutex;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use framepipe::{Error, Image, Result, Size, Source};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::lock;

/// An array's bytes, its width and height, and whether blue comes first.
#[derive(FromPyObject)]
pub struct Pixels(PyBackedBytes, u32, u32, bool);

impl Pixels {
    pub fn image(&self) -> Result<Image<'_>> {
        let Self(bytes, width, height, is_bgr) = self;
        let read = if *is_bgr { Image::bgr } else { Image::rgb };
        read(Size::new(*width, *height), *width as usize * 3, bytes)
    }
}

type Item = Result<(Pixels, Option<Duration>)>;

/// The way from a Python thread that reads an iterable to a source of the run.
#[pyclass(frozen)]
pub struct Feed {
    pub name: String,
    sender: Mutex<Option<Sender<Item>>>,
    source: Mutex<Option<FedSource>>,
}

#[pymethods]
impl Feed {
    #[new]
    fn new(name: String, is_live: bool) -> Self {
        let (sender, items) = crossbeam_channel::bounded(0);
        let source = FedSource { items, is_live, current: None };
        Self { name, sender: Some(sender).into(), source: Some(source).into() }
    }

    /// Waits until the source takes the frame. False if it takes no more.
    fn send(&self, py: Python<'_>, pixels: Pixels, seconds: Option<f64>) -> bool {
        self.pass(py, Ok((pixels, seconds.map(Duration::from_secs_f64))))
    }

    fn fail(&self, py: Python<'_>, message: &str) {
        self.pass(py, Err(Error::failure(message)));
    }

    fn close(&self) {
        lock(&self.sender).take();
    }
}

impl Feed {
    pub fn take_source(&self) -> Option<FedSource> {
        lock(&self.source).take()
    }

    fn pass(&self, py: Python<'_>, item: Item) -> bool {
        let sender = lock(&self.sender).clone();
        py.detach(|| sender.is_some_and(|sender| sender.send(item).is_ok()))
    }
}

pub struct FedSource {
    items: Receiver<Item>,
    is_live: bool,
    current: Option<Pixels>,
}

impl Source for FedSource {
    fn next(&mut self) -> Result<Option<Image<'_>>> {
        let Some((pixels, time)) = self.items.recv().ok().transpose()? else { return Ok(None) };
        let image = self.current.insert(pixels).image()?;
        Ok(Some(time.map_or(image, |time| image.at(time))))
    }

    fn is_live(&self) -> bool {
        self.is_live
    }
}
