//! Finding objects by words or by example. During a run, the `indexer` gives each thumbnail in the
//! store a vector; a `query` is compared with them all.

// Each module imports only from those above it.
mod vector;

mod likeness;
mod maker;

mod embedder;
mod fragments;
mod hits;
mod stored;

mod archive;
mod backlog;

mod ranking;
mod sheet;

mod indexer;
mod query;

pub use hits::{Hit, Hits};
pub use indexer::{IndexPlan, Indexer, Indexing};
pub use query::{Query, SearchOptions, Searcher, has_vectors, search};

#[cfg(test)]
mod tests;
