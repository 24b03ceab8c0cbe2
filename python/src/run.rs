//! A pipeline, and its run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use framepipe::{Frame, Message, Messages, SourceId, Stop};
use pyo3::prelude::*;

use crate::delivery::Delivery;
use crate::pixels::Feed;
use crate::{Config, exception, json, lock, usage};

/// Loading is a step of its own, so that a load which is abandoned writes no file.
#[pyclass(frozen)]
pub struct Pipeline {
    pipeline: Mutex<Option<framepipe::Pipeline>>,
    config: Arc<framepipe::Config>,
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(py: Python<'_>, config: &Config, feeds: Vec<Py<Feed>>) -> PyResult<Self> {
        let config = config.0.clone();
        let pipeline = py.detach(|| {
            framepipe::cli::make_room(&config)?;
            if feeds.is_empty() {
                return framepipe::Pipeline::new((*config).clone());
            }
            let mut builder = framepipe::Pipeline::builder().config((*config).clone());
            for feed in feeds.iter().map(Py::get) {
                if let Some(source) = feed.take_source() {
                    builder = builder.own_source(&feed.name, source);
                }
            }
            builder.build()
        });
        Ok(Self { pipeline: Some(pipeline.map_err(exception)?).into(), config })
    }

    fn start(&self, with_frames: bool) -> PyResult<Run> {
        let pipeline =
            lock(&self.pipeline).take().ok_or_else(|| usage("it was started already"))?;
        let (stop, messages) = (pipeline.stop(), pipeline.messages(with_frames));
        let reader = Reader { messages, config: self.config.clone(), last_frames: HashMap::new() };
        Ok(Run { reader: Arc::new(reader.into()), stop, process: std::process::id() })
    }
}

#[pyclass(frozen)]
pub struct Run {
    reader: Arc<Mutex<Reader>>,
    stop: Stop,
    process: u32,
}

#[pymethods]
impl Run {
    /// The next result, if one comes in about that time.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<Delivery>> {
        // While another thread is busy, getting the GIL back takes 5 ms. So it is kept if it can be.
        if let Some(ready) = self.reader.try_lock().ok().and_then(|mut reader| reader.ready()) {
            return Ok(Some(ready));
        }
        py.detach(|| lock(&self.reader).wait(Duration::from_secs_f64(seconds))).map_err(exception)
    }

    fn stop(&self) {
        self.stop.raise();
    }

    fn has_ended(&self, py: Python<'_>) -> bool {
        py.detach(|| lock(&self.reader).messages.has_ended())
    }

    fn summary(&self, py: Python<'_>) -> PyResult<Option<String>> {
        py.detach(|| lock(&self.reader).messages.summary().map(json).transpose())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // A forked process has none of the threads that dropping the reader waits for.
        if self.process != std::process::id() {
            std::mem::forget(self.reader.clone());
        }
    }
}

struct Reader {
    messages: Messages,
    config: Arc<framepipe::Config>,
    /// The report that a camera was lost shows its last frame again.
    last_frames: HashMap<SourceId, Frame>,
}

impl Reader {
    fn ready(&mut self) -> Option<Delivery> {
        self.messages.try_next().and_then(|message| self.read(message))
    }

    fn wait(&mut self, timeout: Duration) -> framepipe::Result<Option<Delivery>> {
        Ok(self.messages.wait(timeout)?.and_then(|message| self.read(message)))
    }

    fn read(&mut self, message: Message) -> Option<Delivery> {
        match message {
            Message::Result(mut delivery) => {
                if let Some(frame) = &delivery.frame {
                    self.last_frames.insert(delivery.source, frame.clone());
                } else if let Some(frame) = self.last_frames.get(&delivery.source) {
                    let report = delivery.report.clone();
                    let mut again = framepipe::Delivery::new(report, Some(frame.clone()));
                    again.counts = delivery.counts.clone();
                    delivery = Arc::new(again);
                }
                return Some(Delivery { delivery, config: self.config.clone() });
            }
            Message::Ended(source) => drop(self.last_frames.remove(&source)),
            Message::Changed(config) => self.config = config,
            _ => {}
        }
        None
    }
}
