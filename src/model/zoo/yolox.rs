//! Megvii's own ONNX exports of YOLOX (Apache-2.0), trained on COCO. They take BGR from 0 to 255
//! and leave the grid undecoded, which is how the `yolox` family reads their shapes.

use super::download::PinnedFile;

/// The smallest.
pub const NANO: PinnedFile = PinnedFile {
    name: "yolox-nano",
    site: "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0",
    mirror_variable: "FRAMEPIPE_YOLOX_MIRROR",
    path: "yolox_nano.onnx",
    bytes: 3_659_407,
    sha256: "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
};
const TINY: PinnedFile = PinnedFile {
    name: "yolox-tiny",
    path: "yolox_tiny.onnx",
    bytes: 20_219_662,
    sha256: "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
    ..NANO
};
const SMALL: PinnedFile = PinnedFile {
    name: "yolox-s",
    path: "yolox_s.onnx",
    bytes: 35_858_002,
    sha256: "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
    ..NANO
};
pub const MODELS: [PinnedFile; 3] = [NANO, TINY, SMALL];
