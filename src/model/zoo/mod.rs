//! The models that framepipe can fetch by name.

mod download;

pub use download::sha256_hex;
