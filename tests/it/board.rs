//! What a board's first run needs besides decoding: its package, a clean stdout, its libraries, small
//! models by name, batches that it can trust, and its owner's pictures.

mod batches;
mod libraries;
mod models;
mod package;
mod pictures;
mod stdout;
