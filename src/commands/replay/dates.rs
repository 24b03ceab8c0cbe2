//! Gives saved results their clock times, and their places for the store.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::base::clock;
use crate::base::error::{Context, Error, Result};
use crate::base::recording::{Recording, RecordingStart};
use crate::base::report::FrameReport;
use crate::sink::SourceInfo;
use crate::source::start_time;
use crate::store::History;
use crate::store::identity::{Kind, Listed, Listing};

/// The file as a recording of each of its sources, if there is a `start_time` or a store.
pub struct Dates(BTreeMap<Arc<str>, Dated>);

struct Dated {
    recording: Arc<Recording>,
    /// What `start_time` adds to the results' own times.
    shift_ms: i64,
    /// The last result's number and time, and the length of a frame there.
    last: (u64, i64, i64),
}

impl Dates {
    /// `ends` has the first and the last result of each of `sources`. `history` reads what the store
    /// has of one, and is told whether that has a clock.
    pub fn new(
        file: &Path,
        sources: &[Arc<SourceInfo>],
        ends: &[[FrameReport; 2]],
        history: impl Fn(&SourceInfo, bool) -> Result<Option<History>>,
    ) -> Result<Self> {
        let mut all = BTreeMap::new();
        for (source, [first, last]) in sources.iter().zip(ends) {
            let dated =
                Dated::new(file, source, [first, last], |has_clock| history(source, has_clock))?;
            all.extend(dated.map(|dated| (first.source.clone(), dated)));
        }
        Ok(Self(all))
    }

    pub fn place(&mut self, mut report: FrameReport) -> FrameReport {
        let Some(dated) = self.0.get_mut(&report.source) else { return report };
        if let Some(time) = report.time.as_mut().filter(|_| dated.shift_ms != 0)
            && let Some(own) = clock::read(time)
        {
            *time = clock::format(own + dated.shift_ms);
        }
        dated.recording.place(&mut report);
        let (frame, time_ms, _) = dated.last;
        if let Some(place) = report.place.as_ref().filter(|_| report.frame != frame) {
            let frames = report.frame.saturating_sub(frame).clamp(1, u32::MAX.into()) as i64;
            dated.last = (report.frame, place.time_ms, (place.time_ms - time_ms) / frames);
        }
        report
    }

    /// No result follows. `is_whole` if all of the file has been played.
    pub fn end(&self, is_whole: bool) {
        for dated in self.0.values().filter(|_| is_whole) {
            let Dated { recording, last: (_, time_ms, step_ms), .. } = dated;
            let start_ms = recording.start.get().map_or(0, |start| start.time_ms);
            recording.length_ms.get_or_init(|| time_ms + step_ms.clamp(&1, &1000) - start_ms);
        }
    }
}

impl Dated {
    fn new(
        file: &Path,
        source: &SourceInfo,
        [first, last]: [&FrameReport; 2],
        history: impl Fn(bool) -> Result<Option<History>>,
    ) -> Result<Option<Self>> {
        let (own, settings) = (first.time.as_deref().and_then(clock::read), &source.settings);
        let zone = clock::zone(settings.timezone.as_deref())?;
        let given = match settings.start_time.as_deref() {
            Some("metadata") if own.is_none() => {
                let rule = "it has no times of its own; give the time itself as start_time";
                return Err(Error::usage(rule)).context(file.display());
            }
            None | Some("metadata") => None,
            Some(time) => Some(start_time(time, &zone)?),
        };
        let stamp = given.or(own);
        let history = history(stamp.is_some())?;
        let recognise = |history: History| {
            let listed =
                Listed { path: file, stamp: stamp.map(|ms| ms..ms + 1), label: String::new() };
            let (mut stored, others) = history.recognise(&Listing {
                kind: Kind::Results(first.file.as_deref()),
                files: vec![listed],
                folder: file.parent().unwrap_or(file),
                start_ms: None,
            })?;
            let length_ms = (last.time.as_deref().and_then(clock::read).zip(own))
                .map_or((last.pts_ms - first.pts_ms) as i64, |(last, first)| last - first);
            stamp.map_or(Ok(()), |ms| others.check(file, ms..ms.saturating_add(length_ms)))?;
            Ok::<_, Error>(stored.pop())
        };
        let stored = history.map(recognise).transpose()?.flatten();
        if stored.is_none() && given.is_none() {
            return Ok(None);
        }
        let time_ms = stamp.or_else(|| stored.as_ref()?.start_ms).unwrap_or_else(clock::now);
        let recording = Recording {
            path: file.display().to_string(),
            has_clock: stamp.is_some(),
            stored,
            first_ms: first.pts_ms.into(),
            start: RecordingStart { time_ms, ..RecordingStart::default() }.into(),
            ..Recording::default()
        };
        let shift_ms = own.map_or(0, |own| time_ms - own);
        Ok(Some(Self { recording: recording.into(), shift_ms, last: (first.frame, time_ms, 1) }))
    }
}
