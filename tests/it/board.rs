//! What a board's first run needs besides decoding: a clean stdout, and small models by name.

mod stdout;
