//! From pictures to vectors, on a back end of its own.

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, RgbImage};
use rayon::prelude::*;

use crate::backend::cuda::Machine;
use crate::backend::{Answer, BackendPlan, Capacity, Crop, Executor, Request, launch};
use crate::base::error::{Error, Result, Scope};
use crate::base::geometry::Size;
use crate::base::pool::Pool;
use crate::base::report::FrameReport;
use crate::frame::Image;
use crate::frame::layout::Layout;
use crate::model::{Interpreter, ModelSet};

/// The back end's checks keep so many.
const CHECKED_CROPS: usize = 2;

pub struct Embedder {
    /// A request bears its picture's position.
    executor: Executor<usize>,
    interpreter: Interpreter,
    capacity: Capacity,
    pool: Pool,
    size: Size,
}

impl Embedder {
    /// Without a `machine`, it runs on the CPU.
    pub fn open(model: &Path, machine: Option<&Machine>, plan: &BackendPlan) -> Result<Self> {
        let plan = BackendPlan { contexts: Some(1), ..plan.clone() };
        let (backend, specs) = launch::open_alone(machine, ModelSet::embedder(model)?, plan)?;
        let capacity = backend.capacity();
        let embedder = Self {
            executor: Executor::new([backend]),
            interpreter: Interpreter::new(&specs, false),
            pool: Pool::new(capacity.batch, capacity.allocator.clone()),
            size: specs[0].picture_size(),
            capacity,
        };
        // To pin memory, or free it, stalls the GPU's other users. So all of it is pinned now.
        let blank = RgbImage::new(embedder.size.width, embedder.size.height);
        let crops = (0..2 * embedder.batch() + CHECKED_CROPS).map(|_| embedder.crop(&blank));
        drop(crops.collect::<Result<Vec<_>>>()?);
        Ok(embedder)
    }

    /// `picture` has the model's size.
    fn crop(&self, picture: &RgbImage) -> Result<Crop> {
        let lease = self.pool.try_take().ok_or_else(|| Error::failure("no slot is free"))?;
        let image = Image::rgb(self.size, 3 * self.size.width as usize, picture)?;
        Ok(Crop::of(image.copy(lease, self.capacity.gpu.clone())?.0, None))
    }

    /// How many pictures it looks at together.
    pub fn batch(&self) -> usize {
        self.capacity.batch
    }

    /// Each one's vector, whose length is 1. It is empty where the model gave NaN.
    pub fn embed(&mut self, pictures: &[RgbImage]) -> Result<Vec<Vec<f32>>> {
        let size @ Size { width, height } = self.size;
        // Scaled here, they all fit the same buffers, and a large photo is averaged and not sampled.
        let scale = |picture| imageops::resize(picture, width, height, FilterType::Triangle);
        let scaled: Vec<_> = pictures.par_iter().map(scale).collect();
        let (mut scaled, mut answers) = (scaled.iter().enumerate(), Vec::new());
        while answers.len() < pictures.len() {
            // One batch waits while another runs.
            for (tag, picture) in scaled.by_ref().take(self.batch() - self.executor.waiting()) {
                let crop = self.crop(picture)?;
                self.executor.push(Request { crop, model: 0, tag });
            }
            let job = self.executor.poll(Duration::from_secs(1));
            answers.extend(job.into_iter().flat_map(|job| job.answers));
        }
        let mut vectors = vec![Vec::new(); pictures.len()];
        for Answer { tag, outputs } in answers {
            let mut report = FrameReport::default();
            match self.interpreter.fill(&Layout::rgb(size), size.into(), &outputs?, &mut report) {
                Err(error) if error.scope() == Scope::Frame && self.interpreter.has_decoded() => {
                    log::warn!("{error}; that view cannot be found");
                }
                filled => vectors[tag] = filled.map(|()| report.embedding)?,
            }
        }
        Ok(vectors)
    }
}

/// The upright picture in a file with these bytes.
pub fn picture(bytes: &[u8]) -> ImageResult<RgbImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgb8())
}
