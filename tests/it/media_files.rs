//! Videos and images as people have them.
