//! live page
