//! Keeps a second run from a file that this one is going to write.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use super::identity::resolve;
use crate::base::files;
use crate::model::sha256_hex;

/// A path that is this run's until this is dropped.
///
/// A lock needs a file, and none is made before the first result. So the claim is a name in Linux's
/// abstract socket namespace, which leaves nothing behind after a kill. The lock that
/// [`files::create`] takes later also reaches other containers and machines.
#[derive(Debug)]
pub struct Claim {
    _name: Option<UnixDatagram>,
}

impl Claim {
    /// Any number of runs may write to a pipe or a device.
    pub fn new(path: &Path) -> io::Result<Self> {
        if path.is_file() {
            files::reserve(&File::options().write(true).open(path)?)?;
        } else if path.exists() {
            return Ok(Self { _name: None });
        }
        // Containers that share a network may mean different files by one path.
        let root = Path::new("/").metadata()?.dev().to_ne_bytes();
        let key = [&root, resolve(path).as_os_str().as_encoded_bytes()].concat();
        let name = SocketAddr::from_abstract_name(format!("framepipe/{}", sha256_hex(&key)))?;
        match UnixDatagram::bind_addr(&name) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => Err(files::taken()),
            // A sandbox may allow no sockets; the lock still holds.
            bound => Ok(Self { _name: bound.ok() }),
        }
    }
}
