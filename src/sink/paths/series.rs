//! Numbered files beside an output: a video's parts, and what earlier runs wrote.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::base::files::{self, resolve};

/// The number of `name` among the numbered files of `path`: 7 for `door-00007.mp4`.
pub fn number_in_series(path: &Path, name: &OsStr) -> Option<u32> {
    let (name, stem) = (Path::new(name), path.file_stem()?.as_encoded_bytes());
    let number = name.file_stem()?.as_encoded_bytes().strip_prefix(stem)?.strip_prefix(b"-")?;
    str::from_utf8(number).ok()?.parse().ok().filter(|_| name.extension() == path.extension())
}

/// `door-00001.mp4` for `door.mp4`, numbered past every such file, so that a restart overwrites
/// nothing and the names stay in order when old files are deleted.
pub fn next_in_series(path: &Path) -> PathBuf {
    let number = |entry: fs::DirEntry| number_in_series(path, &entry.file_name());
    let neighbours = fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten();
    let next = u64::from(neighbours.filter_map(number).max().unwrap_or(0)) + 1;
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{next:05}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

/// Gives what an earlier run left at `path` the next number.
pub fn set_aside(path: &Path) -> io::Result<()> {
    if !files::is_own_file(path) || path.metadata()?.len() == 0 {
        return Ok(());
    }
    files::spare_store(path).map_err(io::Error::other)?;
    let file = File::options().write(true).open(path)?;
    files::reserve(&file)?;
    let earlier = if path.is_symlink() { resolve(path) } else { path.to_owned() };
    let aside = next_in_series(&earlier);
    fs::rename(&earlier, &aside)?;
    log::info!("the earlier {} is kept as {}", path.display(), aside.display());
    Ok(())
}
