//! Models on objects, and tiles.
