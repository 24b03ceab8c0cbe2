//! A store's tables, and the way from version 1 to these.

use rusqlite::{Connection, Result};

/// `FPIP`, in SQLite's header.
pub const APPLICATION_ID: i32 = 0x4650_4950;
/// In `user_version`.
pub const VERSION: i32 = 2;
const FIRST: &str = include_str!("schema.sql");
const ADDED: &str = include_str!("added.sql");
const SECOND: &str = include_str!("objects.sql");

pub fn version(store: &Connection) -> Result<i32> {
    store.prepare_cached("SELECT * FROM pragma_user_version")?.query_row([], |row| row.get(0))
}

/// Whether it has one of the tables that version 1 may lack. A user's own may have that name there.
pub fn has_table(store: &Connection, name: &str) -> Result<bool> {
    if version(store)? == VERSION {
        return Ok(true);
    }
    let columns = |store: &Connection| -> Result<Vec<String>> {
        let mut names = store.prepare("SELECT name FROM pragma_table_info(?)")?;
        names.query_map([name], |row| row.get(0))?.collect()
    };
    Ok(store.table_exists(None, name)? && columns(store)? == columns(&made_by(&[ADDED])?)?)
}

/// From an empty file or version 1. Gives the old and the new name of each of the user's own tables,
/// views, indexes and triggers that had to make way.
pub fn migrate(store: &Connection) -> Result<Vec<[String; 2]>> {
    let renamed = match store.table_exists(None, "events")? {
        true => make_way(store)?,
        false => store.execute_batch(FIRST).map(|()| Vec::new())?,
    };
    [ADDED, SECOND].iter().try_for_each(|sql| store.execute_batch(sql))?;
    store.pragma_update(None, "application_id", APPLICATION_ID)?;
    store.pragma_update(None, "user_version", VERSION).map(|()| renamed)
}

fn make_way(store: &Connection) -> Result<Vec<[String; 2]>> {
    let (first, whole) = (made_by(&[FIRST])?, made_by(&[FIRST, ADDED, SECOND])?);
    let mut all =
        store.prepare("SELECT type, name FROM sqlite_schema WHERE name NOT LIKE 'sqlite%'")?;
    let all: Vec<(String, String)> =
        all.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
    let mut renamed = Vec::new();
    for (kind, name) in all {
        if has_name(&first, &name)? || !has_name(&whole, &name)? || has_table(store, &name)? {
            continue;
        }
        let mut new = format!("my_{name}");
        while has_name(store, &new)? {
            new.insert_str(0, "my_");
        }
        if kind == "table" {
            store.execute_batch(&format!("ALTER TABLE {name} RENAME TO {new}"))?;
        } else {
            // SQLite keeps `CREATE` and the kind in capitals, and then the text from the name on.
            let sql = "SELECT sql FROM sqlite_schema WHERE type = ? AND name = ?";
            let sql: String = store.query_row(sql, [&kind, &name], |row| row.get(0))?;
            let sql = sql.replacen(&name, &new, 1);
            store.execute_batch(&format!("DROP {kind} {name}; {sql}"))?;
        }
        renamed.push([name, new]);
    }
    Ok(renamed)
}

fn has_name(store: &Connection, name: &str) -> Result<bool> {
    store.prepare("SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE")?.exists([name])
}

fn made_by(scripts: &[&str]) -> Result<Connection> {
    let store = Connection::open_in_memory()?;
    scripts.iter().try_for_each(|sql| store.execute_batch(sql)).map(|()| store)
}
