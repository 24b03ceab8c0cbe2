//! The objects in a store, and their pictures. Each reader takes a connection from
//! [`file::snapshot`](super::file::snapshot), and finds nothing in a store of version 1.

mod path;
mod pictures;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(super) use pictures::expire;
pub use pictures::{EmptyScene, Jpeg, View, scene, thumbnail, view};
pub use read::{
    Selection, attributes, begun, count, coverage, each, has_objects, numbers, object, of_event,
};
pub use write::ObjectUpdate;
pub(super) use write::{close_all, write_photo};
