//! Footage that several of a report's stores have counts once.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::Arc;

use super::reader::StoreReader;
use super::warnings::Warnings;
use crate::base::clock;
use crate::base::coverage::Coverage;
use crate::base::error::{Context, Error, Result};
use crate::base::recording::Digests;
use crate::store::identity::{self, Counted};

/// What two stores' rows have in common if they may be of the same footage.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Fingerprint(&'a str),
    Contents(&'a Digests, i64),
    Name(Option<&'a OsStr>, u64),
    Start(&'a str, i64),
}

/// Leaves footage to the store that began earliest with its source, as that one has followed the
/// tracks that lead into it. Refuses stores that disagree about it.
pub fn leave_out(readers: &mut [StoreReader], warnings: &Warnings) -> Result<()> {
    if readers.len() < 2 {
        return Ok(());
    }
    let stores = readers.iter().map(footage).collect::<Result<Vec<_>>>()?;
    let mut index = HashMap::<_, Vec<_>>::new();
    for (store, all) in stores.iter().enumerate() {
        for (at, footage) in all.iter().enumerate() {
            keys(footage).for_each(|key| index.entry(key).or_default().push((store, at)));
        }
    }
    let began = Vec::from_iter(stores.iter().map(|all| {
        HashMap::<_, _>::from_iter(all.iter().rev().map(|it| (&it.source, it.start_ms)))
    }));
    for (store, all) in stores.iter().enumerate() {
        for own in all {
            let mut alike = Vec::from_iter(keys(own).flat_map(|key| &index[&key]).copied());
            alike.sort_unstable();
            alike.dedup();
            for alike in alike.chunk_by(|a, b| a.0 == b.0).filter(|it| it[0].0 != store) {
                let other = alike[0].0;
                let paths = [other, store].map(|it| readers[it].path.display());
                let refusal = |how| {
                    let ([a, b], file) = (&paths, &own.file);
                    Error::failure(format!(
                        "{a} and {b} have both counted {file}, {how}; leave one out"
                    ))
                };
                let alike = Vec::from_iter(alike.iter().map(|&(_, at)| &stores[other][at]));
                let Some(twin) = twin(own, &alike).map_err(refusal)? else { continue };
                let rank = |store: usize| (began[store][&own.source], store);
                let is_of_a_run = |it: &&Counted| it.source == own.source && !are_results(it);
                // Saved results are of all of their run's recordings.
                let covered = match (are_results(own), are_results(twin)) {
                    (true, false) => Vec::from_iter(stores[other].iter().filter(is_of_a_run)),
                    (false, true) => continue,
                    _ if rank(other) < rank(store) => vec![twin],
                    _ => continue,
                };
                let repeated = readers[store].repeated.entry(own.source.clone()).or_default();
                for it in covered {
                    add(&mut repeated.coverage, &it.coverage, own.start_ms - twin.start_ms);
                }
                if let Some((own, other)) = own.rules.as_ref().zip(twin.rules.as_ref()) {
                    let alerts = own.alerts.keys().filter(|it| !other.alerts.contains_key(*it));
                    repeated.own_alerts.extend(alerts.cloned());
                }
            }
        }
    }
    for StoreReader { path, repeated, .. } in readers {
        for source in repeated.keys() {
            let path = path.display();
            let text = format!("{path}: another store has some of its footage of {source}");
            if warnings.is_new(&text) {
                log::info!("{text}, which counts once");
            }
        }
    }
    Ok(())
}

/// A store's recordings, and its cameras' spans as recordings without a file, in order of time.
fn footage(reader: &StoreReader) -> Result<Vec<Counted>> {
    let live = reader.watched.iter().filter(|it| it.recording.is_none()).map(|watched| {
        let mut coverage = Coverage::default();
        coverage.add(watched.span.clone(), &watched.names);
        let (source, start_ms) = (watched.source.clone(), watched.span.start);
        Counted { source, start_ms, coverage: Arc::new(coverage), ..Counted::default() }
    });
    let counted = identity::counted(&reader.store, &reader.watched);
    let mut all = Vec::from_iter(live.chain(counted.context(reader.path.display())?));
    all.sort_by_key(|it| it.start_ms);
    Ok(all)
}

fn keys(footage: &Counted) -> impl Iterator<Item = Key<'_>> {
    let Counted { source, fingerprint, bytes, start_ms, digests, .. } = footage;
    let keys = [
        Some(Key::Start(source, *start_ms)),
        (!fingerprint.is_empty()).then_some(Key::Fingerprint(fingerprint)),
        digests.as_ref().filter(|_| *bytes > 0).map(|digests| Key::Contents(digests, *start_ms)),
        (*bytes > 0).then(|| Key::Name(footage.name(), *bytes)),
    ];
    keys.into_iter().flatten()
}

fn are_results(footage: &Counted) -> bool {
    footage.rules.as_ref().is_some_and(|rules| rules.are_replayed())
}

/// Which of another store's `alike` is the footage of `own`. An error says how the two disagree.
fn twin<'a>(own: &Counted, alike: &[&'a Counted]) -> Result<Option<&'a Counted>, String> {
    let is_same_file = |it: &Counted| match own.digests.as_ref().zip(it.digests.as_ref()) {
        _ if own.bytes == 0 || own.bytes != it.bytes => false,
        Some((own, other)) => own == other,
        // Two cameras' files may have one name and one length, but then they have one time too.
        None => {
            own.fingerprint == it.fingerprint
                || own.source == it.source
                    && own.start_ms != it.start_ms
                    && own.length_ms == it.length_ms
        }
    };
    let is_twin = |it: &&Counted| {
        let begin_together = own.start_ms == it.start_ms;
        let has_grown = own.bytes != it.bytes || own.bytes == 0;
        own.source == it.source
            && (own.fingerprint == it.fingerprint
                && (is_same_file(it) || has_grown && (begin_together || !own.file.is_empty()))
                || begin_together && (is_same_file(it) || are_results(own) != are_results(it)))
    };
    if let Some(twin) = alike.iter().copied().find(is_twin) {
        let rules = own.rules.as_ref().zip(twin.rules.as_ref());
        let difference = rules.and_then(|(own, other)| own.difference(other));
        return difference.map_or(Ok(Some(twin)), |how| Err(format!("one {how}")));
    }
    match alike.iter().find(|it| is_same_file(it) && it.has_any(own.coverage.by_name.keys())) {
        None => Ok(None),
        Some(it) if it.source != own.source => {
            Err(format!("as the sources `{}` and `{}`", it.source, own.source))
        }
        Some(it) => {
            let [a, b] = [it.start_ms, own.start_ms].map(clock::format);
            Err(format!("as beginning at {a} and at {b}"))
        }
    }
}

/// Adds `more` to `coverage`, later by `shift_ms`.
fn add(coverage: &mut Coverage, more: &Coverage, shift_ms: i64) {
    let named = more.by_name.iter().map(|(name, spans)| (std::slice::from_ref(name), spans));
    for (names, spans) in named.chain([(&[][..], &more.any)]) {
        spans.iter().for_each(|it| coverage.add(it.start + shift_ms..it.end + shift_ms, names));
    }
}
