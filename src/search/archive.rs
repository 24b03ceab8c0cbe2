//! One store, open for a search.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use rayon::prelude::*;
use rusqlite::Connection;

use super::likeness::Sought;
use super::maker::VectorModel;
use super::stored;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::cores;
use crate::store::question::chosen_sources;
use crate::store::{file, objects};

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
    views: RangeInclusive<i64>,
}

/// Which objects a search is among. An empty list leaves none out.
pub struct Among<'a> {
    within: Range<i64>,
    sources: Vec<String>,
    classes: &'a [String],
}

impl<'a> Among<'a> {
    /// Refuses a source that none of the `archives` has.
    pub fn new(
        archives: &[Archive],
        within: Range<i64>,
        sources: &[String],
        classes: &'a [String],
    ) -> Result<Self> {
        let known =
            archives.iter().map(|it| it.read(stored::sources)).collect::<Result<Vec<_>>>()?;
        let known = BTreeSet::from_iter(known.iter().flatten().map(String::as_str));
        Ok(Self { within, sources: chosen_sources(sources, &known)?, classes })
    }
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
        Ok(Self { path, connection, model, reid, waiting, views })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection).context(self.path.display())
    }

    /// Each view's score and id. Every vector is read.
    pub fn scores(&self, sought: &Sought, among: &Among) -> Result<Vec<(f32, i64)>> {
        let chosen = self.chosen(among)?;
        let views = match chosen.as_deref() {
            None => self.views.clone(),
            Some([]) => return Ok(Vec::new()),
            Some(chosen) => chosen[0]..=chosen[chosen.len() - 1],
        };
        self.read_in_shares(views, |store, views| {
            let mut rest =
                chosen.as_deref().map(|all| stored::Ascending::from(all, *views.start()));
            stored::scores(store, views, sought, |view| rest.as_mut().is_none_or(|it| it.has(view)))
        })
    }

    /// The ids of the views to search, in order, unless that is all of them.
    fn chosen(&self, Among { within, sources, classes }: &Among) -> Result<Option<Vec<i64>>> {
        let is_narrowed = *within != (i64::MIN..i64::MAX) || sources.len() + classes.len() > 0;
        let Some(all) = self.read(objects::numbers)?.filter(|_| is_narrowed) else {
            return Ok(None);
        };
        let choose =
            |store: &_, objects| stored::chosen(store, objects, within, [&sources[..], classes]);
        let mut chosen = self.read_in_shares(all, choose)?;
        chosen.sort();
        Ok(Some(chosen))
    }

    /// Gives `query` a share of `all` on each core, with a connection of its own.
    fn read_in_shares<T: Send>(
        &self,
        all: RangeInclusive<i64>,
        query: impl Fn(&Connection, RangeInclusive<i64>) -> rusqlite::Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let (path, readers) = (self.path, cores().min(MAX_READERS) as u64);
        let reach = all.end().abs_diff(*all.start()) / readers;
        let read = |first: i64| {
            let Some(store) = file::snapshot(path)? else { return Ok(Vec::new()) };
            query(&store, first..=first.saturating_add_unsigned(reach)).context(path.display())
        };
        let firsts = Vec::from_iter(all.step_by((reach as usize).saturating_add(1)));
        let shares = firsts.into_par_iter().map(read).collect::<Result<Vec<_>>>()?;
        Ok(shares.into_iter().flatten().collect())
    }
}
