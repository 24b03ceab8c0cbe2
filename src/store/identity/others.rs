//! Refuses a file whose time the store has from other footage, or with other rules.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::Counted;
use crate::base::clock;
use crate::base::coverage::Spans;
use crate::base::error::{Error, Result};
use crate::base::recording::{CUT_TOLERANCE_MS, MAX_REPEAT_MS};

/// A source's stored recordings that are not in its listing. One camera films one thing at a time,
/// so a file of their time is another camera's.
#[derive(Default)]
pub struct Others {
    /// In order of time.
    pub(super) counted: Vec<Counted>,
    /// When it was counted as a camera with rules that this run cannot go on from, and how.
    pub(super) conflicts: Vec<(Spans, String)>,
    /// The listing's.
    pub(super) folder: PathBuf,
}

impl Others {
    /// Refuses `file`, which was filmed during `span`, if that is more than a repeat of another.
    pub fn check(&self, file: &Path, span: Range<i64>) -> Result<()> {
        if let Some((_, how)) = self.conflicts.iter().find(|it| it.0.overlap(span.clone()) > 0) {
            return Err(Error::failure(format!(
                "the store has counted the camera of {} {how}; change that back, or count into a \
                 new store",
                file.display()
            )));
        }
        self.refuse(file, self.around(&span).find(|it| self.clashes(it, span.clone())))
    }

    /// The same before its length is known.
    pub(super) fn check_start(&self, file: &Path, stamp: &Range<i64>) -> Result<()> {
        let clashes = |it: &&Counted| {
            let latest = stamp.end - 1;
            stamp.contains(&it.start_ms) && it.coverage.any.contains(it.start_ms)
                || self.clashes(it, latest..it.coverage.any.first_missing(latest))
        };
        self.refuse(file, self.around(stamp).find(clashes))
    }

    fn around(&self, span: &Range<i64>) -> impl Iterator<Item = &Counted> {
        let from = |time| self.counted.partition_point(|it| it.start_ms < time);
        self.counted[from(span.start).saturating_sub(1)..from(span.end)].iter()
    }

    fn clashes(&self, other: &Counted, span: Range<i64>) -> bool {
        let spans = &other.coverage.any;
        let length_ms = other.length_ms.unwrap_or(i64::MAX);
        let is_beside = Path::new(&other.file).starts_with(&self.folder);
        let allowed_ms = if is_beside { MAX_REPEAT_MS } else { CUT_TOLERANCE_MS };
        spans.overlap(span) > allowed_ms.min(length_ms / 2).max(CUT_TOLERANCE_MS / 2)
    }

    fn refuse(&self, file: &Path, other: Option<&Counted>) -> Result<()> {
        let Some(Counted { source, file: other, start_ms, .. }) = other else { return Ok(()) };
        Err(Error::failure(format!(
            "{}: the store has other footage of `{source}` at that time: {other}, from {}. If this is \
             another camera, give its [[source]] a `name` of its own; or else use a new store",
            file.display(),
            clock::format(*start_ms)
        )))
    }
}
