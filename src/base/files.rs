//! Reading users' text files, and writing files that nobody else is writing.

mod identity;
mod stdout;
mod stores;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

pub use identity::{Identity, resolve};
pub use stdout::{destination, set_stdout, stdout};
pub use stores::{beside_store, spare_store, spare_store_parts};

use super::clock;
use super::error::{Context, Error, Result};

/// The largest config or label file.
pub const MAX_TEXT_BYTES: u64 = 1 << 20;

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Reads a small text file: UTF-8, or what its byte-order mark says.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .context(path.display())?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(Error::usage(format!("{}: larger than the limit of 1 MiB", path.display())));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::usage(format!("{}: not UTF-8 text; save it as UTF-8", path.display()))),
    }
}

/// The folder `name` inside the cache, created if need be.
pub fn cache_dir(name: &str) -> Result<PathBuf> {
    let root = std::env::var_os("FRAMEPIPE_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("framepipe")))
        .ok_or_else(|| Error::failure("no home folder for the cache; set FRAMEPIPE_CACHE"))?;
    let dir = root.join(name);
    fs::create_dir_all(&dir).with_context(|| format!("cache folder {}", dir.display()))?;
    Ok(dir)
}

/// Replaces `path` in one step, so that an interruption leaves the old file or none.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    spare_store(path)?;
    let write = || -> std::io::Result<()> {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut file = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| cannot_write(path))
}

/// Opens `path` for writing and empties it, unless it is a store or another run is writing it. It
/// is this run's until it is closed.
pub fn create(path: &Path) -> std::io::Result<File> {
    let file = open(path, false)?;
    if is_own_file(path) {
        file.set_len(0)?;
    }
    Ok(file)
}

/// Like [`create`], but what the file holds stays.
pub fn append(path: &Path) -> std::io::Result<File> {
    open(path, true)
}

fn open(path: &Path, appends: bool) -> std::io::Result<File> {
    spare_store(path).map_err(std::io::Error::other)?;
    let mut options = File::options();
    options.write(true).create(true).append(appends || is_descriptor(path));
    let file = options.open(destination(path))?;
    if is_own_file(path) {
        reserve(&file)?;
    }
    Ok(file)
}

/// Whether the output `path` is a plain file that we open ourselves, and so may empty or move.
pub fn is_own_file(path: &Path) -> bool {
    !is_descriptor(path) && destination(path).is_file()
}

/// The shell has opened such as /dev/stderr, and emptied it if that was wanted.
fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it))
}

/// Removes an output that has come to nothing.
pub fn discard(path: &Path) {
    if is_own_file(path) {
        let _ = fs::remove_file(resolve(path));
    }
}

/// Makes `time_ms` the time at which `path` was written.
pub fn redate(path: &Path, time_ms: i64) {
    if let (Ok(file), Ok(time)) = (File::open(path), clock::timestamp(time_ms).try_into()) {
        let _ = file.set_modified(time);
    }
}

/// Fails if another run is using `file`, and keeps others from it until it is closed.
pub fn reserve(file: &File) -> std::io::Result<()> {
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Err(taken()),
        // Some file systems have no locks, and can be written all the same.
        _ => Ok(()),
    }
}

/// The error for a file that another run has.
pub fn taken() -> std::io::Error {
    std::io::Error::other("another run is using it; stop that one, or choose another path")
}

/// Writes `value` as one line of JSON; `-` is stdout.
pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write_output(path, |target| {
        serde_json::to_writer(&mut *target, value)?;
        writeln!(target)
    })
}

/// Makes a file of what `fill` writes; `-` is stdout, whose reader may have gone.
pub fn write_output(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    spare_store(path)?;
    let write = || -> std::io::Result<()> {
        let target: Box<dyn Write> =
            if is_stdout(path) { stdout() } else { Box::new(create(path)?) };
        let mut target = std::io::BufWriter::new(target);
        let written = fill(&mut target).and_then(|()| target.flush());
        if written.is_err() && !is_stdout(path) {
            discard(path);
        }
        written
    };
    match write() {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        result => result.with_context(|| cannot_write(path)),
    }
}

/// `text` as a cell of CSV: what a spreadsheet would take for a formula gets a `'` in front.
pub fn as_cell(text: &str) -> String {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

/// Waits for other processes to let go of `path`, and holds it until the result is dropped.
pub fn lock_file(path: &Path) -> Result<File> {
    let lock = File::create(path).and_then(|file| file.lock().map(|()| file));
    lock.with_context(|| format!("cannot lock {}", path.display()))
}
