//! Gives a run's thumbnails their vectors. The store is its queue, so nothing waits for it, and
//! what one run leaves undone the next one does.

use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::embedder::{Embedder, picture};
use super::maker::{self, VectorModel, check_same};
use super::stored::{self, Waiting};
use super::{priority, vector};
use crate::backend::BackendPlan;
use crate::backend::cuda::Machine;
use crate::base::error::{Context, Result};
use crate::base::progress;
use crate::base::sync::{Stop, catch_panic, join, spawn};
use crate::model::Siglip;
use crate::store::{Row, Rows, Store, Writer, file};

/// How long it rests when it has caught up. Thumbnails gather meanwhile, and fill a batch.
const REST: Duration = Duration::from_millis(500);
/// How often it says by how much it lags, if that is more work than this.
const LAG_NOTICE: Duration = Duration::from_secs(30);
/// How long it goes on after the run was stopped.
const LAST_CALL: Duration = Duration::from_secs(2);

/// What the config says of `search`.
pub struct IndexPlan {
    pub store: PathBuf,
    pub model: Option<PathBuf>,
    pub reid: Option<PathBuf>,
    pub backend: BackendPlan,
    pub is_on_gpu: bool,
}

/// With its models loaded.
pub struct Indexer {
    path: PathBuf,
    search: (Embedder, VectorModel),
    reid: Option<(Embedder, VectorModel)>,
    /// How long a view took last.
    pace: Duration,
}

/// An [`Indexer`] at work.
pub struct Indexing {
    /// Raised once the last thumbnail is with the store's writer.
    ended: Stop,
    thread: JoinHandle<Result<()>>,
}

impl Indexer {
    pub fn open(IndexPlan { store, model, reid, backend, is_on_gpu }: IndexPlan) -> Result<Self> {
        let path = model.unwrap_or(Siglip::NAME.into());
        let model = maker::of_siglip(&path, &Siglip::open(&path)?)?;
        let mut reid = reid.map(|path| maker::of_file(&path).map(|it| (path, it))).transpose()?;
        if let Some(earlier) = file::snapshot(&store)? {
            let made_by = |kind| stored::model(&earlier, kind).context(store.display());
            check_same(&store, made_by("search")?, &model)?;
            if let Some(theirs) = made_by("reid")?
                && reid.take_if(|(_, ours)| ours.fingerprint != theirs.fingerprint).is_some()
            {
                let (store, theirs) = (store.display(), theirs.path);
                log::warn!(
                    "{store} has the reid vectors of {theirs}, so it gets none of this model"
                );
            }
        }
        let open = move || {
            // The CPU back end's threads are started here.
            priority::lower();
            let machine = is_on_gpu.then(|| Machine::open(backend.device)).transpose()?;
            let open = |path: &Path, plan: &_| Embedder::open(path, machine.as_ref(), plan);
            let search = (open(&path, &BackendPlan { dla: None, ..backend.clone() })?, model);
            let reid = reid.map(|(path, model)| open(&path, &backend).map(|it| (it, model)));
            Ok(Self { path: store, search, reid: reid.transpose()?, pace: Duration::ZERO })
        };
        join(spawn("search", open)?)
    }

    /// `stop` is the run's.
    pub fn start(mut self, store: Store, writer: Writer, stop: Stop) -> Result<Indexing> {
        let ended = Stop::default();
        let signals = [ended.clone(), stop];
        let work = move || {
            let worked = catch_panic("search", || self.work(&store, &writer, signals));
            if let Err(error) = &worked {
                log::warn!("{error}; further objects get a thumbnail, and no vector");
            }
            worked.and(writer.finish())
        };
        Ok(Indexing { ended, thread: spawn("search", work)? })
    }

    fn work(&mut self, store: &Store, writer: &Writer, [ended, stop]: [Stop; 2]) -> Result<()> {
        let mut checked = Instant::now();
        while !ended.is_raised() && writer.check().is_ok() {
            if self.step(store, writer)? == Some(0) {
                ended.wait(REST);
            }
            if checked.elapsed() > LAG_NOTICE {
                checked = Instant::now();
                let (count, work) = self.lag(store)?;
                if work > LAG_NOTICE {
                    log::info!("search lags by {}; counting is not held up", describe(count, work));
                }
            }
        }
        let (mut bar, mut stopped) = (None, None);
        while writer.check().is_ok() && writer.problem().is_none() {
            if stop.is_raised() && stopped.get_or_insert_with(Instant::now).elapsed() > LAST_CALL {
                break;
            }
            let Some(done) = self.step(store, writer)? else { continue };
            if done == 0 {
                return Ok(());
            } else if bar.is_none() {
                let (count, work) = self.lag(store)?;
                if work > LAST_CALL && !stop.is_raised() {
                    log::info!("counting is done, and search lags by {}", describe(count, work));
                }
                bar = Some(progress::bar(Some(count), "embedding {wide_bar} {pos}/{len} {eta}"));
            }
            bar.iter().for_each(|bar| bar.inc(done as u64));
        }
        if let (count @ 1.., work) = self.lag(store)? {
            let lag = describe(count, work);
            log::warn!("search lags by {lag}, which the next run with --search does first");
        }
        Ok(())
    }

    /// How many views wait, and how long they will take.
    fn lag(&self, store: &Store) -> Result<(u64, Duration)> {
        let count = store.read(|store| store.map_or(Ok(0), stored::count_waiting))?;
        Ok((count, self.pace.mul_f64(count as f64)))
    }

    /// Embeds some views, and says how many. `None` while rows are on their way to the store, as it
    /// does not show then which views wait.
    fn step(&mut self, store: &Store, writer: &Writer) -> Result<Option<usize>> {
        if writer.is_busy() {
            std::thread::sleep(REST / 100);
            return Ok(None);
        }
        let batch = self.search.0.batch();
        let (made_by, views) = store.read(|store| {
            let Some(store) = store else { return Ok(Default::default()) };
            Ok((stored::model(store, "search")?, stored::waiting(store, batch * batch.min(8))?))
        })?;
        // Another file may have taken the store's place.
        check_same(&self.path, made_by, &self.search.1)?;
        if !views.is_empty() {
            let start = Instant::now();
            writer.commit(self.embed(&views)?);
            self.pace = start.elapsed() / views.len() as u32;
        }
        Ok(Some(views.len()))
    }

    fn embed(&mut self, views: &[Waiting]) -> Result<Rows> {
        let (mut whole, mut pictures, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        let decoded: Vec<_> = views.par_iter().map(|view| picture(&view.jpeg)).collect();
        for (&Waiting { view, object, .. }, decoded) in views.iter().zip(decoded) {
            match decoded {
                Ok(picture) => {
                    whole.push(view);
                    pictures.push(picture);
                }
                Err(cause) => {
                    log::warn!(
                        "{}: the thumbnail of object {object}: {cause}",
                        self.path.display()
                    );
                    rows.push(Row::Vector { table: "vectors", view, vector: Vec::new() });
                }
            }
        }
        let reid = self.reid.as_mut().map(|reid| (reid, "reid", "appearances"));
        for ((embedder, model), kind, table) in
            reid.into_iter().chain([(&mut self.search, "search", "vectors")])
        {
            let VectorModel { path: model, fingerprint } = model.clone();
            rows.push(Row::Embedder { kind: kind.to_owned(), model, fingerprint });
            for (&view, vector) in whole.iter().zip(embedder.embed(&pictures)?) {
                rows.push(Row::Vector { table, view, vector: vector::encode(&vector) });
            }
        }
        Ok(rows.into_iter().map(|row| ("".into(), row)).collect())
    }
}

fn describe(count: u64, work: Duration) -> String {
    format!("{count} objects, about {} s of work", work.as_secs().max(1))
}

impl Indexing {
    /// Once the outputs are finished. It waits for the last vector, unless the run was stopped.
    pub fn finish(self) -> Result<()> {
        self.ended.raise();
        join(self.thread)
    }
}
