//! A search, by words or by example.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::archive::{Among, Archive};
use super::embedder::{Embedder, picture};
use super::hits::Hits;
use super::likeness::{Looks, Sought};
use super::maker::{self, VectorModel, check_same};
use super::ranking::Ranking;
use super::stored;
use crate::backend::BackendPlan;
use crate::backend::cpu::TextTower;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::lock;
use crate::model::Siglip;
use crate::store::question::with_times;
use crate::store::{Inputs, file};

const TOP: usize = 10;
const MAX_TOP: usize = 500;
const MAX_PHOTO_BYTES: u64 = 256 << 20;

/// What to look for.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Query {
    /// A description, such as `a woman in a red jacket`.
    Words(String),
    /// What looks like the object of that number in the first store.
    Object(i64),
    /// What looks like this picture, which should show little else.
    Photo(PathBuf),
}

impl Query {
    /// The score from which a hit matches it well.
    pub(crate) fn good_score(&self) -> f64 {
        if matches!(self, Self::Words(_)) { 0.09 } else { 0.85 }
    }

    /// What a search for it in `stores` reads.
    pub(crate) fn inputs(&self, stores: &[impl AsRef<Path>]) -> Inputs {
        Inputs::new(stores, if let Self::Photo(photo) = self { Some(&**photo) } else { None })
    }
}

with_times! {
    /// Where [`search`] looks. Each field is the flag of that name, as it is typed.
    #[derive(Debug, Clone, clap::Args)]
    #[command(about = None, long_about = None)]
    #[non_exhaustive]
    pub struct SearchOptions {
        /// The most hits, up to 500.
        #[arg(long, value_name = "N", default_value_t = TOP)]
        pub top: usize,
        /// Only these sources.
        #[arg(long, value_name = "NAME,...")]
        pub source: Vec<String>,
        /// Only objects of these classes.
        #[arg(long, value_name = "CLASS,...", value_delimiter = ',')]
        pub classes: Vec<String>,
        /// A folder with the model that made the vectors; the one that the store names if not set.
        #[arg(long, value_name = "FOLDER")]
        pub search_model: Option<PathBuf>,
    }
}

impl Default for SearchOptions {
    fn default() -> Self {
        let (from, to, timezone, source, classes, search_model) = Default::default();
        Self { top: TOP, from, to, timezone, source, classes, search_model }
    }
}

/// Finds objects in `stores`, which runs with `search` have written or are writing. It downloads
/// the model if need be, and needs no GPU.
///
/// ```no_run
/// use framepipe::{Query, SearchOptions};
///
/// let query = Query::Words("a woman in a red jacket".into());
/// for hit in framepipe::search(&["site.db"], &query, &SearchOptions::default())?.hits {
///     println!("{} at {}: {}", hit.source, hit.time, hit.score);
/// }
/// # Ok::<(), framepipe::Error>(())
/// ```
pub fn search(stores: &[impl AsRef<Path>], query: &Query, options: &SearchOptions) -> Result<Hits> {
    Searcher::downloading().search(stores, query, options)
}

/// Whether there is anything to search in `store`.
pub fn has_vectors(store: &Path) -> bool {
    file::snapshot(store)
        .ok()
        .flatten()
        .is_some_and(|it| matches!(stored::embedded(&it), Ok(Some(_))))
}

/// For many searches: it keeps the model for words loaded. The default one downloads no model.
#[derive(Default)]
pub struct Searcher {
    may_download: bool,
    /// With the model as it was named, and what that is.
    text_tower: Mutex<Option<(PathBuf, VectorModel, TextTower)>>,
}

impl Searcher {
    /// One that downloads the model if need be.
    pub fn downloading() -> Self {
        Self { may_download: true, ..Self::default() }
    }

    /// As [`search`].
    pub fn search(
        &self,
        stores: &[impl AsRef<Path>],
        query: &Query,
        options: &SearchOptions,
    ) -> Result<Hits> {
        let SearchOptions { top, source, classes, search_model, .. } = options;
        if matches!(query, Query::Words(words) if words.trim().is_empty()) {
            return Err(Error::usage("the query is empty; describe what to look for"));
        } else if !(1..=MAX_TOP).contains(top) {
            return Err(Error::usage(format!("top must be from 1 to {MAX_TOP}")));
        }
        let times = options.times(None)?;
        let (inputs, mut seen) = (query.inputs(stores), HashSet::new());
        let stores = stores.iter().map(AsRef::as_ref);
        let stores =
            stores.filter(|path| path.canonicalize().map_or(true, |real| seen.insert(real)));
        let archives = stores.map(Archive::open).collect::<Result<Vec<_>>>()?;
        let first = archives.first().ok_or_else(|| Error::usage("name a store to search"))?;
        archives
            .iter()
            .try_for_each(|it| check_same(it.path, Some(it.model.clone()), &first.model))?;
        let among = Among::new(&archives, times.range(), source, classes)?;

        let mut notes = Vec::new();
        let model =
            || search_model.clone().map_or_else(|| maker::locate(first.path, &first.model), Ok);
        let (looks, reid) = match query {
            Query::Words(words) => {
                let vector = self
                    .with_text_tower(model()?, first, |it| it.vector(words).context("the query"))?;
                (Looks { vector, appearance: Vec::new() }, None)
            }
            Query::Object(number) => (example(first, *number)?, first.reid.as_ref()),
            Query::Photo(path) => {
                let reid = archives.iter().find_map(|archive| archive.reid.as_ref());
                (self.see_photo(path, model, first, reid, &mut notes)?, reid)
            }
        };
        let mut ranking = Ranking::default();
        for (at, archive) in archives.iter().enumerate() {
            let both = reid.zip(archive.reid.as_ref());
            let sought =
                Sought::new(&looks, both.is_some_and(|(a, b)| a.fingerprint == b.fingerprint));
            ranking.add(at, archive.scores(&sought, &among)?);
            if archive.waiting > 0 {
                let Archive { path, waiting, .. } = archive;
                notes.push(format!(
                    "{} lags by {waiting} objects, which cannot be found yet",
                    path.display()
                ));
            }
        }
        let example = if let Query::Object(number) = query { Some(*number) } else { None };
        let hits = ranking.hits(&archives, example, *top, &times.zone)?;
        let good = query.good_score();
        match hits.first().map(|hit| hit.score) {
            None => notes.push("nothing matches: no object is of that time, source and class".into()),
            Some(best) if best < good => notes.push(format!(
                "nothing matches well: the best score is {best:.3}, and a good one is {good} or more"
            )),
            Some(_) => {}
        }
        Ok(Hits { hits, notes, inputs })
    }

    /// Loads the model, so that the first search of `store` by words need not.
    pub(crate) fn prepare(&self, store: &Path) -> Result<()> {
        let archive = Archive::open(store)?;
        self.with_text_tower(maker::locate(store, &archive.model)?, &archive, |_| Ok(()))
    }

    /// `model`, if that made the vectors of `archive`.
    fn open(&self, model: &Path, archive: &Archive) -> Result<(VectorModel, Siglip)> {
        if !self.may_download && Siglip::is_meant_by(model) && Siglip::needs_download(model)? {
            return Err(Error::usage(
                "the model for search is not on this machine; `framepipe search` downloads it",
            ));
        }
        let siglip = Siglip::open(model)?;
        let made_by = maker::of_siglip(model, &siglip)?;
        check_same(archive.path, Some(archive.model.clone()), &made_by).map(|()| (made_by, siglip))
    }

    fn with_text_tower<T>(
        &self,
        model: PathBuf,
        archive: &Archive,
        work: impl FnOnce(&mut TextTower) -> Result<T>,
    ) -> Result<T> {
        let mut loaded = lock(&self.text_tower);
        loaded.take_if(|it| it.0 != model || it.1.fingerprint != archive.model.fingerprint);
        let (_, _, tower) = match &mut *loaded {
            Some(loaded) => loaded,
            none => {
                let (made_by, siglip) = self.open(&model, archive)?;
                none.insert((model, made_by, TextTower::open(siglip)?))
            }
        };
        work(tower)
    }

    fn see_photo(
        &self,
        path: &Path,
        model: impl FnOnce() -> Result<PathBuf>,
        archive: &Archive,
        reid: Option<&VectorModel>,
        notes: &mut Vec<String>,
    ) -> Result<Looks> {
        let unreadable = || format!("cannot read the photo {}", path.display());
        let about = path.metadata().with_context(unreadable)?;
        if !about.is_file() || about.len() > MAX_PHOTO_BYTES {
            return Err(Error::failure(format!("{}: not a file of up to 256 MiB", unreadable())));
        }
        let photo =
            [picture(&std::fs::read(path).with_context(unreadable)?).with_context(unreadable)?];
        let embed = |model: &Path| -> Result<_> {
            Ok(Embedder::open(model, None, &BackendPlan::default())?.embed(&photo)?.concat())
        };
        let model = model()?;
        let vector = self.open(&model, archive).and_then(|_| embed(&model))?;
        let appearance = reid.map(|VectorModel { path, fingerprint }| {
            match maker::of_file(path.as_ref())?.fingerprint == *fingerprint {
                true => embed(path.as_ref()),
                false => Err(Error::failure(format!("{path} has changed"))),
            }
        });
        let appearance = appearance.transpose().unwrap_or_else(|error| {
            notes.push(format!("the reid vectors were not used: {error}"));
            None
        });
        Ok(Looks { vector, appearance: appearance.unwrap_or_default() })
    }
}

fn example(archive: &Archive, number: i64) -> Result<Looks> {
    let looks = archive.read(|store| stored::looks(store, number))?;
    looks.filter(|looks| !looks.vector.is_empty()).ok_or_else(|| {
        Error::usage(format!("{} has no object {number} with a vector", archive.path.display()))
    })
}
