//! Where data for stdout goes. A program may keep it apart from descriptor 1, on which NVIDIA's
//! libraries print.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::OnceLock;

static MOVED: OnceLock<File> = OnceLock::new();

/// From now on, outputs named `-`, `/dev/stdout` or the like go to `file` and not to descriptor 1.
/// Returns the file in use, which is that of the first call.
pub fn set_stdout(file: File) -> &'static File {
    MOVED.get_or_init(|| file)
}

/// What `-` means.
pub fn stdout() -> Box<dyn Write + Send> {
    match MOVED.get() {
        Some(file) => Box::new(file),
        None => Box::new(io::stdout()),
    }
}

/// The path to open for the output `path`: itself, unless it names a stdout that has moved.
pub fn destination(path: &Path) -> Cow<'_, Path> {
    match MOVED.get() {
        Some(file) if names_descriptor_1(path) => {
            Cow::Owned(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
        }
        _ => Cow::Borrowed(path),
    }
}

fn names_descriptor_1(path: &Path) -> bool {
    let follow = |link: &std::path::PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let lists_ours = |folder: &Path| {
        let both = (fs::canonicalize(folder), fs::canonicalize("/proc/self"));
        matches!(both, (Ok(folder), Ok(own)) if folder.starts_with(&own) && folder.ends_with("fd"))
    };
    // The kernel gives up on a loop of links at the same number.
    let mut links = std::iter::successors(std::path::absolute(path).ok(), follow).take(40);
    links.any(|link| link.ends_with("1") && link.parent().is_some_and(lists_ours))
}
