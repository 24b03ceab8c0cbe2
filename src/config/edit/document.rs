//! Makes an edit in a config's text, and leaves the rest of it as it was written.

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::change::{Edit, Mention, TableKind};
use super::comments::{self, before, prepend};
use crate::base::error::{Error, Result};
use crate::config::Config;

/// A new table starts with these keys.
const FIRST_KEYS: [&str; 7] = ["name", "on", "source", "uri", "from", "to", "points"];

/// `config` is what `text` says, with the names that its sources have in the run. The keys
/// that are `kept` stay as they are in a table that the text has already.
pub fn edited(text: &str, config: &Config, edit: &Edit, kept: &[String]) -> Result<String> {
    // The parser's own wording quotes the line, which may hold a password.
    let mut document: DocumentMut =
        text.parse().map_err(|error: toml_edit::TomlError| Error::usage(error.message()))?;
    let (key, target) = (edit.kind.key(), edit.targets(config).first().copied());
    match (&edit.new, target) {
        (Some(new), Some(index)) => fill(entry(&mut document, key, index)?, &new.table, kept)?,
        (Some(new), None) => fill(append(&mut document, key)?, &new.table, &[])?,
        // The later ones would move up, and `cam2` become `cam1` at the next start.
        (None, Some(index)) if edit.kind == TableKind::Source => {
            for (index, source) in config.sources.iter().enumerate().skip(index + 1) {
                let Some(name) = &source.name else { continue };
                entry(&mut document, key, index)?.entry("name").or_insert(name.into());
            }
        }
        (None, _) => {}
    }
    for Mention { key, index, field, name } in edit.mentions(config) {
        if let Some(Item::Value(old)) = entry(&mut document, key, index)?.get_mut(field) {
            replace(old, name.into());
        }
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
        table.decor_mut().set_prefix(comments::in_text(Some(document.trailing())) + "\n");
        document.set_trailing("");
        let tables = list(document, key).as_array_of_tables_mut().ok_or_else(|| not_a_list(key))?;
        tables.push(table);
        tables.len() - 1
    };
    entry(document, key, index)
}

/// Gives `table` the `new` keys, but for those `kept`.
fn fill(table: &mut dyn TableLike, new: &toml::Table, kept: &[String]) -> Result<()> {
    let mut keys = Vec::from_iter(new.iter().filter(|(key, _)| !kept.contains(key)));
    keys.sort_by_key(|(key, _)| FIRST_KEYS.iter().position(|it| it == key).unwrap_or(usize::MAX));
    for (key, wanted) in keys {
        let value: Value = wanted.to_string().parse().map_err(Error::usage)?;
        let loose = match table.get_mut(key) {
            Some(Item::Value(old)) => replace(old, value),
            _ => {
                let loose = comments::of_key(table, key);
                table.remove(key);
                table.insert(key, value.into());
                loose
            }
        };
        put_above(table, key, &loose);
    }
    for key in Vec::from_iter(table.iter().map(|(key, _)| key.to_owned())) {
        if !new.contains_key(&key) && !kept.contains(&key) {
            let loose = comments::of_key(table, &key);
            let values = || table.iter().filter(|it| it.1.is_value() || it.0 == key).map(|it| it.0);
            let next = values().skip_while(|it| *it != key).nth(1);
            let heir = next.or_else(|| values().filter(|it| *it != key).last()).map(str::to_owned);
            table.remove(&key);
            put_above(table, &heir.unwrap_or_default(), &loose);
        }
    }
    Ok(())
}

fn put_above(table: &mut dyn TableLike, key: &str, comments: &str) {
    if let Some(mut key) = table.key_mut(key) {
        prepend(comments.trim_start_matches(' '), key.leaf_decor_mut());
    }
}

/// What stays the same keeps its spelling, so a corner keeps its comment. Returns the comments that
/// have lost their place.
fn replace(old: &mut Value, mut new: Value) -> String {
    let meaning = |it: &Value| it.clone().decorated("", "").to_string().parse::<toml::Value>().ok();
    let same = |(a, b): &(&Value, &Value)| meaning(a) == meaning(b);
    if same(&(old, &new)) {
        return String::new();
    }
    let loose = comments::inside(old);
    if let (Value::Array(old), Value::Array(new)) = (&mut *old, &new)
        && (old.len() == new.len() || !loose.is_empty())
    {
        let (was, is) = (Vec::from_iter(old.iter()), Vec::from_iter(new.iter()));
        let same_end = was.into_iter().rev().zip(is.into_iter().rev()).take_while(same).count();
        let paired = old.len().min(new.len()) - same_end;
        let pairs = old.iter_mut().zip(new).take(paired);
        let loose = pairs.map(|(old, new)| replace(old, new.clone())).collect();
        while old.len() > new.len() {
            remove_from(old, paired);
        }
        for (index, value) in new.iter().enumerate().skip(paired).take(new.len() - old.len()) {
            old.insert(index, value.clone());
        }
        return loose;
    }
    *new.decor_mut() = old.decor().clone();
    *old = new;
    loose
}

fn remove_from(array: &mut Array, index: usize) {
    let loose = comments::of_value(&array.remove(index));
    match array.get_mut(index) {
        Some(next) => prepend(&loose, next.decor_mut()),
        None => array.set_trailing(before(&loose, Some(array.trailing()))),
    }
}

/// A table's comments stay, as they may be about more than that table.
fn remove(document: &mut DocumentMut, key: &str, index: usize) -> Result<()> {
    let table = match list(document, key) {
        Item::ArrayOfTables(tables) if index < tables.len() => tables.remove(index),
        Item::Value(Value::Array(array)) if index < array.len() => {
            remove_from(array, index);
            return Ok(());
        }
        _ => return Err(not_a_list(key)),
    };
    let above = comments::of_table(&table);
    let others = document.iter_mut().flat_map(|(_, item)| match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    });
    let later = others.filter(|it| !it.is_implicit() && it.position() > table.position());
    match later.min_by_key(|it| it.position()) {
        Some(next) => prepend(&above, next.decor_mut()),
        None => document.set_trailing(before(&above, Some(document.trailing()))),
    }
    Ok(())
}

fn not_a_list(key: &str) -> Error {
    Error::usage(format!("`{key}` is a list of lists; write it as [[{key}]] tables"))
}
