//! Paths as people type them where no shell tidies them first.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};

/// The file or folder that a typed `path` means: a leading `~` or `$HOME` is the home folder.
/// A URL is refused, and as it may hold a password the error does not repeat it.
pub fn local_path(path: &Path) -> Result<PathBuf> {
    refuse_url(path)?;
    let mut parts = path.iter();
    let first = parts.next().and_then(|first| first.to_str()).unwrap_or_default();
    // The text is cut, as joining the parts again would lose the `/` that marks a folder.
    let rest = path.to_str().and_then(|text| text.strip_prefix(first));
    if matches!(first, "~" | "$HOME" | "${HOME}") {
        let home = dirs::home_dir();
        let mut home = home.ok_or_else(|| Error::usage("there is no home folder; set HOME"))?;
        match rest {
            Some(rest) => home.as_mut_os_string().push(rest),
            None => home.extend(parts),
        }
        Ok(home)
    } else if first.starts_with(['~', '$']) && rest != Some("") && !Path::new(first).exists() {
        Err(Error::usage(format!(
            "only `~` and `$HOME` are expanded, not `{first}`; write the path in full, or \
             `./{first}` for a folder of that name"
        )))
    } else {
        Ok(path.to_owned())
    }
}

/// What a source's typed `uri` means: the same, but for the home folder at the start of a path.
pub(super) fn source_uri(uri: String) -> Result<String> {
    if !["~/", "$HOME/", "${HOME}/"].iter().any(|home| format!("{uri}/").starts_with(home)) {
        return Ok(uri);
    }
    Ok(local_path(Path::new(&uri))?.to_string_lossy().into_owned())
}

/// The scheme of a URL, even of one that has lost a slash.
fn scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.trim_start().split_once(":/")?;
    let is_word = scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    let is_folder = || Path::new(&format!("{scheme}:")).is_dir();
    (is_word && (rest.starts_with('/') || !is_folder())).then_some(scheme)
}

/// Whether `text` reads as a camera's address, with or without its scheme. Such text may hold a
/// password, so no error repeats it.
pub(crate) fn is_like_address(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let follows = |first, then| text.split_once(first).is_some_and(|(_, rest)| rest.contains(then));
    let is_server = |server: &str| match server.split_once(':') {
        Some((host, port)) => {
            port.parse::<u16>().is_ok() && (host.contains('.') || !host.contains(char::is_numeric))
        }
        None => server.parse::<Ipv4Addr>().is_ok(),
    };
    scheme(&text).is_some()
        || follows(':', '@')
        || follows('?', '=')
        || ["password=", "passwd=", "pass=", "pwd=", "pw="].iter().any(|key| text.contains(key))
        || text.split_once('/').is_some_and(|(server, _)| is_server(server))
}

pub(super) fn refuse_url(path: &Path) -> Result<()> {
    match scheme(&path.to_string_lossy()) {
        Some(scheme) => Err(Error::usage(format!(
            "expected the path of a file or folder on this machine, not a URL ({scheme}://...)"
        ))),
        None => Ok(()),
    }
}

/// Refuses an output that is a video device, or that would be created among the devices.
pub(super) fn refuse_device(path: &Path) -> Result<()> {
    let Some(name) = path.strip_prefix("/dev").ok().and_then(|rest| rest.iter().next()) else {
        return Ok(());
    };
    let is_video = name == "v4l" || name.as_encoded_bytes().starts_with(b"video");
    if is_video || !Path::new("/dev").join(name).exists() {
        let path = path.display();
        return Err(Error::usage(format!("{path} names a device; expected a file or a folder")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn an_output_is_no_url_and_no_device() {
        let check = |path: &str| Config { save: Some(path.into()), ..Config::default() }.check();
        for (path, words) in [
            ("rtsp:/x/y", "not a URL"),
            ("/dev/video10", "names a device"),
            ("/dev//no-such/a.mp4", "names a device"),
        ] {
            assert!(check(path).unwrap_err().to_string().contains(words), "{path}");
        }
        for path in ["/dev/null", "/dev/shm/new/", "/devices/a", "a/12:/b", "12:30/a.mp4"] {
            check(path).unwrap();
        }
    }

    #[test]
    fn addresses_are_told_from_paths() {
        let addresses = "cam.test/flv?user=a&p=b cam:1935/live/key 10.0.0.1/key rtsp:/cam/key \
                         me:pw@cam cam/user=a_password=b";
        assert!(addresses.split(' ').all(is_like_address));
        let paths = "a.mp4 day=3/a.mp4 12:30/a.mp4 why?.mp4 clip@2x.mp4 /mnt/10.0.0.1/a.mp4";
        assert!(!paths.split(' ').any(is_like_address));
    }
}
