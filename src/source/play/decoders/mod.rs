//! A source's pool of decoders. A GPU has several, and a stream keeps only one busy.
//!
//! Each of the source's recordings has a [`Ticket`], which is its place in line. Its `dealer` stands
//! where its packets would enter a decoder, and `cut`s them into runs that decode on their own. Each
//! `worker` takes the next run in line, and one thread of the `line` hands the frames back to their
//! recordings, in order. Until then they wait, within the `budget`.

mod budget;
mod cut;
mod entries;
mod run;

mod worker;

mod line;
mod pool;

mod dealer;

pub use dealer::Dealer;
pub use pool::{DecoderPool, Ticket};
