//! Names snapshots and clips. A name ends in a checksum of itself and its folder, by which our
//! files are told from everyone else's, with no list to lose in a crash.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::base::report::{EventKind, FrameReport};
use crate::config::AlertConfig;
use crate::model::sha256_hex;
use crate::sink::paths::{escape, file_name};

/// Ends the name of a file that is still being written.
pub(super) const UNFINISHED: &str = "part";
/// What memory cards and Windows shares do not take in a name.
const RESERVED: &str = r#"/\:*?"<>|"#;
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
        time.to_zoned_datetime(self.timezone.clone())
            .strftime("%Y-%m-%dT%H-%M-%S%.3f%z")
            .to_string()
    }
}

/// Whether `path` is one that we gave a snapshot or a clip. A renamed or moved file's is not.
pub fn is_ours(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let stem = name.strip_suffix(".jpg").or(name.strip_suffix(".mp4"));
    let parts = stem.and_then(|stem| stem.rsplit_once('_')).zip(path.parent());
    parts.is_some_and(|((stem, sum), folder)| sum == checksum(folder, stem))
}

fn checksum(folder: &Path, stem: &str) -> String {
    let folder = folder.file_name().unwrap_or_default().display();
    sha256_hex(format!("{folder}/{stem}").as_bytes())[..8].to_owned()
}
