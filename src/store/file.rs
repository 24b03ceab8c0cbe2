//! Opens a store, and leaves any other file alone.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::schema::{self, APPLICATION_ID, VERSION};
use crate::base::error::{Context, Error, Result};

/// How long another program may keep us from reading, or from writing a run's last rows.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// `None` if no run has written there yet.
pub fn read(path: &Path) -> Result<Option<Connection>> {
    if path == Path::new("-") || path.exists() && !path.is_file() {
        return Err(Error::usage(format!("{}: a store must be a file", path.display())));
    }
    let read = || {
        let mut connection = connect(path, OpenFlags::empty())?;
        if lacks_room_for_log(&connection) {
            let uri = gio::prelude::FileExt::uri(&gio::File::for_path(path));
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            connection = Connection::open_with_flags(format!("{uri}?immutable=1"), flags)
                .map_err(Error::failure)?;
        }
        Ok(is_ours(&connection, path)?.then_some(connection))
    };
    let opened: Result<_> = if path.exists() { read() } else { Ok(None) };
    opened.context(path.display())
}

/// A copy of a store that was in use still asks for a log, which cannot be made in a folder that is
/// read-only. While it has none, no run is writing it.
fn lacks_room_for_log(store: &Connection) -> bool {
    let read = store.busy_timeout(Duration::ZERO).and_then(|()| schema::version(store));
    let code = read.err().and_then(|error| error.sqlite_error_code());
    let has_no =
        |suffix| store.path().is_some_and(|it| !Path::new(&format!("{it}{suffix}")).exists());
    matches!(code, Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
        && has_no("-wal")
        && has_no("-journal")
}

/// For a query, in which all tables are seen as of one moment.
pub fn snapshot(path: &Path) -> Result<Option<Connection>> {
    let connection = read(path)?;
    connection.iter().try_for_each(|it| it.execute_batch("BEGIN")).context(path.display())?;
    Ok(connection)
}

/// Opens the store for writing, or creates an empty file.
pub fn create(path: &Path) -> Result<Connection> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
    is_ours(&connection, path).map(|_| connection)
}

/// Gives an empty file its tables, an earlier version's those that it lacks, and any a write-ahead
/// log, with which readers and the writer never wait for each other.
pub fn prepare(store: &Connection) -> rusqlite::Result<()> {
    if schema::version(store)? < VERSION {
        let transaction = store.unchecked_transaction()?;
        let renamed = schema::migrate(store)?;
        transaction.commit()?;
        for [name, new] in renamed {
            let path = store.path().unwrap_or_default();
            log::warn!(
                "{path}: version {VERSION} needs the name `{name}`, so yours is called `{new}`"
            );
        }
    }
    // The log's files come with the first reading.
    store.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 16777216; PRAGMA user_version",
    )
}

/// An empty store that is no file.
pub fn in_memory() -> rusqlite::Result<Connection> {
    let store = Connection::open_in_memory()?;
    schema::migrate(&store).map(|_| store)
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Readers too ask for writing, which SQLite waives where it is not allowed: only so can they undo
/// what a kill left half done, and remove SQLite's own files afterwards.
fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    // To SQLite, some relative names are no paths.
    let path = std::path::absolute(path).map_err(Error::failure)?;
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags).map_err(Error::failure)?;
    connection.busy_timeout(PATIENCE).map_err(Error::failure)?;
    Ok(connection)
}

pub fn is_locked(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

/// False for an empty file.
fn is_ours(connection: &Connection, path: &Path) -> Result<bool> {
    let marks = "SELECT * FROM pragma_application_id, pragma_user_version";
    let read = |patience| {
        connection.busy_timeout(patience)?;
        connection.query_row(marks, [], |row| <(i32, i32)>::try_from(row))
    };
    let mut marks = read(Duration::from_secs(1));
    if marks.as_ref().is_err_and(is_locked) {
        log::warn!("another program has locked {}; waiting for it", path.display());
        marks = read(PATIENCE);
    }
    connection.busy_timeout(PATIENCE).map_err(Error::failure)?;
    match marks {
        Ok((APPLICATION_ID, version)) if version > VERSION => Err(Error::failure(format!(
            "a newer framepipe wrote this store (version {version}; this one reads {VERSION}), \
             so it was left as it is; upgrade, or name another file"
        ))),
        Ok((APPLICATION_ID, _)) => Ok(true),
        Ok(_) if path.metadata().is_ok_and(|file| file.len() == 0) => Ok(false),
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
            Err(Error::failure(error))
        }
        _ => Err(Error::failure("not a framepipe store, so it was left as it is")),
    }
}
