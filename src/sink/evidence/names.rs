//! Names snapshots and clips. A name ends in a checksum of itself and its folder, by which our
//! files are told from everyone else's, with no list to lose in a crash.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;

use crate::base::report::{Event, EventKind, FrameReport};
use crate::config::AlertConfig;
use crate::model::sha256_hex;
use crate::sink::paths::{escape, file_name};

/// Ends the name of a file that is still being written.
pub(super) const UNFINISHED: &str = "part";
/// What memory cards and Windows shares do not take in a name.
const RESERVED: &str = r#"/\:*?"<>|"#;
const TIME: &str = "%Y-%m-%dT%H-%M-%S%.3f%z";
const LONGEST_ALERT_NAME: usize = 160;

/// Names one source's files.
pub struct EvidenceNames {
    folder: PathBuf,
    timezone: TimeZone,
    last_made_up: Timestamp,
}

impl EvidenceNames {
    pub fn new(evidence: &Path, source: &str, timezone: TimeZone) -> Self {
        Self { folder: evidence.join(file_name(source)), timezone, last_made_up: Timestamp::MIN }
    }

    /// Gives the report's alerts the paths that `settings` ask for, and says whether there are any.
    pub fn assign<'a>(
        &mut self,
        report: &mut FrameReport,
        settings: impl Fn(&str) -> Option<&'a AlertConfig>,
    ) -> bool {
        let mut time = None;
        for event in report.events.iter_mut().filter(|event| event.kind == EventKind::Alert) {
            let Some(alert) = settings(&event.name).filter(|it| it.has_evidence()) else {
                continue;
            };
            let time = time.get_or_insert_with(|| self.time(report.time.as_deref()));
            let name = escape(&event.name, RESERVED);
            let name = &name[..name.floor_char_boundary(LONGEST_ALERT_NAME)];
            let stem = format!("{time}_{name}_{}", event.track);
            let stem = self.folder.join(format!("{stem}_{}", checksum(&self.folder, &stem)));
            event.snapshot = alert.snapshot.then(|| format!("{}.jpg", stem.display()));
            event.clip = alert.clip.map(|_| format!("{}.mp4", stem.display()));
        }
        time.is_some()
    }

    /// A recording with no clock takes the present, but never the same one twice.
    fn time(&mut self, known: Option<&str>) -> String {
        let time = known.and_then(|time| time.parse().ok()).unwrap_or_else(|| {
            self.last_made_up =
                Timestamp::now().max(self.last_made_up + SignedDuration::from_millis(1));
            self.last_made_up
        });
        time.to_zoned_datetime(self.timezone.clone()).strftime(TIME).to_string()
    }
}

/// Whether `path` is one that we gave a snapshot or a clip. A renamed or moved file's is not.
pub fn is_ours(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let stem = name.strip_suffix(".jpg").or(name.strip_suffix(".mp4"));
    let parts = stem.and_then(|stem| stem.rsplit_once('_')).zip(path.parent());
    parts.is_some_and(|((stem, sum), folder)| sum == checksum(folder, stem))
}

/// The last `limit` alerts that have files under `evidence`, newest first, as far as names tell:
/// each with its time and source.
pub fn recent(evidence: &Path, limit: usize) -> Vec<(Timestamp, String, Event)> {
    let unescape = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut paths = Vec::from_iter(files_under(evidence).filter(|path| is_ours(path)));
    paths.sort_unstable();
    let alerts =
        paths.chunk_by(|a, b| a.with_extension("") == b.with_extension("")).filter_map(|files| {
            let (time, rest) = files[0].file_stem()?.to_str()?.split_once('_')?;
            let (name, track) = rest.rsplit_once('_')?.0.rsplit_once('_')?;
            let file = |kind: &str| {
                Some(
                    files
                        .iter()
                        .find(|it| it.extension() == Some(kind.as_ref()))?
                        .display()
                        .to_string(),
                )
            };
            let event =
                Event::new(EventKind::Alert, unescape(name).into(), track.parse().ok()?, "".into());
            let source = unescape(files[0].parent()?.file_name()?.to_str()?);
            Some((
                Timestamp::strptime(TIME, time).ok()?,
                source,
                Event { snapshot: file("jpg"), clip: file("mp4"), ..event },
            ))
        });
    let mut alerts = Vec::from_iter(alerts);
    alerts.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
    alerts.truncate(limit);
    alerts
}

/// Whatever lies in the sources' folders.
pub(super) fn files_under(evidence: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    entries(evidence).flat_map(move |source| entries(&source))
}

fn checksum(folder: &Path, stem: &str) -> String {
    let folder = folder.file_name().unwrap_or_default().display();
    sha256_hex(format!("{folder}/{stem}").as_bytes())[..8].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_alert_back() {
        let folder = tempfile::tempdir().unwrap();
        let mut names =
            EvidenceNames::new(folder.path(), "a/b", TimeZone::fixed(jiff::tz::offset(-5)));
        let settings =
            AlertConfig { snapshot: true, clip: Some(Default::default()), ..Default::default() };
        fs::create_dir(&names.folder).unwrap();
        let made = ["2026-03-02T09:15:04.21Z", "2026-03-02T08:00:00Z"].map(|time| {
            let events = vec![Event::new(EventKind::Alert, "x_1.5:%".into(), 7, "".into())];
            let mut report = FrameReport { time: Some(time.into()), events, ..Default::default() };
            assert!(names.assign(&mut report, |_| Some(&settings)));
            let event = report.events.remove(0);
            event.snapshot.iter().chain(&event.clip).for_each(|path| fs::write(path, "").unwrap());
            (time.parse().unwrap(), "a/b".to_owned(), event)
        });
        assert_eq!(recent(folder.path(), 9), made);
        assert_eq!(recent(folder.path(), 1), made[..1]);
    }
}
