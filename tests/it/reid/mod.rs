//! Re-identification.
