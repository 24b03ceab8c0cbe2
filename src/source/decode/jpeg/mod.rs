//! JPEG, as photos and as video: finding its pictures in a stream, and decoding them on the GPU.

pub mod element;
pub mod framer;
pub mod gpu;
pub mod splitter;
