//! The topics' templates, filled in so that a name is always exactly one level.

use crate::base::error::{Context, Error, Result, require};
use crate::config::MqttConfig;
use crate::sink::escape;

const HOST_NAME: &str = "/proc/sys/kernel/hostname";

/// Templates with `{node}` filled in.
pub struct Topics {
    pub node: String,
    events: String,
    totals: String,
    pub status: String,
}

impl Topics {
    pub fn new(config: &MqttConfig) -> Result<Self> {
        let node = match &config.node {
            Some(node) => node.clone(),
            None => std::fs::read_to_string(HOST_NAME).context(HOST_NAME)?.trim().to_owned(),
        };
        let template = |kind: &str, written: &Option<String>, below: &str, fields: &[&str]| {
            let default = format!("framepipe/{{node}}/{below}{kind}");
            let template = written.as_deref().unwrap_or(&default);
            let bare =
                fields.iter().fold(template.to_owned(), |rest, field| rest.replace(field, "x"));
            if bare.is_empty() || bare.contains(|c: char| "+#{}".contains(c) || c.is_control()) {
                return Err(Error::usage(format!(
                    "mqtt: {kind}_topic must be a topic with no + or #, and no fields but {}",
                    fields.join(", ")
                )));
            }
            Ok(fill(template, "{node}", &node))
        };
        let fields = ["{node}", "{source}", "{name}"];
        Ok(Self {
            events: template("events", &config.events_topic, "{source}/", &fields)?,
            totals: template("totals", &config.totals_topic, "{source}/", &fields[..2])?,
            status: template("status", &config.status_topic, "", &fields[..1])?,
            node,
        })
    }

    /// Refuses a template with which this many sources would overwrite each other's totals.
    pub fn check_room_for(&self, sources: usize) -> Result<()> {
        require(
            sources <= 1 || self.totals.contains("{source}"),
            "mqtt: with several sources, totals_topic must hold {source}",
        )
    }

    /// For an event at the line or zone `name`.
    pub fn events(&self, source: &str, name: &str) -> String {
        fill(&fill(&self.events, "{source}", source), "{name}", name)
    }

    pub fn totals(&self, source: &str) -> String {
        fill(&self.totals, "{source}", source)
    }

    pub fn snapshot(&self, source: &str) -> String {
        fill(&fill("framepipe/{node}/{source}/snapshot", "{node}", &self.node), "{source}", source)
    }
}

fn fill(template: &str, field: &str, value: &str) -> String {
    template.replace(field, &escape(value, "/+#${"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events_at(template: &str) -> Result<Topics> {
        let (node, events_topic) = (Some("shop".to_owned()), Some(template.to_owned()));
        Topics::new(&MqttConfig { node, events_topic, ..MqttConfig::default() })
    }

    #[test]
    fn a_name_is_one_level_and_never_a_field() {
        let topics = events_at("{node}/{source}/{name}").unwrap();
        assert_eq!(
            topics.events("a/+/#{name}", "entrée\0"),
            "shop/a%2F%2B%2F%23%7Bname}/entrée%00"
        );
    }

    #[test]
    fn wildcards_and_unknown_fields_are_refused() {
        for template in ["a/#", "a/+/b", "a/{camera}", ""] {
            assert!(events_at(template).err().unwrap().to_string().contains("events_topic"));
        }
    }
}
