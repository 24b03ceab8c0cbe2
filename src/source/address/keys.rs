//! The keys of a `[[source]]`: which values they take, and which sources heed them.

use std::path::Path;

use super::Address;
use super::remote::Remote;
use crate::base::error::{Error, Result};
use crate::base::geometry::MAX_SIDE;
use crate::config::SourceConfig;

/// The sources that heed `fps`.
pub const RATED: &str = "USB and CSI cameras, snapshot URLs, folders of images and raw video";

/// A sentence for each key that is set and means nothing to this kind of source.
pub fn without_effect(source: &SourceConfig, address: &Address, reconnects: bool) -> Vec<String> {
    let remote = |test: fn(&Remote) -> bool| address.remote().is_some_and(test);
    let is_device = matches!(address, Address::V4l2(_) | Address::Csi(_));
    let is_images = matches!(address, Address::Images(_));
    let is_local = address.path().is_some();
    let may_be_snapshot = reconnects && remote(|url| url.is_http() && !url.is_playlist());
    let logs_in = remote(|url| !matches!(url.server.scheme(), "srt" | "udp"));
    let is_camera = reconnects || address.is_camera();
    let is_timed = is_camera || remote(|url| url.is_http());
    let (devices, logins) = ("USB and CSI cameras", "addresses such as rtsp:// and http://");
    let keys = [
        ("width", source.width.is_some() && !is_device, devices),
        ("height", source.height.is_some() && !is_device, devices),
        ("fps", source.fps.is_some() && !(is_device || is_local || may_be_snapshot), RATED),
        ("files", source.files.is_some() && !address.path().is_some_and(Path::is_dir), "folders"),
        ("transport", source.transport.is_some() && !remote(|url| url.is_rtsp()), "RTSP"),
        ("username", source.username.is_some() && !logs_in, logins),
        ("password", source.password.is_some() && !logs_in, logins),
        ("password_env", source.password_env.is_some() && !logs_in, logins),
        (
            "ca_file",
            source.ca_file.is_some() && !remote(|url| url.is_encrypted()),
            "rtsps://, https:// and rtmps://",
        ),
        ("timeout_seconds", source.timeout_seconds.is_some() && !is_timed, "cameras"),
        ("time_from_name", source.time_from_name.is_some() && is_camera, "recordings"),
        ("start_time", source.start_time.is_some() && is_camera, "recordings"),
        ("live", source.live == Some(true) && is_images, "videos"),
    ];
    let found = keys.into_iter().filter(|(_, is_idle, _)| *is_idle);
    found.map(|(key, _, users)| idle(key, users)).collect()
}

pub fn idle(key: &str, users: &str) -> String {
    format!("`{key}` has no effect on this source; it is for {users}")
}

pub fn check(source: &SourceConfig) -> Result<()> {
    let side = |side: Option<u32>| side.is_none_or(|side| (1..=MAX_SIDE).contains(&side));
    if !side(source.width) || !side(source.height) {
        Err(Error::usage(format!("width and height must be from 1 to {MAX_SIDE}")))
    } else if source.timeout_seconds.is_some_and(|it| !(0.1..=3600.0).contains(&it)) {
        Err(Error::usage("timeout_seconds must be from 0.1 to 3600"))
    } else {
        Ok(())
    }
}
