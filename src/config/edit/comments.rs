//! Finds the comments in a part of a config's text, so that they can stay when that part goes.

use toml_edit::{Decor, Item, RawString, TableLike, Value};

/// The text between two items without its blank end, or nothing if it holds no comment.
pub fn in_text(between: Option<&RawString>) -> String {
    let between = between.and_then(RawString::as_str).filter(|text| text.contains('#'));
    between.map(|text| format!("{}\n", text.trim_end())).unwrap_or_default()
}

fn around(decor: &Decor, inner: &str) -> String {
    in_text(decor.prefix()) + inner + &in_text(decor.suffix())
}

/// Those between a value's brackets.
pub fn inside(value: &Value) -> String {
    match value {
        Value::Array(array) => {
            String::from_iter(array.iter().map(of_value)) + &in_text(Some(array.trailing()))
        }
        Value::InlineTable(table) => of_keys(table) + &in_text(Some(table.trailing())),
        _ => String::new(),
    }
}

pub fn of_value(value: &Value) -> String {
    around(value.decor(), &inside(value))
}

pub fn of_table(table: &toml_edit::Table) -> String {
    around(table.decor(), "") + &of_keys(table)
}

fn of_keys(table: &dyn TableLike) -> String {
    table.iter().map(|(key, _)| of_key(table, key)).collect()
}

/// Those above a key, and in and beside its value.
pub fn of_key(table: &dyn TableLike, key: &str) -> String {
    let Some((key, item)) = table.get_key_value(key) else { return String::new() };
    let own = match item {
        Item::Value(value) => of_value(value),
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(of_table).collect(),
        Item::None => String::new(),
    };
    around(key.leaf_decor(), "") + &own
}

pub fn prepend(text: &str, decor: &mut Decor) {
    if !text.is_empty() {
        decor.set_prefix(before(text, decor.prefix()));
    }
}

pub fn before(text: &str, old: Option<&RawString>) -> String {
    text.to_owned() + old.and_then(RawString::as_str).unwrap_or_default()
}
