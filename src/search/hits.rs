//! What a search finds, and its table.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;

use crate::store::Inputs;

/// The answer to a search. It displays as a table.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hits {
    /// Best first.
    pub hits: Vec<Hit>,
    /// What to know when reading them, such as that nothing matches well.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(crate) inputs: Inputs,
}

/// One object that a search found. Its time, place and box are those of the view that matched.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// From 1.
    pub rank: usize,
    /// A cosine. From about 0.09 it is a good match for words, and from 0.85 for an example.
    pub score: f64,
    /// Its number in its store.
    pub object: i64,
    /// The source's name.
    pub source: String,
    /// Its class.
    pub label: String,
    /// RFC 3339, with the local offset.
    pub time: String,
    /// The recording or photo; a camera's has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The time within `file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset_ms: Option<i64>,
    /// x1, y1, x2, y2 in the frame's pixels.
    #[serde(rename = "box")]
    pub bbox: [f64; 4],
    /// Other objects of its store that are taken for the same one, after the tracker lost it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<i64>,
    /// Its store, if several were searched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<PathBuf>,
    /// `time` in milliseconds since 1970.
    #[serde(skip)]
    pub time_ms: i64,
    /// When the object was in view, likewise.
    #[serde(skip)]
    pub seen_ms: Range<i64>,
    /// The view, as a JPEG file.
    #[serde(skip)]
    pub jpeg: Vec<u8>,
}

impl Hit {
    fn cells(&self) -> [String; 9] {
        let clock = |ms: i64| format!("{}:{:02}.{}", ms / 60_000, ms / 1000 % 60, ms / 100 % 10);
        [
            self.rank.to_string(),
            format!("{:.3}", self.score),
            self.object.to_string(),
            self.source.clone(),
            self.label.clone(),
            self.time.clone(),
            self.file.clone().unwrap_or_default(),
            self.offset_ms.map(clock).unwrap_or_default(),
            self.store.iter().map(|path| path.display().to_string()).collect(),
        ]
        .map(|cell| cell.replace(char::is_control, " "))
    }
}

impl Display for Hits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = ["rank", "score", "object", "source", "label", "time", "file", "at", "store"];
        let rows = Vec::from_iter(self.hits.iter().map(Hit::cells));
        let widths: [_; 9] = std::array::from_fn(|column| {
            let widest = rows.iter().map(|row| row[column].chars().count()).max();
            widest.filter(|&width| width > 0).map(|it| it.clamp(heading[column].len(), 1000))
        });
        for row in std::iter::once(&heading.map(String::from)).chain(&rows) {
            let cells = row.iter().zip(widths);
            let padded = cells.filter_map(|(cell, width)| Some(format!("{cell:0$}  ", width?)));
            writeln!(f, "{}", String::from_iter(padded).trim_end())?;
        }
        Ok(())
    }
}
