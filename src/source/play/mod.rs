//! Playing a source to its end: from its pipeline or its files to its outlet.

pub mod feed;
pub mod folder;
pub mod images;
mod linger;
mod motion;
pub mod pace;
pub mod session;
pub mod skip;
pub mod split;
mod tap;
pub mod video;
