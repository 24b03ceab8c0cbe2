//! What the first release wrote still loads and replays whole.
