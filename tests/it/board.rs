//! What a board's first run needs besides decoding: a clean stdout, its libraries, and small models
//! by name.

mod libraries;
mod models;
mod stdout;
