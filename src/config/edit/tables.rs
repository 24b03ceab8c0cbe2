//! A config's sources, lines and zones as JSON, with the keys that they have in the file.

use serde_json::{Value, json};

use crate::config::{
    Anchor, ClassName, IgnoreConfig, LineConfig, SourceConfig, Transport, ZoneConfig,
};

impl SourceConfig {
    /// Leaves out whatever may hold a password: `uri` too.
    pub(crate) fn to_json(&self) -> Value {
        let transport = self.transport.map(|it| if it == Transport::Udp { "udp" } else { "tcp" });
        let mut table = json!({
            "name": self.name,
            "live": self.live,
            "username": self.username,
            "transport": transport,
            "timeout_seconds": self.timeout_seconds,
            "width": self.width,
            "height": self.height,
            "ignore": Vec::from_iter(self.ignores.iter().map(IgnoreConfig::to_json)),
        });
        self.overrides().into_iter().for_each(|(key, value)| table[key] = value);
        without_unset(table)
    }
}

impl LineConfig {
    pub(crate) fn to_json(&self) -> Value {
        let Self { name, source, from, to, classes, anchor, directions } = self;
        let own = json!({"name": name, "from": from, "to": to, "directions": directions});
        drawn(own, source, classes, *anchor)
    }
}

impl ZoneConfig {
    pub(crate) fn to_json(&self) -> Value {
        let Self { name, source, points, classes, anchor } = self;
        drawn(json!({"name": name, "points": points}), source, classes, *anchor)
    }
}

impl IgnoreConfig {
    pub(crate) fn to_json(&self) -> Value {
        let Self { source, points, classes, anchor } = self;
        drawn(json!({"points": points}), source, classes, *anchor)
    }
}

/// `table` with the keys that everything drawn on a picture has.
fn drawn(
    mut table: Value,
    source: &Option<String>,
    classes: &[ClassName],
    anchor: Anchor,
) -> Value {
    let class = |class: &ClassName| match class {
        ClassName::Number(number) => json!(number),
        ClassName::Label(label) => json!(label),
    };
    table["source"] = json!(source);
    table["classes"] = classes.iter().map(class).collect();
    table["anchor"] = json!((anchor == Anchor::Center).then_some("center"));
    without_unset(table)
}

fn without_unset(mut table: Value) -> Value {
    if let Value::Object(keys) = &mut table {
        keys.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    table
}
