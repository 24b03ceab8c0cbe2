//! Megvii's own ONNX exports of YOLOX (Apache-2.0), trained on COCO. They take BGR from 0 to 255
//! and leave the grid undecoded, which is how the `yolox` family reads their shapes.

use super::download::{PinnedFile, Site};

/// The smallest.
pub const NANO: &str = "yolox-nano";

pub const MODELS: [(&str, PinnedFile); 3] = [
    (
        NANO,
        released(
            "yolox_nano.onnx",
            3_659_407,
            "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
        ),
    ),
    (
        "yolox-tiny",
        released(
            "yolox_tiny.onnx",
            20_219_662,
            "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
        ),
    ),
    (
        "yolox-s",
        released(
            "yolox_s.onnx",
            35_858_002,
            "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
        ),
    ),
];

const fn released(path: &'static str, bytes: u64, sha256: &'static str) -> PinnedFile {
    let address = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0";
    let site = Site { address, mirror_variable: "FRAMEPIPE_YOLOX_MIRROR" };
    PinnedFile { site, path, bytes, sha256 }
}
