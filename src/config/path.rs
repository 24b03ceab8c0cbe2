//! Paths as people type them where no shell tidies them first.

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

pub(super) fn refuse_url(path: &Path) -> Result<()> {
    let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    match path.to_string_lossy().trim_start().split_once("://") {
        Some((scheme, _)) if is_scheme(scheme) => Err(Error::usage(format!(
            "expected the path of a file or folder on this machine, not a URL ({scheme}://...)"
        ))),
        _ => Ok(()),
    }
}
