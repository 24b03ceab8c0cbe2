//! One store, open for a search.

use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use rusqlite::Connection;

use super::likeness::Sought;
use super::maker::VectorModel;
use super::stored;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::cores;
use crate::store::file;

/// Reading is as fast as it gets with this many.
const MAX_READERS: usize = 8;

pub struct Archive<'a> {
    pub path: &'a Path,
    connection: Connection,
    /// The makers of its vectors.
    pub model: VectorModel,
    pub reid: Option<VectorModel>,
    /// How many thumbnails have no vector yet.
    pub waiting: u64,
    /// The views with one lie in this.
    views: Range<i64>,
}

/// Which objects a search is among. An empty list leaves none out.
pub struct Among<'a> {
    pub within: Range<i64>,
    pub sources: &'a [String],
    pub classes: &'a [String],
}

impl<'a> Archive<'a> {
    /// Refuses one that has no vectors.
    pub fn open(path: &'a Path) -> Result<Self> {
        path.metadata().context(path.display())?;
        let no_vectors = |waiting| {
            let remedy = match waiting {
                0 => "`framepipe run --search` makes them".to_owned(),
                _ => format!("a run with --search makes them, also of its {waiting} thumbnails"),
            };
            Error::usage(format!("{} has no vectors to search; {remedy}", path.display()))
        };
        let connection = file::snapshot(path)?.ok_or_else(|| no_vectors(0))?;
        let read = |store| -> rusqlite::Result<_> {
            let models = (stored::model(store, "search")?, stored::model(store, "reid")?);
            Ok((models, stored::embedded(store)?, stored::count_waiting(store)?))
        };
        let ((model, reid), views, waiting) = read(&connection).context(path.display())?;
        let (model, views) = model.zip(views).ok_or_else(|| no_vectors(waiting))?;
        let views = *views.start()..views.end().saturating_add(1);
        Ok(Self { path, connection, model, reid, waiting, views })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection).context(self.path.display())
    }

    /// Each view's score and id. Every vector is read, a share on each core.
    pub fn scores(&self, sought: &Sought, among: &Among) -> Result<Vec<(f32, i64)>> {
        let (Among { within, sources, classes }, path) = (among, self.path);
        let is_narrowed = *within != (i64::MIN..i64::MAX) || sources.len() + classes.len() > 0;
        let choose = || self.read(|store| stored::chosen(store, within, [sources, classes]));
        let chosen = is_narrowed.then(choose).transpose()?;
        let Range { start, end } = match &chosen {
            None => self.views.clone(),
            Some(chosen) => {
                let ends = chosen.iter().min().zip(chosen.iter().max());
                ends.map_or(0..0, |(first, last)| *first..last.saturating_add(1))
            }
        };
        let share = end.abs_diff(start).div_ceil(cores().min(MAX_READERS) as u64).max(1);
        let score = |first: i64| -> Result<_> {
            let mut scores = Vec::new();
            let Some(store) = file::snapshot(path)? else { return Ok(scores) };
            let take = |view, score| {
                if chosen.as_ref().is_none_or(|chosen| chosen.contains(&view)) {
                    scores.push((score, view));
                }
            };
            let views = first..=first.saturating_add_unsigned(share - 1);
            stored::score(&store, views, sought, take).context(path.display())?;
            Ok(scores)
        };
        let firsts = Vec::from_iter((start..end).step_by(share as usize));
        Ok(firsts.into_par_iter().map(score).collect::<Result<Vec<_>>>()?.concat())
    }
}
