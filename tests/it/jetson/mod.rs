//! The Jetson paths, on stand-ins that are as awkward as the real thing.
