//! real models
