//! The store, reports, and folders of recordings.
