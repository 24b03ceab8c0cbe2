//! From the config to checked, named sources.

pub mod reads;
