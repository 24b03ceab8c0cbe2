//! `framepipe search`.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::base::files::write_output;
use crate::clip::{ClipOptions, clip};
use crate::search::{Hits, Query, SearchOptions};

/// A clip goes no further from the view that matched, as a car may be parked for days.
const CLIP_REACH_MS: i64 = 15_000;
const CLIP_MARGIN_MS: i64 = 1_000;

/// The command's flags.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct SearchFlags {
    /// Files that `run --search` has written, and then the words, in quotes
    #[arg(required = true, value_name = "STORE... WORDS")]
    arguments: Vec<std::ffi::OsString>,
    /// In place of words: a photo, or the number of an object in the first store
    #[arg(long, value_name = "PHOTO|NUMBER")]
    like: Option<PathBuf>,
    #[command(flatten)]
    options: SearchOptions,
    /// Write a line of JSON for each hit in place of the table; to stdout without a path
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = "-")]
    jsonl: Option<PathBuf>,
    /// Also write the hits' views as one JPEG or PNG
    #[arg(long, value_name = "PATH")]
    sheet: Option<PathBuf>,
    /// Also cut a clip of each hit into this folder
    #[arg(long, value_name = "FOLDER")]
    clips: Option<PathBuf>,
    /// Cut clips from recordings even if their run had `blur`
    #[arg(long, requires = "clips")]
    unblurred: bool,
}

/// Gives `print` the table, unless lines of JSON were asked for.
pub fn search(flags: &SearchFlags, print: impl FnOnce(&Hits) -> Result<()>) -> Result<()> {
    let (stores, query) = flags.query()?;
    query.inputs(&stores).spare(flags.sheet.iter().chain(&flags.jsonl).map(PathBuf::as_path))?;
    let found = crate::search::search(&stores, &query, &flags.options)?;
    match &flags.jsonl {
        Some(path) => write_output(path, |target| write_lines(&found, target))?,
        None if found.hits.is_empty() => {}
        None => print(&found)?,
    }
    found.notes.iter().for_each(|note| log::warn!("{note}"));
    flags.sheet.iter().try_for_each(|path| found.save_sheet(path))?;
    flags.clips.iter().try_for_each(|folder| cut_clips(&found, &stores[0], folder, flags.unblurred))
}

impl SearchFlags {
    fn query(&self) -> Result<(Vec<PathBuf>, Query)> {
        let mut stores = Vec::from_iter(self.arguments.iter().map(PathBuf::from));
        let Some(like) = &self.like else {
            let words = stores.pop().filter(|last| !stores.is_empty() && !last.is_file());
            let words = words.ok_or_else(|| {
                Error::usage("say what to look for: words in quotes after the store, or --like")
            })?;
            if let Some(stray) = stores[1..].iter().find(|store| !store.exists()) {
                let stray = stray.display();
                return Err(Error::usage(format!("there is no store {stray}; words go in quotes")));
            }
            return Ok((stores, Query::Words(words.to_string_lossy().into_owned())));
        };
        let number = like.to_str().and_then(|text| text.parse().ok());
        Ok((stores, number.map_or_else(|| Query::Photo(like.clone()), Query::Object)))
    }
}

fn write_lines(found: &Hits, mut target: &mut dyn Write) -> std::io::Result<()> {
    found.hits.iter().try_for_each(|hit| {
        serde_json::to_writer(&mut target, hit)?;
        writeln!(target)
    })
}

/// One that cannot be cut costs the others nothing.
fn cut_clips(found: &Hits, only_store: &Path, folder: &Path, unblurred: bool) -> Result<()> {
    std::fs::create_dir_all(folder).context(folder.display())?;
    let mut failed = 0;
    for hit in &found.hits {
        let from = (hit.seen_ms.start - CLIP_MARGIN_MS).max(hit.time_ms - CLIP_REACH_MS);
        let to = (hit.seen_ms.end + CLIP_MARGIN_MS).min(hit.time_ms + CLIP_REACH_MS);
        let [from, to] = [from, to].map(|time_ms| Some(clock::format(time_ms)));
        let options = ClipOptions {
            object: Some(hit.object),
            source: None,
            from,
            to,
            timezone: None,
            unblurred,
        };
        let path = folder.join(format!("{:02}_object{}.mp4", hit.rank, hit.object));
        let store = hit.store.as_deref().unwrap_or(only_store);
        if let Err(error) = found.inputs.spare([&*path]).and_then(|()| clip(store, &options, &path))
        {
            log::warn!("no clip of hit {}: {error}", hit.rank);
            failed += 1;
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(Error::failure(format!("{failed} of {} clips are missing", found.hits.len()))),
    }
}
