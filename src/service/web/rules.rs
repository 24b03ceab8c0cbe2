//! What a request may say of a line, a zone or an alert. As with a camera, none makes the program
//! open a file of its choice, read its environment, or give away a secret.

use serde_json::Value;
use toml::Table;

use crate::base::error::{Error, Result};
use crate::config::AlertConfig;
use crate::config::edit::{Edit, NamedTable, TableKind, to_json};

/// A webhook's URL is often its secret.
const HIDDEN: &str = "***";

pub fn shown_alert(alert: &AlertConfig) -> Value {
    let mut table = to_json(alert);
    if alert.webhook.is_some() {
        table["webhook"] = HIDDEN.into();
    }
    table
}

/// The edit that gives the rule `name` the keys of `table`. What is `stored` under that name, and
/// `shown` so, lends its lists' files and its webhook.
pub fn put(
    kind: TableKind,
    name: &str,
    mut table: Table,
    stored: Option<(&NamedTable, Value)>,
) -> Result<Edit> {
    let known = stored.as_ref().map(|(_, shown)| list_files(&shown["attributes"]));
    let asked = list_files(&serde_json::json!(table.get("attributes")));
    if !asked.iter().all(|file| known.as_ref().is_some_and(|known| known.contains(file))) {
        return Err(Error::usage("a list file can be named only in the config file"));
    }
    let mut kept = Vec::new();
    match (table.get("webhook").and_then(toml::Value::as_str), stored) {
        (Some(HIDDEN), Some((NamedTable::Alert(AlertConfig { webhook: Some(url), .. }), _))) => {
            table.insert("webhook".into(), url.as_str().into());
            kept.push("webhook");
        }
        (Some(url), _) => super::cameras::refuse_variables(url)?,
        (None, _) => {}
    }
    Edit::put(kind, name, table, kept)
}

fn list_files(answers: &Value) -> Vec<String> {
    let of_key = |(key, value): (&String, &Value)| match value {
        Value::String(file) if key == "in" || key == "not_in" => vec![file.clone()],
        inner => list_files(inner),
    };
    answers.as_object().into_iter().flatten().flat_map(of_key).collect()
}
