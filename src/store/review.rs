//! Events and objects from the newest back, a few at a time, for the page.

use std::collections::BTreeSet;
use std::ops::Range;

use rusqlite::{Connection, Result, Row, named_params};
use serde::Serialize;

use super::objects;
use crate::base::clock;
use crate::base::report::{Direction, Event, EventKind};

/// A place in a list: a time, and a number that orders those of one time.
pub type Cursor = (i64, i64);

/// What a list is narrowed to.
pub struct Narrowing {
    pub within: Range<i64>,
    pub before: Cursor,
    pub source: Option<String>,
    /// Of a line, zone or alert.
    pub name: Option<String>,
    pub class: Option<String>,
    /// An event's id, or without one its snapshot, clip or row; an object's number.
    pub key: Option<String>,
    pub most: usize,
}

/// An event, with where and when it happened.
#[derive(Clone, Serialize)]
pub struct PastEvent {
    #[serde(skip)]
    pub time_ms: i64,
    pub row: i64,
    time: String,
    pub source: String,
    #[serde(flatten)]
    pub event: Event,
    /// What its line calls its direction.
    direction_name: Option<String>,
}

/// What there is to narrow a list by.
#[derive(Default, Serialize)]
pub struct Catalog {
    pub sources: BTreeSet<String>,
    pub rules: BTreeSet<NamedRule>,
    pub classes: BTreeSet<String>,
    pub has_objects: bool,
    /// When a source was last watched.
    pub last_ms: Option<i64>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct NamedRule {
    name: String,
    source: String,
    is_alert: bool,
}

impl PastEvent {
    /// One that is in no store.
    pub fn new(time_ms: i64, source: String, event: Event) -> Self {
        let (time, row) = (clock::format(time_ms), event.track as i64);
        Self { time_ms, row, time, source, event, direction_name: None }
    }

    fn read(row: &Row) -> Result<Self> {
        let text = |column: &str| row.get::<_, Option<String>>(column);
        let kind = match row.get_ref("type")?.as_str()? {
            "cross" => EventKind::Cross,
            "enter" => EventKind::Enter,
            "exit" => EventKind::Exit,
            _ => EventKind::Alert,
        };
        let track = row.get::<_, Option<i64>>("track")?.unwrap_or(0) as u64;
        let way = |way: String| if way == "in" { Direction::In } else { Direction::Out };
        let attributes = text("attributes")?.and_then(|json| serde_json::from_str(&json).ok());
        let event = Event {
            id: row.get("id")?,
            direction: text("direction")?.map(way),
            dwell_ms: row.get("dwell_ms")?,
            speed_kmh: row.get("speed_kmh")?,
            attributes: attributes.unwrap_or_default(),
            snapshot: text("snapshot")?,
            clip: text("clip")?,
            ..Event::new(kind, row.get("name")?, track, row.get("class")?)
        };
        let past = Self::new(row.get("time_ms")?, row.get("source")?, event);
        Ok(Self { row: row.get("row")?, direction_name: text("direction_name")?, ..past })
    }
}

impl Narrowing {
    pub fn latest(most: usize) -> Self {
        let (source, name, class, key) = Default::default();
        let (within, before) = (i64::MIN..i64::MAX, (i64::MAX, i64::MAX));
        Self { within, before, source, name, class, key, most }
    }

    /// For events that are in no store.
    pub fn admits(&self, PastEvent { time_ms, row, source, event, .. }: &PastEvent) -> bool {
        let key = event.id.as_deref().or(event.snapshot.as_deref()).or(event.clip.as_deref());
        let pairs = [
            (&self.source, source.as_str()),
            (&self.name, &event.name),
            (&self.class, &event.label),
            (&self.key, key.unwrap_or_default()),
        ];
        self.within.contains(time_ms)
            && (*time_ms, *row) < self.before
            && pairs.iter().all(|(wanted, own)| wanted.as_ref().is_none_or(|it| it == own))
    }

    /// The last time that is listed.
    fn last_ms(&self) -> i64 {
        self.before.0.min(self.within.end.saturating_sub(1))
    }

    /// Either the alerts, or the other events.
    pub fn events(&self, store: &Connection, are_alerts: bool) -> Result<Vec<PastEvent>> {
        let mut query = store.prepare(&format!(
            "SELECT rowid AS row, *, (SELECT iif(direction = 'in', in_name, out_name) FROM directions
                 WHERE source = events.source AND name = events.name) AS direction_name
             FROM events WHERE type {} 'alert' AND time_ms BETWEEN :first AND :last
             AND (time_ms < :time OR rowid < :row) AND (:source IS NULL OR source = :source)
             AND (:name IS NULL OR name = :name) AND (:class IS NULL OR class = :class)
             AND (:key IS NULL OR coalesce(id, snapshot, clip, CAST(rowid AS TEXT)) = :key)
             ORDER BY time_ms DESC, rowid DESC LIMIT :most",
            if are_alerts { "=" } else { "!=" }
        ))?;
        let values = named_params! {
            ":first": self.within.start, ":last": self.last_ms(), ":time": self.before.0,
            ":row": self.before.1, ":source": self.source, ":name": self.name,
            ":class": self.class, ":key": self.key, ":most": self.most as i64,
        };
        query.query_map(values, PastEvent::read)?.collect()
    }

    /// When each object began, and its number. It does not heed `name` or `key`.
    pub fn objects(&self, store: &Connection) -> Result<Vec<Cursor>> {
        if !objects::has_objects(store)? {
            return Ok(Vec::new());
        }
        // Only a plain comparison lets SQLite use an index.
        let [source, class] =
            [("source", &self.source), ("class", &self.class)].map(|(key, value)| {
                if value.is_some() { format!("{key} = :{key}") } else { format!(":{key} IS NULL") }
            });
        let mut query = store.prepare(&format!(
            "SELECT first_ms, number FROM objects WHERE {source} AND first_ms BETWEEN :first AND :last
             AND (first_ms < :time OR number < :row) AND {class}
             AND certainty > 0 ORDER BY first_ms DESC, number DESC LIMIT :most"
        ))?;
        let values = named_params! {
            ":first": self.within.start, ":last": self.last_ms(), ":time": self.before.0,
            ":row": self.before.1, ":source": self.source, ":class": self.class,
            ":most": self.most as i64,
        };
        query.query_map(values, |row| row.try_into())?.collect()
    }
}

impl Catalog {
    pub fn read(store: &Connection) -> Result<Self> {
        let mut catalog = Self::default();
        let mut ends = store.prepare("SELECT source, max(end_ms) FROM watched GROUP BY source")?;
        for row in ends.query_map([], |row| row.try_into())? {
            let (source, end_ms) = row?;
            catalog.sources.insert(source);
            catalog.last_ms = catalog.last_ms.max(end_ms);
        }
        let mut counted = store.prepare(
            "SELECT source, name, class, 0 FROM totals UNION ALL
             SELECT DISTINCT source, name, class, 1 FROM events INDEXED BY alerts_by_time
             WHERE type = 'alert'",
        )?;
        for row in counted.query_map([], |row| row.try_into())? {
            let (source, name, class, is_alert) = row?;
            catalog.add(source, name, class, is_alert);
        }
        catalog.has_objects = objects::has_objects(store)?;
        if catalog.has_objects {
            for class in
                store.prepare("SELECT class FROM classes")?.query_map([], |it| it.get(0))?
            {
                catalog.classes.insert(class?);
            }
        }
        Ok(catalog)
    }

    pub fn add(&mut self, source: String, name: String, class: String, is_alert: bool) {
        self.sources.insert(source.clone());
        self.rules.insert(NamedRule { name, source, is_alert });
        self.classes.extend(Some(class).filter(|class| !class.is_empty()));
    }
}

/// Whether an alert has `path` as its snapshot or clip.
pub fn is_evidence(store: &Connection, path: &str) -> Result<bool> {
    let any = "SELECT 1 FROM events WHERE type = 'alert' AND ?1 IN (snapshot, clip)
               ORDER BY time_ms DESC";
    store.prepare(any)?.exists([path])
}
