//! Frames that are left out on purpose.
