//! Models: their files, what they expect, and how to read their outputs.
