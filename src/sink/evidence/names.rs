//! Names snapshots and clips. A name ends in a checksum of itself and its folder, by which our
//! files are told from everyone else's, with no list to lose in a crash. It also says whether
//! the file was made under `blur`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;

use crate::base::clock;
use crate::base::files::redate;
use crate::base::report::{Event, EventKind, FrameReport};
use crate::config::AlertConfig;
use crate::model::sha256_hex;
use crate::sink::paths::{RESERVED, escape, file_name};

const TIME: &str = "%Y-%m-%dT%H-%M-%S%.3f%z";
const LONGEST_ALERT_NAME: usize = 160;

/// Names one source's files.
pub struct EvidenceNames {
    folder: PathBuf,
    timezone: TimeZone,
    is_live: bool,
    pub blurs: bool,
    last_made_up: Timestamp,
}

impl EvidenceNames {
    pub fn new(evidence: &Path, source: &str, timezone: TimeZone, is_live: bool) -> Self {
        Self {
            folder: folder_of(evidence, source),
            timezone,
            is_live,
            blurs: false,
            last_made_up: Timestamp::MIN,
        }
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
            let mut time = *time.get_or_insert_with(|| self.time(report.time.as_deref()));
            let name = escape(&event.name, RESERVED);
            let name = &name[..name.floor_char_boundary(LONGEST_ALERT_NAME)];
            let stem = loop {
                let local =
                    time.to_zoned_datetime(self.timezone.clone()).strftime(TIME).to_string();
                let stem = with_checksum(
                    &self.folder,
                    &format!("{local}_{name}_{}", event.track),
                    self.blurs,
                );
                // A camera's clock may repeat itself, whereas a recording makes the same file again.
                let is_taken = |kind| stem.with_added_extension(kind).exists();
                if !(self.is_live && (is_taken("jpg") || is_taken("mp4"))) {
                    break stem;
                }
                time += SignedDuration::from_millis(1);
            };
            event.snapshot = alert.snapshot.then(|| format!("{}.jpg", stem.display()));
            event.clip = alert.clip.map(|_| format!("{}.mp4", stem.display()));
        }
        time.is_some()
    }

    /// A recording with no clock takes the present, but never the same one twice.
    fn time(&mut self, known: Option<&str>) -> Timestamp {
        known.and_then(|time| time.parse().ok()).unwrap_or_else(|| {
            self.last_made_up =
                Timestamp::now().max(self.last_made_up + SignedDuration::from_millis(1));
            self.last_made_up
        })
    }
}

/// Where the files of `source` go.
pub(super) fn folder_of(evidence: &Path, source: &str) -> PathBuf {
    evidence.join(file_name(source))
}

/// The path that the snapshot or clip `path` has if its alert was at `time_ms`. A file that is at
/// `path` is moved there; if that cannot be done, `path` comes back.
pub fn retime(path: &str, time_ms: i64) -> String {
    let old = Path::new(path);
    let renamed = || {
        let (time, rest) = old.file_stem()?.to_str()?.rsplit_once('_')?.0.split_once('_')?;
        let offset = jiff::fmt::strtime::parse(TIME, time).ok()?.offset()?;
        let time = clock::timestamp(time_ms).to_zoned_datetime(TimeZone::fixed(offset));
        let stem = with_checksum(
            old.parent()?,
            &format!("{}_{rest}", time.strftime(TIME)),
            is_blurred(old),
        );
        Some(stem.with_added_extension(old.extension()?))
    };
    let Some(new) = renamed().filter(|new| is_ours(old) && !(new.exists() && old.exists())) else {
        return path.to_owned();
    };
    // Its new date comes first, so that nobody takes it for old under its new name.
    redate(old, time_ms);
    match fs::rename(old, &new) {
        Err(error) if error.kind() != ErrorKind::NotFound => path.to_owned(),
        _ => new.display().to_string(),
    }
}

/// Whether `path` is one that we gave a snapshot or a clip. A renamed or moved file's is not.
pub fn is_ours(path: &Path) -> bool {
    has_checksum(path, false) || is_blurred(path)
}

/// Whether `path` is ours, and from a run with `blur`.
pub fn is_blurred(path: &Path) -> bool {
    has_checksum(path, true)
}

fn has_checksum(path: &Path, blurs: bool) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let stem = name.strip_suffix(".jpg").or(name.strip_suffix(".mp4"));
    let parts = stem.and_then(|stem| stem.rsplit_once('_')).zip(path.parent());
    parts.is_some_and(|((stem, sum), folder)| sum == checksum(folder, stem, blurs))
}

/// The last `limit` alerts that have files under `evidence`, newest first, as far as names tell:
/// each with its time and source.
pub fn recent(evidence: &Path, limit: usize) -> Vec<(Timestamp, String, Event)> {
    let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut paths =
        Vec::from_iter(entries(evidence).flat_map(|it| entries(&it)).filter(|path| is_ours(path)));
    paths.sort_unstable();
    let alert = |files: &[PathBuf]| {
        let (time, rest) = files[0].file_stem()?.to_str()?.split_once('_')?;
        let (name, track) = rest.rsplit_once('_')?.0.rsplit_once('_')?;
        let file = |kind: &str| files.iter().find(|it| it.extension() == Some(kind.as_ref()));
        let [snapshot, clip] = ["jpg", "mp4"].map(|it| Some(file(it)?.display().to_string()));
        let (name, track) = (unescape(name).into(), track.parse().ok()?);
        let event =
            Event { snapshot, clip, ..Event::new(EventKind::Alert, name, track, "".into()) };
        let source = unescape(files[0].parent()?.file_name()?.to_str()?);
        Some((Timestamp::strptime(TIME, time).ok()?, source, event))
    };
    let each = paths.chunk_by(|a, b| a.with_extension("") == b.with_extension(""));
    let mut alerts = Vec::from_iter(each.filter_map(alert));
    alerts.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
    alerts.truncate(limit);
    alerts
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn with_checksum(folder: &Path, stem: &str, blurs: bool) -> PathBuf {
    folder.join(format!("{stem}_{}", checksum(folder, stem, blurs)))
}

fn checksum(folder: &Path, stem: &str, blurs: bool) -> String {
    let folder = folder.file_name().unwrap_or_default().display();
    let salt = if blurs { "/blur" } else { "" };
    sha256_hex(format!("{folder}/{stem}{salt}").as_bytes())[..8].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_alert_back() {
        let folder = tempfile::tempdir().unwrap();
        let mut names =
            EvidenceNames::new(folder.path(), "a/b", TimeZone::fixed(jiff::tz::offset(-5)), true);
        let settings =
            AlertConfig { snapshot: true, clip: Some(Default::default()), ..Default::default() };
        fs::create_dir(&names.folder).unwrap();
        let made = ["2026-03-02T09:15:04.21Z", "2026-03-02T08:00:00Z"].map(|time| {
            let events = vec![Event::new(EventKind::Alert, "x_1.5:%".into(), 7, "".into())];
            let mut report = FrameReport { time: Some(time.into()), events, ..Default::default() };
            assert!(names.assign(&mut report, |_| Some(&settings)));
            let event = report.events.remove(0);
            assert!(!event.snapshot.iter().any(|path| is_blurred(path.as_ref())));
            event.snapshot.iter().chain(&event.clip).for_each(|path| fs::write(path, "").unwrap());
            (time.parse().unwrap(), "a/b".to_owned(), event)
        });
        assert_eq!(recent(folder.path(), 9), made);
        assert_eq!(recent(folder.path(), 1), made[..1]);
    }

    #[test]
    fn a_camera_takes_no_name_twice_and_a_retimed_file_is_named_as_if_taken_then() {
        let folder = tempfile::tempdir().unwrap();
        let mut names =
            EvidenceNames::new(folder.path(), "a", TimeZone::fixed(jiff::tz::offset(2)), true);
        fs::create_dir(&names.folder).unwrap();
        names.blurs = true;
        let settings = AlertConfig { snapshot: true, ..Default::default() };
        let mut name = |time_ms| {
            let events = vec![Event::new(EventKind::Alert, "x_1.5".into(), 7, "".into())];
            let time = Some(clock::format(time_ms));
            let mut report = FrameReport { time, events, ..Default::default() };
            names.assign(&mut report, |_| Some(&settings));
            report.events.remove(0).snapshot.unwrap()
        };
        let (true_ms, early) = (1_800_000_000_123, name(30_000));
        let late = name(true_ms);
        fs::write(&early, "first").unwrap();
        let again = name(30_000);
        fs::write(&again, "second").unwrap();
        assert_eq!([(); 2].map(|()| retime(&early, true_ms)), [late.as_str(); 2]);
        assert_eq!(retime(&again, true_ms), again);
        assert!(is_blurred(late.as_ref()));
        assert_eq!([&late, &again].map(|it| fs::read_to_string(it).unwrap()), ["first", "second"]);
        let written = fs::metadata(&late).unwrap().modified().unwrap();
        assert_eq!(Timestamp::try_from(written).unwrap(), clock::timestamp(true_ms));
    }
}
