//! FFI: memory on a board, where the GPU shares it with the CPU: how much is left, and whether
//! kernels should read frames in place.
#![allow(unsafe_code)]

use std::fmt;

use super::driver::{DeviceBuffer, Event, PinnedBuffer, Stream, mapped_address};
use super::kernels::{DeviceRows, FrameView};
use super::machine::Machine;
use super::wait::sleep_until;
use crate::base::error::{Context, Result};
use crate::base::geometry::Size;
use crate::base::tensor::DType;
use crate::config::MemoryMode;
use crate::frame::layout::Layout;
use crate::frame::nv12;
use crate::frame::preprocess::Preprocess;

const FRAME: Size = Size::new(1920, 1080);
/// The two ways take turns, so that a GPU whose clock is still rising favours neither.
const ROUNDS: usize = 5;
const FRAMES_A_ROUND: u8 = 3;

/// The GPU's time to turn one 1080p host frame into a model's input, in milliseconds.
#[derive(Debug, Clone, Copy)]
pub struct MemoryTimes {
    /// The kernel reads pinned memory, which a Jetson's GPU does not cache.
    pub mapped_ms: f32,
    /// The frame is copied to device memory first.
    pub uploaded_ms: f32,
}

impl fmt::Display for MemoryTimes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mapped_ms, uploaded_ms } = self;
        write!(f, "a 1080p frame takes {mapped_ms:.2} ms mapped and {uploaded_ms:.2} ms uploaded")
    }
}

/// Whether kernels read host frames in place. Left to choose, a board takes the faster way.
pub fn maps_frames(
    mode: MemoryMode,
    integrated: bool,
    time: impl FnOnce() -> Result<MemoryTimes>,
) -> Result<bool> {
    match mode {
        MemoryMode::Mapped => Ok(true),
        MemoryMode::Upload => Ok(false),
        _ if integrated => time().map(|times| times.mapped_ms < times.uploaded_ms),
        _ => Ok(false),
    }
}

impl Machine {
    /// The memory that the GPU can still be given. On a board the driver leaves out the page cache,
    /// which the kernel gives up on demand.
    pub(super) fn available_bytes(&self) -> Result<usize> {
        let meminfo = self.gpu.integrated.then(|| std::fs::read_to_string("/proc/meminfo").ok());
        Ok(with_page_cache(self.gpu.free_bytes()?, &meminfo.flatten().unwrap_or_default()))
    }

    /// Times both ways for a model whose input is `input`, on 30 frames in all.
    pub fn time_memory(&self, input: Size) -> Result<MemoryTimes> {
        let _bound = self.gpu.bind()?;
        let trial = Trial::new(self, input).context("timing the memory")?;
        // SAFETY: the trial is kept until its stream is idle, or else for ever.
        let times = unsafe { trial.run() }.context("timing the memory");
        if let Err(error) = sleep_until(|| trial.stream.is_idle()) {
            std::mem::forget(trial);
            return Err(error);
        }
        times.inspect(|times| log::debug!("memory: {times}"))
    }
}

fn with_page_cache(free_bytes: usize, meminfo: &str) -> usize {
    let line = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let kib = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<usize>().ok());
    free_bytes.max(kib.unwrap_or(0) << 10)
}

/// One NV12 frame, and what preprocessing it needs.
struct Trial<'a> {
    machine: &'a Machine,
    stream: Stream,
    how: Preprocess,
    layout: Layout,
    frame: PinnedBuffer,
    upload: DeviceBuffer,
    view: DeviceBuffer,
    input: DeviceBuffer,
}

impl<'a> Trial<'a> {
    fn new(machine: &'a Machine, size: Size) -> Result<Self> {
        let (gpu, luma, values) = (&machine.gpu, FRAME.area(), 3 * size.area());
        Ok(Self {
            machine,
            stream: Stream::new(gpu)?,
            how: Preprocess::plain(size),
            layout: Layout { components: nv12(FRAME), ..Layout::rgb(FRAME) },
            frame: PinnedBuffer::new(gpu, luma * 3 / 2)?,
            upload: DeviceBuffer::new(gpu, luma * 3 / 2)?,
            view: DeviceBuffer::new(gpu, size_of::<FrameView>())?,
            input: DeviceBuffer::new(gpu, values * size_of::<f32>())?,
        })
    }

    /// Each way's best round.
    ///
    /// # Safety
    /// `self` must live until its stream is idle.
    unsafe fn run(&self) -> Result<MemoryTimes> {
        let mut best = MemoryTimes { mapped_ms: f32::INFINITY, uploaded_ms: f32::INFINITY };
        for _ in 0..ROUNDS {
            // SAFETY: the caller's promise.
            let (mapped, uploaded) = unsafe { (self.round(true)?, self.round(false)?) };
            best.mapped_ms = best.mapped_ms.min(mapped);
            best.uploaded_ms = best.uploaded_ms.min(uploaded);
        }
        Ok(best)
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn round(&self, mapped: bool) -> Result<f32> {
        let (Self { stream, how, layout, frame, .. }, gpu) = (self, &self.machine.gpu);
        let pixels = if mapped { mapped_address(frame)? } else { self.upload.address() };
        let view = FrameView::new(pixels, layout, &how.placement(layout, FRAME.into()));
        let input = DeviceRows { address: self.input.address(), dtype: DType::Float32, frames: 1 };
        let (begun, ended) = (Event::new(gpu, true)?, Event::new(gpu, true)?);
        // SAFETY: each buffer has the size that `new` gave it for this, and the caller keeps them.
        // The view is in pageable memory, which the driver has read by the time that it returns.
        unsafe {
            stream.upload(bytemuck::bytes_of(&view), self.view.address())?;
            stream.record(&begun)?;
            for _ in 0..FRAMES_A_ROUND {
                if !mapped {
                    stream.upload(frame, pixels)?;
                }
                self.machine.kernels.preprocess(stream, self.view.address(), how, input)?;
            }
        }
        stream.record(&ended)?;
        sleep_until(|| ended.has_passed())?;
        Ok(ended.milliseconds_since(&begun)? / f32::from(FRAMES_A_ROUND))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_board_that_is_left_to_choose_times_the_memory_and_it_takes_the_faster() {
        let mapped_takes = |mapped_ms| move || Ok(MemoryTimes { mapped_ms, uploaded_ms: 2.0 });
        assert!(maps_frames(MemoryMode::Auto, true, mapped_takes(1.0)).unwrap());
        assert!(!maps_frames(MemoryMode::Auto, true, mapped_takes(3.0)).unwrap());
        let never = || panic!("it was timed");
        assert!(!maps_frames(MemoryMode::Auto, false, never).unwrap());
        assert!(!maps_frames(MemoryMode::Upload, true, never).unwrap());
        assert!(maps_frames(MemoryMode::Mapped, false, never).unwrap());
    }

    #[test]
    fn the_page_cache_counts_as_available() {
        let meminfo = "MemFree:          102400 kB\nMemAvailable:    2097152 kB\nCached: 9 kB\n";
        assert_eq!(with_page_cache(100 << 20, meminfo), 2 << 30);
        assert_eq!(with_page_cache(100 << 20, ""), 100 << 20);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn gpu_times_mapped_and_uploaded_frames() {
        let times = Machine::open(0).unwrap().time_memory(Size::new(640, 640)).unwrap();
        println!("{times}");
        assert!([times.mapped_ms, times.uploaded_ms].iter().all(|ms| ms.is_normal() && *ms > 0.0));
    }
}
