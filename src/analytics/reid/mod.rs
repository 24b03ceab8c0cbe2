//! Re-identification: lasting ids from appearance, as a layer after the motion tracker.
//!
//! Each of a source's frames goes to the [`Chooser`], which says what to embed, and then, with
//! those vectors, to the [`Identifier`]. They share nothing, so the first may run far ahead.

mod calibration;
mod chooser;
mod clock;
mod follower;
mod gallery;
mod identifier;
mod sighting;
#[cfg(test)]
mod tests;

pub use chooser::Chooser;
pub use identifier::{DEFAULT_SECONDS, Identifier};
