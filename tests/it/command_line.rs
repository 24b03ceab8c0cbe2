//! Configs and flags as people type them, signals, and what a run says as it ends.
