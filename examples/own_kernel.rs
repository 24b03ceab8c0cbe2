//! A CUDA kernel of one's own, queued behind the engine. It halves YOLOX's objectness on the GPU,
//! so no score that comes out is over 0.5.
//!
//! `cargo run --release --example own_kernel -- VIDEO YOLOX_MODEL`
#![allow(unsafe_code)]

use std::sync::OnceLock;

use cudarc::driver::{DriverError, result};
use framepipe::config::{ModelConfig, SourceConfig};
use framepipe::{AfterInference, Config, DType, DeviceBatch, Error, Pipeline, Result};

/// `table[row * columns + 4] *= 0.5f`, with a block for each row.
const PTX: &std::ffi::CStr = c"
.version 6.0
.target sm_50
.address_size 64
.visible .entry halve(.param .u64 table, .param .u32 columns) {
    .reg .u32 %row, %columns;
    .reg .u64 %at;
    .reg .f32 %score;
    ld.param.u64 %at, [table];
    ld.param.u32 %columns, [columns];
    mov.u32 %row, %ctaid.x;
    mul.lo.u32 %row, %row, %columns;
    mad.wide.u32 %at, %row, 4, %at;
    ld.f32 %score, [%at + 16];
    mul.f32 %score, %score, 0.5;
    st.f32 [%at + 16], %score;
    ret;
}";

/// Holds the `CUfunction`, which is loaded on first use, when framepipe's context is current.
#[derive(Default)]
struct Halve(OnceLock<Result<usize, DriverError>>);

impl AfterInference for Halve {
    fn enqueue(&self, batch: &DeviceBatch<'_>) -> Result<()> {
        let table = &batch.outputs[0];
        let (DType::Float32, &[_, rows, columns @ (5..)]) =
            (table.info.dtype, &table.info.shape[..])
        else {
            return Err(Error::usage(format!("{} is not YOLOX's float32 table", table.info)));
        };
        // SAFETY: the text is PTX that ends with a NUL, and its module is never unloaded.
        let kernel = self.0.get_or_init(|| unsafe {
            let module = result::module::load_data(PTX.as_ptr().cast())?;
            Ok(result::module::get_function(module, c"halve".into())? as usize)
        });
        let (mut address, mut columns) = (table.address, columns as u32);
        let arguments = &mut [(&raw mut address).cast(), (&raw mut columns).cast()];
        let grid = (batch.frames as u32 * rows as u32, 1, 1);
        // SAFETY: the arguments are the kernel's, and framepipe keeps the table until the stream
        // has passed this.
        let launched = kernel.and_then(|kernel| unsafe {
            result::launch_kernel(kernel as _, grid, (1, 1, 1), 0, batch.stream.cast(), arguments)
        });
        launched.map_err(Error::failure)
    }
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [video, model] = &args[..] else {
        return Err(Error::usage("usage: own_kernel VIDEO YOLOX_MODEL"));
    };
    let mut config = Config::default();
    config.sources = vec![SourceConfig::new(video)];
    config.models = vec![ModelConfig::new(model)];
    config.family = Some("yolox".into());

    let mut best = 0.0;
    for report in Pipeline::with_after_inference(config, Halve::default())?.results() {
        best = report?.detections.iter().map(|found| found.score).fold(best, f32::max);
    }
    println!("the best score is {best}");
    Ok(())
}
