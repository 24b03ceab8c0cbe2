//! Knows a camera by its address. One without a name is called after its place in the list, so a
//! changed list would give it another's totals.

use std::path::Path;

use rusqlite::Connection;

use super::file;
use super::identity::digest;
use super::schema;
use crate::base::error::{Context, Error, Result};

/// Parts of the names of settings whose values may be secret, and may change.
const SECRETS: [&str; 8] = ["pass", "pw", "user", "token", "key", "auth", "secret", "sig"];

/// A source that is no local file.
#[derive(Clone)]
pub struct CameraAddress {
    pub(super) source: String,
    pub(super) digest: String,
    is_named: bool,
}

impl CameraAddress {
    /// `address` is a URL, a device or a pipeline. `is_named` if the user chose `source`.
    pub fn new(source: &str, address: &str, is_named: bool) -> Self {
        let digest = digest(&[without_secrets(address).as_bytes()]);
        Self { source: source.to_owned(), digest, is_named }
    }

    /// The latest first.
    fn stored_names(&self, store: &Connection) -> rusqlite::Result<Vec<String>> {
        if !schema::has_table(store, "addresses")? {
            return Ok(Vec::new());
        }
        let names = "SELECT source FROM addresses WHERE digest = ? ORDER BY rowid DESC";
        store.prepare(names)?.query_map([&self.digest], |row| row.get(0))?.collect()
    }
}

/// Refuses a camera without a name that the store at `path` knows only by another.
pub fn check_cameras(path: &Path, cameras: &[CameraAddress]) -> Result<()> {
    for camera @ CameraAddress { source, digest, .. } in cameras.iter().filter(|it| !it.is_named) {
        let Some(store) = file::snapshot(path)? else { break };
        let names = camera.stored_names(&store).context(path.display())?;
        // One camera may be listed twice, as for two regions.
        let is_free = |name: &&String| {
            !cameras.iter().any(|other| other.source == **name && other.digest == *digest)
        };
        if let Some(name) = names.iter().find(is_free).filter(|_| !names.contains(source)) {
            return Err(Error::usage(format!(
                "the camera that would be `{source}` is `{name}` in {}; to go on with its totals, \
                 give its [[source]] `name = \"{name}\"`, or else a new name",
                path.display()
            )));
        }
    }
    Ok(())
}

/// Leaves out the logins of URLs, and the values of [`SECRETS`].
fn without_secrets(address: &str) -> String {
    let without_login = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest)),
        None => word.to_owned(),
    };
    let address = Vec::from_iter(address.split_whitespace().map(without_login)).join(" ");
    // Each piece is a value, and ends with the next value's name.
    let pieces = Vec::from_iter(address.split('='));
    let name = |at: usize| {
        let found = pieces[at].rsplit_once(|c: char| !c.is_alphanumeric());
        found.filter(|_| at + 1 < pieces.len()).map_or("", |(_, name)| name)
    };
    let is_secret = |at: usize| SECRETS.iter().any(|it| name(at).to_lowercase().contains(it));
    let kept = |at: usize| if at > 0 && is_secret(at - 1) { name(at) } else { pieces[at] };
    Vec::from_iter((0..pieces.len()).map(kept)).join("=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_its_channel_and_loses_its_secrets() {
        for (address, kept) in [
            ("rtsp://me:p@ss@nvr:554/live?channel=2", "rtsp://nvr:554/live?channel=2"),
            (
                "http://nvr/flv?stream=2&user=me&Password=a-b",
                "http://nvr/flv?stream=2&user=Password=",
            ),
            ("rtsp://nvr/user=me_password=x_channel=2", "rtsp://nvr/user=password=channel=2"),
            (
                "rtspsrc location=rtsp://me:x@nvr/2 user-pw=x",
                "rtspsrc location=rtsp://nvr/2 user-pw=",
            ),
        ] {
            assert_eq!(without_secrets(address), kept);
        }
    }
}
