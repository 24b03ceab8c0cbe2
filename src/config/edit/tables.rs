//! A config's sources, lines and zones as JSON, with the keys that they have in the file.

use serde::Serialize;
use serde_json::{Value, json};

use crate::config::SourceConfig;

impl SourceConfig {
    /// Leaves out whatever may hold a password: `uri` too.
    pub(crate) fn to_json(&self) -> Value {
        let mut table = json!({
            "name": self.name,
            "live": self.live,
            "username": self.username,
            "transport": self.transport,
            "timeout_seconds": self.timeout_seconds,
            "width": self.width,
            "height": self.height,
            "ignore": Vec::from_iter(self.ignores.iter().map(to_json)),
        });
        self.overrides().into_iter().for_each(|(key, value)| table[key] = value);
        to_json(&table)
    }
}

/// The keys of `table` that are set.
pub fn to_json(table: &impl Serialize) -> Value {
    let mut table = json!(table);
    if let Value::Object(keys) = &mut table {
        keys.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    table
}
