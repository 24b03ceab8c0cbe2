//! Who counts: what the models on objects have said of each track, and whether a rule means it.
//!
//! Afterwards, all that will be known is known. In a run an answer may come after the crossing, so
//! an event waits until its verdict is sure.

mod sieve;
#[cfg(test)]
mod tests;
mod traits;
mod verdict;

pub use sieve::Sieve;
pub use traits::{TrackTraits, Traits};
pub use verdict::{LONGEST_WAIT_MS, Wait};
