//! Keeps a second run from a file that this one reads or is going to write.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use crate::base::files::{self, resolve};
use crate::model::sha256_hex;

/// A path that is this run's until this is dropped.
///
/// A lock needs a file, and none is made before the first result. So the claim is a name in Linux's
/// abstract socket namespace, which leaves nothing behind after a kill. The lock that
/// [`files::create`] takes later also reaches other containers and machines.
#[derive(Debug)]
pub struct Claim {
    _held: Option<OwnedFd>,
}

impl Claim {
    /// Keeps other runs from writing a file that this one reads. Any number may read it.
    pub fn for_reading(path: &Path) -> Self {
        let file = path.is_file().then(|| File::open(path).ok()).flatten();
        Self { _held: file.filter(|file| file.try_lock_shared().is_ok()).map(OwnedFd::from) }
    }

    /// Any number of runs may write to a pipe or a device.
    pub fn new(path: &Path) -> io::Result<Self> {
        if path.is_file() {
            files::reserve(&File::options().write(true).open(path)?)?;
        } else if path.exists() && !path.is_dir() {
            return Ok(Self { _held: None });
        }
        // Containers that share a network may mean different files by one path.
        let root = Path::new("/").metadata()?.dev().to_ne_bytes();
        let key = [&root, resolve(path).as_os_str().as_encoded_bytes()].concat();
        let name = SocketAddr::from_abstract_name(format!("framepipe/{}", sha256_hex(&key)))?;
        match UnixDatagram::bind_addr(&name) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => Err(files::taken()),
            // A sandbox may allow no sockets; the lock still holds.
            bound => Ok(Self { _held: bound.ok().map(OwnedFd::from) }),
        }
    }
}
