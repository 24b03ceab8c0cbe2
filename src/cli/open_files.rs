//! The limit on open files. GLib aborts the whole process when it meets that limit.

use std::path::Path;

use crate::config::{SourceConfig, Transport};
use crate::{Config, Error, Result};

/// For the process itself, its models and the files that it writes once.
const BASE: u64 = 32;

/// Raises the soft limit to the hard one, and refuses a config that even this cannot hold.
pub fn make_room(config: &Config) -> Result<()> {
    let needed = BASE + config.sources.iter().map(|source| held_by(source, config)).sum::<u64>();
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) if limit < needed => Err(Error::failure(format!(
            "{} sources need about {needed} open files, but the hard limit is {limit}; raise it \
             with `ulimit -n` as root, LimitNOFILE in a systemd unit, or Docker's --ulimit nofile",
            config.sources.len()
        ))),
        Ok(_) => Ok(()),
        Err(error) => {
            log::warn!("cannot raise the limit on open files: {error}");
            Ok(())
        }
    }
}

/// The descriptors that a source and its outputs hold, as measured with GStreamer 1.22.
fn held_by(source: &SourceConfig, config: &Config) -> u64 {
    let path = Path::new(&source.uri);
    let tracks = u64::from(config.mot.is_some());
    let is_image = |path: &Path| path.is_file() && image::ImageFormat::from_path(path).is_ok();
    let mut inside = path.read_dir().into_iter().flatten().flatten();
    if is_image(path) || inside.any(|entry| is_image(&entry.path())) {
        return 1 + tracks;
    }
    let input = if source.transport == Some(Transport::Udp) { 19 } else { 8 };
    let at_once =
        if path.is_dir() { 2 * config.split.unwrap_or(8 / config.sources.len()) } else { 1 };
    input * at_once.max(1) as u64 + tracks + if config.save.is_some() { 5 } else { 0 }
}
