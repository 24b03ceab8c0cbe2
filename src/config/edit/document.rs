//! Makes an edit in a config's text, and leaves the rest of it as it was written.

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::change::{Edit, NewTable, TableKind};
use crate::base::error::{Error, Result};
use crate::config::Config;

/// A new table starts with these keys.
const FIRST_KEYS: [&str; 6] = ["name", "source", "uri", "from", "to", "points"];

/// `config` is what `text` says, with the names that its sources have in the run.
pub fn edited(text: &str, config: &Config, edit: &Edit) -> Result<String> {
    // The parser's own wording quotes the line, which may hold a password.
    let mut document: DocumentMut =
        text.parse().map_err(|error: toml_edit::TomlError| Error::usage(error.message()))?;
    let (key, target) = (edit.kind.key(), edit.targets(config).first().copied());
    match (&edit.new, target) {
        (Some(new), Some(index)) => fill(entry(&mut document, key, index)?, new, &new.kept)?,
        (Some(new), None) => fill(append(&mut document, key)?, new, &[])?,
        // The later ones would move up, and `cam2` become `cam1` at the next start.
        (None, Some(index)) if edit.kind == TableKind::Source => {
            for (index, source) in config.sources.iter().enumerate().skip(index + 1) {
                let Some(name) = &source.name else { continue };
                entry(&mut document, key, index)?.entry("name").or_insert(name.into());
            }
        }
        (None, _) => {}
    }
    for (key, index) in edit.removals(config) {
        remove(&mut document, key, index)?;
    }
    let edited = document.to_string().replace("\r\n", "\n");
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

/// The tables under `key` as a list: `[[key]]` tables, or an array. One that stood alone is put in one.
fn list<'a>(document: &'a mut DocumentMut, key: &str) -> &'a mut Item {
    let item = document.entry(key).or_insert(toml_edit::array());
    *item = match std::mem::take(item) {
        Item::Table(mut table) => {
            table.set_dotted(false);
            Item::ArrayOfTables(ArrayOfTables::from_iter([table]))
        }
        Item::Value(mut value) if !value.is_array() => {
            let decor = std::mem::take(value.decor_mut());
            let mut array = Array::from_iter([value]);
            *array.decor_mut() = decor;
            array.into()
        }
        list => list,
    };
    item
}

fn entry<'a>(
    document: &'a mut DocumentMut,
    key: &str,
    index: usize,
) -> Result<&'a mut dyn TableLike> {
    let item = list(document, key).get_mut(index).ok_or_else(|| not_a_list(key))?;
    // A source may be written as its address alone.
    if let Item::Value(uri @ (Value::String(_) | Value::Integer(_))) = item {
        let decor = std::mem::take(uri.decor_mut());
        *uri = InlineTable::from_iter([("uri", uri.clone())]).into();
        *uri.decor_mut() = decor;
    }
    item.as_table_like_mut().ok_or_else(|| not_a_list(key))
}

/// A `[[key]]` table goes at the very end, after any last comments.
fn append<'a>(document: &'a mut DocumentMut, key: &str) -> Result<&'a mut dyn TableLike> {
    let index = if let Some(array) = list(document, key).as_array_mut() {
        array.push(InlineTable::new());
        array.len() - 1
    } else {
        let mut table = Table::new();
        table.set_position(Some(isize::MAX));
        table.decor_mut().set_prefix(comments(document.trailing().as_str()) + "\n");
        document.set_trailing("");
        let tables = list(document, key).as_array_of_tables_mut().ok_or_else(|| not_a_list(key))?;
        tables.push(table);
        tables.len() - 1
    };
    entry(document, key, index)
}

/// Gives `table` the new one's keys, but for those `kept`. A value that is the same keeps its spelling.
fn fill(table: &mut dyn TableLike, new: &NewTable, kept: &[&str]) -> Result<()> {
    for key in Vec::from_iter(table.iter().map(|(key, _)| key.to_owned())) {
        if !new.table.contains_key(&key) && !kept.contains(&&*key) {
            table.remove(&key);
        }
    }
    let mut keys = Vec::from_iter(new.table.iter().filter(|(key, _)| !kept.contains(&&***key)));
    keys.sort_by_key(|(key, _)| FIRST_KEYS.iter().position(|it| it == key).unwrap_or(usize::MAX));
    for (key, wanted) in keys {
        let mut value: Value = wanted.to_string().parse().map_err(Error::usage)?;
        match table.get_mut(key) {
            Some(Item::Value(old)) => {
                let written = old.clone().decorated("", "").to_string();
                if written.parse::<toml::Value>().ok().as_ref() != Some(wanted) {
                    *value.decor_mut() = old.decor().clone();
                    *old = value;
                }
            }
            _ => _ = table.insert(key, value.into()),
        }
    }
    Ok(())
}

/// The comments above a table stay, as they may be about more than that table.
fn remove(document: &mut DocumentMut, key: &str, index: usize) -> Result<()> {
    let table = match list(document, key) {
        Item::ArrayOfTables(tables) if index < tables.len() => tables.remove(index),
        Item::Value(Value::Array(array)) if index < array.len() => {
            let decor = array.remove(index).decor().clone();
            let around = [decor.prefix(), decor.suffix()];
            let above = around.map(|side| comments(side.and_then(|it| it.as_str()))).concat();
            match array.get_mut(index) {
                Some(next) => prepend(&above, next.decor_mut()),
                None => array.set_trailing(above + array.trailing().as_str().unwrap_or_default()),
            }
            return Ok(());
        }
        _ => return Err(not_a_list(key)),
    };
    let above = comments(table.decor().prefix().and_then(|it| it.as_str()));
    let others = document.iter_mut().flat_map(|(_, item)| match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    });
    let later = others.filter(|it| !it.is_implicit() && it.position() > table.position());
    match later.min_by_key(|it| it.position()) {
        Some(next) => prepend(&above, next.decor_mut()),
        None => document.set_trailing(above + document.trailing().as_str().unwrap_or_default()),
    }
    Ok(())
}

/// The text between two items without its blank end, or nothing if it holds no comment.
fn comments(between: Option<&str>) -> String {
    let between = between.filter(|text| text.contains('#'));
    between.map(|text| format!("{}\n", text.trim_end())).unwrap_or_default()
}

fn prepend(text: &str, decor: &mut toml_edit::Decor) {
    let own = decor.prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
    decor.set_prefix(format!("{text}{own}"));
}

fn not_a_list(key: &str) -> Error {
    Error::usage(format!("`{key}` is a list of lists; write it as [[{key}]] tables"))
}
