//! FFI: keeps stdout for data. NVIDIA's libraries print on descriptor 1, so that is pointed at
//! stderr, and data goes to a copy of what it was.
#![allow(unsafe_code)]

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use crate::{Error, Result};

/// The stdout that the process was started with.
pub struct Stdout(&'static File);

impl Stdout {
    /// Call it once, before any library is loaded.
    pub fn reserve() -> Result<Self> {
        let failed = |error| Error::failure(format!("cannot keep stdout for data: {error}"));
        let data = io::stdout().as_fd().try_clone_to_owned().map_err(failed)?;
        // SAFETY: both descriptors are open for as long as the process runs, and stay so.
        if unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } < 0 {
            return Err(failed(io::Error::last_os_error()));
        }
        Ok(Self(crate::base::files::set_stdout(data.into())))
    }

    /// Writes a command's answer. A reader that has gone is no error.
    pub fn print(&mut self, text: impl Display) -> Result<()> {
        match self.0.write_all(format!("{}\n", text.to_string().trim_end()).as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::failure(format!("cannot write to stdout: {error}")))
            }
            _ => Ok(()),
        }
    }
}
