//! The first elements of the pipeline of a file, a pipe or a device.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use gst::prelude::*;

use super::{Input, pipe};
use crate::base::error::{Error, Result};
use crate::base::plugins::make;
use crate::source::address::local::is_stored;
use crate::source::demuxer::container::{self, Facts};
use crate::source::demuxer::unread_format;

pub fn open(path: &Path) -> Result<Input> {
    // Opening a pipe that has no writer would otherwise block, deaf to any stop.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    let file = file.map_err(Error::failure)?;
    if !is_stored(path) {
        let source = make("fdsrc")?;
        source.set_property("fd", file.as_raw_fd());
        // It stays open for as long as the element, which may be left behind.
        source.add_weak_ref_notify(move || drop(file));
        return pipe::watch(source, path);
    }
    let len = file.metadata().map_err(Error::failure)?.len();
    let facts = Facts { is_file: true, ..container::examine(&file, len) };
    let mut head = Vec::new();
    file.take(container::HEAD as u64).read_to_end(&mut head).map_err(Error::failure)?;
    if len == 0 {
        return Err(Error::failure("the file is empty"));
    } else if let Some(error) = unread_format(&head) {
        return Err(error);
    } else if facts.lacks_index {
        return Err(Error::failure(
            "the MP4 has no index (moov box); its recording or its copy was cut short",
        ));
    }
    let source = make("filesrc")?;
    source.set_property("location", path.to_string_lossy().as_ref());
    Ok(Input { facts, ..Input::of(&[source])? })
}
