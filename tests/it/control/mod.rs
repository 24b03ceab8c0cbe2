//! Changes while running.
