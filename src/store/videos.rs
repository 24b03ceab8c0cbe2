//! Where the video of a source's time is: in its recordings, or in what `save` wrote.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Result, params};

use super::objects::has_objects;

/// One file that shows some of a source's time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Video {
    /// As results and messages name it.
    pub name: String,
    /// Where it is now, if it can be found.
    pub path: Option<PathBuf>,
    /// Times within it, each with the clock's time there, in order. There is at least one.
    pub marks: Vec<(i64, i64)>,
    /// `i64::MAX` if that is not known.
    pub end_ms: i64,
    /// The rate of a raw video that states none.
    pub fps: Option<f64>,
    /// It shows what its run's `blur` hid.
    pub is_revealing: bool,
    /// The run that played or saved it had `blur`.
    pub had_blur: bool,
}

impl Video {
    pub fn start_ms(&self) -> i64 {
        self.marks[0].1
    }

    /// The clock's time at a time within it.
    pub fn time_at(&self, offset_ms: i64) -> i64 {
        let after = self.marks.partition_point(|mark| mark.0 <= offset_ms);
        let (at_ms, time_ms) = self.marks[after.saturating_sub(1)];
        time_ms + offset_ms - at_ms
    }

    /// The reverse.
    pub fn offset_at(&self, time_ms: i64) -> i64 {
        let after = self.marks.partition_point(|mark| mark.1 <= time_ms);
        let (offset_ms, at_ms) = self.marks[after.saturating_sub(1)];
        let next_ms = self.marks.get(after).map_or(i64::MAX, |mark| mark.0);
        offset_ms.saturating_add(time_ms.saturating_sub(at_ms)).min(next_ms)
    }
}

/// A time in a saved video.
pub struct SavedMark {
    pub path: PathBuf,
    pub inode: u64,
    pub offset_ms: i64,
    pub time_ms: i64,
    /// That is a camera's steady time.
    pub is_steady: bool,
    pub is_blurred: bool,
}

impl SavedMark {
    pub(super) fn write(&self, source: &str, store: &Connection, steps_ms: i64) -> Result<()> {
        let Self { path, inode, offset_ms, time_ms, is_steady, is_blurred } = self;
        let (path, inode) = (path.to_string_lossy(), inode.cast_signed());
        if *offset_ms == 0 {
            // An earlier video was replaced, or deleted.
            store.prepare_cached("DELETE FROM saved WHERE inode = ?")?.execute([inode])?;
        }
        let time_ms = time_ms + if *is_steady { steps_ms } else { 0 };
        let values = params![source, time_ms, path, inode, offset_ms, is_steady, is_blurred];
        store
            .prepare_cached("INSERT INTO saved VALUES (?, ?, ?, ?, ?, ?, ?)")?
            .execute(values)
            .map(drop)
    }
}

/// The recordings of `source` that may show some of `within`, in order. One that has gone from where
/// it was played is looked for by its name, from here and from the store's `folder`.
pub fn recordings(
    store: &Connection,
    folder: &Path,
    source: &str,
    within: &Range<i64>,
) -> Result<Vec<Video>> {
    let added = if has_objects(store)? { "path, fps, is_blurred" } else { "NULL, NULL, 0" };
    let mut query = store.prepare(&format!(
        "SELECT file, start_ms, start_ms + length_ms, bytes, {added} FROM recordings
         WHERE source = ?1 AND start_ms < ?3 AND ?2 < ifnull(start_ms + length_ms,
             (SELECT max(end_ms) FROM watched WHERE source = ?1 AND recording = fingerprint))
         ORDER BY start_ms"
    ))?;
    let videos = query.query_map(params![source, within.start, within.end], |row| {
        let (name, start_ms, end_ms, bytes, played, fps, is_revealing): (
            String,
            _,
            Option<_>,
            i64,
            Option<String>,
            _,
            _,
        ) = row.try_into()?;
        let places =
            played.map(PathBuf::from).into_iter().chain([name.clone().into(), folder.join(&name)]);
        // A recording may grow, but a shorter file is another.
        let is_it =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.len() >= bytes.cast_unsigned());
        let (path, end_ms) = (places.into_iter().find(is_it), end_ms.unwrap_or(i64::MAX));
        Ok(Video {
            name,
            path,
            marks: vec![(0, start_ms)],
            end_ms,
            fps,
            is_revealing,
            had_blur: is_revealing,
        })
    })?;
    videos.collect()
}

/// The same for its saved videos.
pub fn saved(store: &Connection, source: &str, within: &Range<i64>) -> Result<Vec<Video>> {
    if !has_objects(store)? {
        return Ok(Vec::new());
    }
    let mut query = store.prepare(
        "SELECT path, inode, offset_ms, start_ms, is_blurred, rowid = (SELECT max(rowid) FROM saved AS any_row
             WHERE any_row.source = ?1 AND any_row.path = saved.path)
         FROM saved WHERE source = ?1 AND start_ms < ?3 AND start_ms >= ifnull(
             (SELECT max(start_ms) FROM saved WHERE source = ?1 AND start_ms <= ?2), ?2)
         ORDER BY start_ms",
    )?;
    let (mut videos, mut last_inode) = (Vec::<Video>::new(), None);
    for row in query.query_map(params![source, within.start, within.end], |row| row.try_into())? {
        let (name, inode, offset_ms, time_ms, had_blur, is_latest): (String, i64, _, _, _, bool) =
            row?;
        match videos.last_mut().filter(|_| last_inode == Some(inode)) {
            Some(video) => video.marks.push((offset_ms, time_ms)),
            None => {
                let path = by_inode(Path::new(&name), inode.cast_unsigned());
                // In a copy of the folder, each has another.
                let path = path
                    .or_else(|| Some(PathBuf::from(&name)).filter(|it| is_latest && it.is_file()));
                let marks = vec![(offset_ms, time_ms)];
                videos.push(Video {
                    name,
                    path,
                    marks,
                    end_ms: i64::MAX,
                    had_blur,
                    ..Video::default()
                });
            }
        }
        last_inode = Some(inode);
    }
    Ok(videos)
}

/// The file that was written at `path`, which a later run may have given a number.
fn by_inode(path: &Path, inode: u64) -> Option<PathBuf> {
    let stem = path.file_stem()?.as_encoded_bytes();
    let beside = path.parent()?.read_dir().ok()?.flatten();
    let mut alike = beside.filter(|it| it.file_name().as_encoded_bytes().starts_with(stem));
    alike.find(|it| it.path().metadata().is_ok_and(|it| it.ino() == inode)).map(|it| it.path())
}

/// The names of all that were ever watched, in order.
pub fn sources(store: &Connection) -> Result<Vec<String>> {
    let mut names = store.prepare("SELECT DISTINCT source FROM watched ORDER BY 1")?;
    names.query_map([], |row| row.get(0))?.collect()
}

/// Whether a run has read or saved the file at `path`. The store lies in `folder`.
pub(super) fn is_known(store: &Connection, folder: &Path, path: &Path) -> Result<bool> {
    let Ok(file) = path.metadata() else { return Ok(false) };
    let is_it = |other: &Path| {
        other.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (file.dev(), file.ino()))
    };
    let all = match has_objects(store)? {
        true => {
            "SELECT file, NULL FROM recordings UNION SELECT path, NULL FROM recordings WHERE path NOT NULL
             UNION SELECT file, NULL FROM objects WHERE step_ms IS NULL AND file NOT NULL
             UNION SELECT path, inode FROM saved"
        }
        false => "SELECT file, NULL FROM recordings",
    };
    for row in store.prepare(all)?.query_map([], |row| row.try_into())? {
        let (name, inode): (String, Option<i64>) = row?;
        let name = Path::new(&name);
        // A deleted video's inode may have gone to any file.
        let is_renamed = inode == Some(file.ino().cast_signed())
            && name.extension() == path.extension()
            && by_inode(name, file.ino()).is_some_and(|it| is_it(&it));
        if is_renamed || is_it(name) || is_it(&folder.join(name)) {
            return Ok(true);
        }
    }
    Ok(false)
}
