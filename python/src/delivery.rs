//! One frame's results. Nothing is converted until it is asked for.

use std::sync::Arc;

use framepipe::report::{Detection, FrameReport};
use framepipe::{Frame, Painter, Picture, Size};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyCapsule, PyDict};

use crate::dlpack::Tensor;
use crate::pixels::Pixels;
use crate::{exception, json, usage};

#[pyclass(frozen, skip_from_py_object)]
#[derive(Clone)]
pub struct Delivery {
    pub delivery: Arc<framepipe::Delivery>,
    /// For the lines and zones to draw.
    pub config: Arc<framepipe::Config>,
}

#[pymethods]
impl Delivery {
    /// Makes one again from what `report`, `counts`, `picture` and `is_tracking` gave.
    #[new]
    fn new(report: &str, counts: &str, pixels: Option<Pixels>, track: bool) -> PyResult<Self> {
        let frame = pixels.map(|pixels| pixels.image().map(|image| image.to_frame()));
        let frame = frame.transpose().map_err(exception)?;
        let mut delivery =
            framepipe::Delivery::new(serde_json::from_str(report).map_err(usage)?, frame);
        delivery.counts = serde_json::from_str(counts).map_err(usage)?;
        let mut config = framepipe::Config::default();
        config.track = track;
        Ok(Self { delivery: delivery.into(), config: config.into() })
    }

    /// The source's name, the frame's number and its time.
    fn position(&self) -> (&str, u64, f64) {
        let FrameReport { source, frame, pts_ms, .. } = &self.delivery.report;
        (source, *frame, *pts_ms)
    }

    fn report(&self) -> PyResult<String> {
        json(&self.delivery.report)
    }

    fn counts(&self) -> PyResult<String> {
        json(&self.delivery.counts)
    }

    fn is_tracking(&self) -> bool {
        self.config.is_tracking()
    }

    fn boxes<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        self.column(py, |found| found.bbox.into_iter().flat_map(f32::to_ne_bytes))
    }

    fn scores<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        self.column(py, |found| found.score.to_ne_bytes())
    }

    fn classes<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        self.column(py, |found| i64::from(found.class).to_ne_bytes())
    }

    fn tracks<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        self.column(py, |found| found.track.map_or(-1, u64::cast_signed).to_ne_bytes())
    }

    fn picture(&self, py: Python<'_>) -> PyResult<Option<HostPicture>> {
        let picture = self.delivery.frame.as_ref().map(|frame| py.detach(|| frame.to_picture()));
        Ok(picture.transpose().map_err(exception)?.map(HostPicture::from))
    }

    fn plot(&self, py: Python<'_>, longest_side: u32) -> PyResult<HostPicture> {
        self.frame()?;
        let painter = || Painter::new(&self.config, &self.delivery.report.source);
        let picture = py.detach(|| painter().picture(&self.delivery, longest_side));
        picture.map(HostPicture::from).map_err(exception)
    }

    fn device(&self) -> PyResult<Option<u32>> {
        Ok(self.frame()?.device())
    }

    /// A new picture, on the GPU of that number or else on the host.
    fn dlpack<'py>(
        &self,
        py: Python<'py>,
        device: Option<u32>,
        is_versioned: bool,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let frame = self.frame()?;
        let tensor = py.detach(|| match device {
            Some(device) => frame.to_device_picture().map(|picture| {
                Tensor::new(picture.address() as usize, picture.size(), Some(device), picture)
            }),
            None => frame
                .to_picture()
                .map(HostPicture::from)
                .map(|picture| Tensor::new(picture.address, picture.size, None, picture)),
        });
        tensor.map_err(exception)?.into_capsule(py, is_versioned)
    }
}

impl Delivery {
    fn frame(&self) -> PyResult<&Frame> {
        let missing = || usage("the result has no picture; pass images=True to get pictures");
        self.delivery.frame.as_ref().ok_or_else(missing)
    }

    fn column<'py, B: IntoIterator<Item = u8>>(
        &self,
        py: Python<'py>,
        bytes: impl Fn(&Detection) -> B,
    ) -> Bound<'py, PyByteArray> {
        PyByteArray::new(
            py,
            &Vec::from_iter(self.delivery.report.detections.iter().flat_map(bytes)),
        )
    }
}

/// The owner of an array's pixels. NumPy keeps it for as long as the array or a view of it.
#[pyclass(frozen)]
struct HostPicture {
    address: usize,
    size: Size,
    _rgb: Vec<u8>,
}

impl From<Picture> for HostPicture {
    fn from(picture: Picture) -> Self {
        let (size, mut rgb) = (picture.size(), picture.into_rgb());
        Self { address: rgb.as_mut_ptr().expose_provenance(), size, _rgb: rgb }
    }
}

#[pymethods]
impl HostPicture {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (array, is_read_only) = (PyDict::new(py), false);
        array.set_item("version", 3)?;
        array.set_item("typestr", "|u1")?;
        array.set_item("shape", (self.size.height, self.size.width, 3))?;
        array.set_item("data", (self.address, is_read_only))?;
        Ok(array)
    }
}
