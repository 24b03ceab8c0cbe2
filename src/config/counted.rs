//! The keys on which a count depends, in the form that a store keeps them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::edit::to_json;
use super::keys::{Config, KEYS, SourceSettings};
use super::model::{ClassName, ModelConfig, PreprocessConfig};
use super::rules::IgnoreConfig;

/// Only those that are set, so that a key which is added later changes nothing.
type Keys = BTreeMap<String, Value>;

/// What one source counts, and how.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CountedKeys {
    /// The lines and zones.
    pub drawn: BTreeMap<String, Drawn>,
    pub alerts: BTreeMap<String, Keys>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drawn {
    /// Its own keys, and those that say which of the models' boxes reach it.
    keys: Keys,
    /// Those that say how the boxes are found, of which `replay` knows only a few.
    detection: Keys,
}

impl CountedKeys {
    /// `models` says what the models are, unless the boxes are saved ones.
    pub fn new(
        config: &Config,
        source: &str,
        own: &SourceSettings,
        models: Option<&Value>,
    ) -> Self {
        let saved = keys(json!({"conf": config.conf.to_string(), "fps": own.fps}));
        let detection = models.map_or(saved, |models| {
            let conf = |model: &ModelConfig| model.conf.unwrap_or(config.conf).to_string();
            // These do not count just as they are written, so they lack the mark `Counts`.
            let mut table = json!({
                "model": models,
                "conf": Vec::from_iter(config.models.iter().map(conf)),
                "iou": config.iou.to_string(),
                "tile_overlap": own.tile.map(|_| own.tile_overlap),
                "classes": Vec::from_iter(config.models.iter().map(|model| {
                    sorted(model.classes.as_ref().unwrap_or(&config.classes))
                })),
            });
            let own = json!(own);
            for (name, for_all) in
                KEYS.iter().filter_map(|it| Some((it.name, (it.counted)(config)?)))
            {
                table[name] = own.get(name).cloned().unwrap_or(for_all);
            }
            keys(table)
        });
        let ignores = config.ignores_on(source).chain(&own.ignores);
        let ignores = ignores.map(|it| to_json(&IgnoreConfig { source: None, ..it.clone() }));
        let shared = keys(json!({
            "merge": BTreeMap::from_iter(config.merge.iter().map(|(to, from)| (to, sorted(from)))),
            "min_size": Some(own.min_size).filter(|&pixels| pixels > 0.0),
            "ignore": BTreeSet::from_iter(ignores.map(|table| table.to_string())),
            "ground": config.ground_on(source).map(|it| [&it.points, &it.metres]),
        }));
        let lines = config.lines_on(source).map(|it| (&it.name, to_json(it), &it.classes));
        let zones = config.zones_on(source).map(|it| (&it.name, to_json(it), &it.classes));
        let drawn = lines.chain(zones).map(|(name, mut table, classes)| {
            table["classes"] = sorted(classes).into();
            let mut keys = keys(table);
            keys.retain(|key, _| !["name", "source", "directions"].contains(&key.as_str()));
            keys.extend(shared.clone());
            (name.clone(), Drawn { keys, detection: detection.clone() })
        });
        let alerts = config.alerts_on(source).map(|alert| {
            let mut table = json!({
                "on": alert.on,
                "longer_than_seconds": alert.longer_than_seconds,
                "more_than": alert.more_than,
                "faster_than_kmh": alert.faster_than_kmh.map(|it| it.to_string()),
                "classes": sorted(&alert.classes),
                "direction": alert.direction,
                "hours": alert.hours,
                "cooldown_seconds": Some(alert.cooldown_seconds).filter(|&it| it > 0.0),
            });
            keys(json!(alert.who())).into_iter().for_each(|(key, value)| table[key] = value);
            (alert.name.clone(), keys(table))
        });
        Self { drawn: drawn.collect(), alerts: alerts.collect() }
    }

    /// Whether they were applied to saved results.
    pub fn are_replayed(&self) -> bool {
        self.drawn.values().any(|it| !it.detection.contains_key("model"))
    }

    /// Each alert with the line or zone that it watches.
    pub fn watched_by_alerts(&self) -> impl Iterator<Item = (&String, &str)> {
        self.alerts.iter().filter_map(|(name, keys)| Some((name, keys.get("on")?.as_str()?)))
    }

    /// Says in which keys a line, zone or alert of both differs, if one does.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let say = |name: &String, mut keys: Vec<&String>| {
            keys.sort();
            keys.dedup();
            let keys = Vec::from_iter(keys.iter().map(|key| format!("`{key}`"))).join(", ");
            (!keys.is_empty()).then(|| format!("at `{name}` with another {keys}"))
        };
        let are_alike = self.are_replayed() == other.are_replayed();
        let drawn = self.drawn.iter().find_map(|(name, own)| {
            let other = other.drawn.get(name)?;
            let detection = are_alike.then_some((&own.detection, &other.detection));
            let both = detection.into_iter().chain([(&own.keys, &other.keys)]);
            say(name, both.flat_map(|(a, b)| differing(a, b)).collect())
        });
        drawn.or_else(|| {
            let mut alerts = self.alerts.iter();
            alerts.find_map(|(name, own)| {
                say(name, differing(own, other.alerts.get(name)?).collect())
            })
        })
    }

    /// Says how a recording was counted with the `earlier` rules, if these cannot go on from that.
    pub fn conflict_with(&self, earlier: &Self) -> Option<String> {
        let is_late = |&(name, on): &(&String, &str)| {
            earlier.drawn.contains_key(on) && !earlier.alerts.contains_key(name)
        };
        self.difference(earlier).or_else(|| {
            let (name, on) = self.watched_by_alerts().find(is_late)?;
            Some(format!("at `{on}` without the alert `{name}`"))
        })
    }

    /// These and the `earlier` ones together.
    pub fn after(&self, earlier: &Self) -> Self {
        let mut all = self.clone();
        all.drawn.extend(earlier.drawn.clone());
        all.alerts.extend(earlier.alerts.clone());
        all
    }
}

/// Each model's keys on which its answers depend.
pub fn model_keys(config: &Config) -> Vec<Keys> {
    let preprocess = |it: &PreprocessConfig| {
        let PreprocessConfig { resize, crop_fraction, channels, pad, scale, mean, std } = it;
        format!("{:?}", (resize, crop_fraction, channels, pad, scale, mean, std))
    };
    let own = |model: &ModelConfig| {
        keys(json!({
            "family": model.family.as_ref().or(config.family.as_ref()),
            "imgsz": model.imgsz.or(config.imgsz).map(|size| size.to_string()),
            "preprocess": model.preprocess.as_ref().or(config.preprocess.as_ref()).map(preprocess),
            "on_classes": sorted(&model.on_classes),
            "margin": model.margin.map(|it| it.to_string()),
            "min_size": model.min_size.map(|it| it.to_string()),
        }))
    };
    config.models.iter().map(own).collect()
}

fn keys(table: Value) -> Keys {
    let Value::Object(table) = table else { return Keys::new() };
    let unset = [json!(null), json!(false), json!([]), json!({})];
    table.into_iter().filter(|(_, value)| !unset.contains(value)).collect()
}

fn sorted(classes: &[ClassName]) -> Vec<String> {
    Vec::from_iter(BTreeSet::from_iter(classes.iter().map(ToString::to_string)))
}

fn differing<'a>(a: &'a Keys, b: &'a Keys) -> impl Iterator<Item = &'a String> {
    a.keys().chain(b.keys()).filter(|key| a.get(*key) != b.get(*key))
}
