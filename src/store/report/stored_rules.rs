//! The lines, zones and ground that a source was last counted with.

use std::path::Path;

use rusqlite::Connection;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::reader::StoreReader;
use crate::analytics::SourceRules;
use crate::base::error::{Context, Result};

/// Keys of a stored rule that have done their work before a path is stored.
const APPLIED: [&str; 3] = ["merge", "min_size", "ignore"];

/// Gives `rules` the stored ground if they have none, and if `draws`, the stored lines and zones.
pub fn complete(
    rules: &mut SourceRules,
    reader: &StoreReader,
    source: &str,
    draws: bool,
) -> Result<()> {
    let directions = reader.directions().context("directions")?;
    for (name, mut drawn) in latest(&reader.store, source).context("settings")? {
        let Some(Value::Object(mut keys)) = drawn.get_mut("keys").map(Value::take) else {
            continue;
        };
        keys.retain(|key, _| !APPLIED.contains(&key.as_str()));
        if let Some(ground) = keys.remove("ground").filter(|_| rules.ground.is_none()) {
            rules.ground = Some(read(&name, json!({"points": ground[0], "metres": ground[1]}))?);
        }
        if !draws || rules.names().any(|other| *other == name) {
            continue;
        }
        if let Some(Value::Array(classes)) = keys.get_mut("classes") {
            // A class's number is stored as text.
            let numbers = classes.iter().filter_map(|it| it.as_str()?.parse::<u32>().ok());
            classes.extend(Vec::from_iter(numbers.map(Value::from)));
        }
        keys.get_mut("attributes").into_iter().for_each(|it| find_lists(it, reader.path));
        keys.insert("name".into(), name.clone().into());
        if keys.contains_key("points") {
            rules.zones.push(read(&name, keys.into())?);
        } else {
            let named = directions.iter().find(|line| line.0 == source && line.1 == name);
            keys.extend(
                named
                    .map(|(_, _, inward, outward)| ("directions".into(), json!([inward, outward]))),
            );
            rules.lines.push(read(&name, keys.into())?);
        }
    }
    Ok(())
}

/// A list file is looked for from the working folder, and then from that of the `store`.
fn find_lists(attributes: &mut Value, store: &Path) {
    let answers = attributes.as_object_mut().into_iter().flat_map(Map::values_mut);
    for list in answers.filter_map(Value::as_object_mut).flat_map(Map::values_mut) {
        let Some(name) = list.as_str() else { continue };
        let places = [name.into(), store.with_file_name("").join(name)];
        if let Some(path) = places.iter().find_map(|it| it.canonicalize().ok()) {
            *list = path.to_string_lossy().into();
        }
    }
}

fn read<T: DeserializeOwned>(name: &str, keys: Value) -> Result<T> {
    serde_json::from_value(keys).with_context(|| format!("the stored keys of `{name}`"))
}

/// By name, from the last settings that have any.
fn latest(store: &Connection, source: &str) -> rusqlite::Result<Map<String, Value>> {
    let mut query = store.prepare(
        "SELECT rules FROM settings JOIN (
             SELECT settings AS used, max(start_ms) AS since_ms
             FROM identities JOIN recordings USING (source, fingerprint)
             WHERE source = ?1 GROUP BY 1
             UNION ALL SELECT settings, since_ms FROM camera_settings WHERE source = ?1
         ) ON digest = used ORDER BY since_ms DESC, settings.rowid DESC",
    )?;
    for rules in query.query_map([source], |row| row.get::<_, String>(0))? {
        if let Ok(Value::Object(mut rules)) = serde_json::from_str(&rules?)
            && let Some(Value::Object(drawn)) = rules.remove("drawn")
            && !drawn.is_empty()
        {
            return Ok(drawn);
        }
    }
    Ok(Map::new())
}
