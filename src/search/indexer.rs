//! A run's part in search: it loads the models, and gives the store's views vectors on its own thread.

use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, select, unbounded};

use super::backlog::Backlog;
use super::embedder::Embedder;
use super::maker::{self, check_same};
use super::stored;
use crate::backend::cuda::Machine;
use crate::backend::{BackendPlan, Capacity, leave_behind};
use crate::base::error::{Context, Error, Result};
use crate::base::priority;
use crate::base::sync::{Stop, catch_panic, join, spawn};
use crate::model::Siglip;
use crate::store::{Store, Writer, file};

/// What the config says of `search`.
pub struct IndexPlan {
    pub store: PathBuf,
    pub model: Option<PathBuf>,
    pub reid: Option<PathBuf>,
    pub backend: BackendPlan,
}

/// Its models are loaded, or will be once their engines are built.
pub struct Indexer(Receiver<Result<Backlog>>);

/// An [`Indexer`] at work.
pub struct Indexing {
    /// Raised once the last view is with the store's writer.
    ended: Stop,
    thread: JoinHandle<Result<()>>,
}

impl Indexer {
    /// It runs where the back end with that `capacity` does. No camera waits for an engine's build.
    pub fn open(
        IndexPlan { store, model, reid, backend }: IndexPlan,
        capacity: &Capacity,
    ) -> Result<Self> {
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
        let ((say_slow, slow), (deliver, arrival)) = (unbounded(), unbounded());
        let backend = BackendPlan { on_build: Some(say_slow.clone()), ..backend };
        let is_on_gpu = capacity.gpu.is_some();
        let open = move || {
            // The threads that do the work are started here.
            priority::lower();
            let machine = is_on_gpu.then(|| Machine::open(backend.device)).transpose()?;
            let open = |path: &Path, plan: &_| Embedder::open(path, machine.as_ref(), plan);
            let search = (open(&path, &BackendPlan { dla: None, ..backend.clone() })?, model);
            let reid = reid.map(|(path, model)| open(&path, &backend).map(|it| (it, model)));
            Backlog::new(store, search, reid.transpose()?)
        };
        if capacity.builds.is_under_way() {
            let _ = say_slow.send(());
        }
        let thread =
            capacity.builds.start(move || _ = deliver.send(catch_panic("search", open)))?;
        select! {
            recv(slow) -> _ => Ok(Self(arrival)),
            recv(arrival) -> arrived => {
                // Until it has ended, it counts as a build.
                join(thread);
                let (deliver, arrival) = unbounded();
                let _ = deliver.send(Ok(arrived.map_err(Error::failure)??));
                Ok(Self(arrival))
            }
        }
    }

    /// `stop` is the run's.
    pub fn start(self, store: Store, writer: Writer, stop: Stop) -> Result<Indexing> {
        let ended = Stop::default();
        let signals = [ended.clone(), stop.clone()];
        let work = move || {
            let worked = catch_panic("search", || {
                select! {
                    recv(self.0) -> arrived => arrived.map_err(Error::failure)??.work(&store, &writer, signals),
                    recv(stop.channel()) -> _ => {
                        log::warn!("the next run with --search gives this one's objects their vectors");
                        Ok(())
                    }
                }
            });
            if let Err(error) = &worked {
                log::warn!("{error}; further objects get a thumbnail, and no vector");
            }
            worked.and(writer.finish())
        };
        Ok(Indexing { ended, thread: spawn("search", work)? })
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        leave_behind();
    }
}

impl Indexing {
    /// Once the outputs are finished. It waits for the last vector, unless the run was stopped.
    pub fn finish(self) -> Result<()> {
        self.ended.raise();
        join(self.thread)
    }
}
