//! Works through the views in a store that have no vector. The store is the queue, so nothing waits
//! for this, and what one run leaves undone the next one does.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::embedder::{Embedder, picture};
use super::maker::{VectorModel, check_same};
use super::stored::{self, Waiting};
use super::vector;
use crate::base::error::{Context, Result};
use crate::base::progress;
use crate::base::sync::{Stop, cores};
use crate::store::{Row, Rows, Store, Writer};

/// How long it rests when it has caught up. Thumbnails gather meanwhile, and fill a batch.
const REST: Duration = Duration::from_secs(1);
/// How often it says by how much it lags, if that is more work than this.
const LAG_NOTICE: Duration = Duration::from_secs(30);
/// How long it goes on after the run was stopped.
const LAST_CALL: Duration = Duration::from_secs(2);

/// With these, decoding and scaling keep up with a GPU.
const MAX_THREADS: usize = 16;

pub struct Backlog {
    /// The store's.
    path: PathBuf,
    search: (Embedder, VectorModel),
    reid: Option<(Embedder, VectorModel)>,
    /// How long a view took last.
    pace: Duration,
    workers: Arc<ThreadPool>,
}

impl Backlog {
    /// Its threads get the priority of the caller's.
    pub fn new(
        path: PathBuf,
        search: (Embedder, VectorModel),
        reid: Option<(Embedder, VectorModel)>,
    ) -> Result<Self> {
        let workers = ThreadPoolBuilder::new().num_threads(cores().min(MAX_THREADS));
        let workers = workers.thread_name(|_| "search".into()).build().context("search")?.into();
        Ok(Self { path, search, reid, pace: Duration::ZERO, workers })
    }

    /// How many views are embedded and committed together.
    fn step_size(&self) -> usize {
        let batch = self.search.0.batch();
        batch * batch.min(8)
    }

    /// Until the run has `ended` and no view waits, or soon after its `stop`.
    pub fn work(&mut self, store: &Store, writer: &Writer, [ended, stop]: [Stop; 2]) -> Result<()> {
        let mut checked = Instant::now();
        while !ended.is_raised() && writer.check().is_ok() {
            if self.step(store, writer)?.is_some_and(|done| done < self.step_size()) {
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
            std::thread::sleep(REST / 200);
            return Ok(None);
        }
        let (made_by, views) = store.read(|store| {
            let Some(store) = store else { return Ok(Default::default()) };
            Ok((stored::model(store, "search")?, stored::waiting(store, self.step_size())?))
        })?;
        // Another file may have taken the store's place.
        check_same(&self.path, made_by, &self.search.1)?;
        if !views.is_empty() {
            let start = Instant::now();
            writer.commit(self.workers.clone().install(|| self.embed(&views))?);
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
