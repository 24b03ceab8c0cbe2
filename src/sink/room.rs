//! Keeps bulky outputs from taking the last of a disk that the counts go to.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::base::error::{Error, Result};

/// What a video leaves free, or a quarter of a smaller disk. Other outputs leave half of that.
const RESERVE: u64 = 256 << 20;
/// How much more must be free for an output to go on, so that it does not stop again at once.
const MARGIN: u64 = 16 << 20;

/// What one output must leave free.
#[derive(Clone)]
pub struct Room {
    /// The disks on which it must.
    devices: Vec<u64>,
    /// It leaves the reserve divided by this.
    divisor: u64,
}

/// The disks of a run's store, and of its results.
#[derive(Clone)]
pub struct Disks {
    store: Vec<u64>,
    results: Vec<u64>,
}

impl Disks {
    pub fn new<'a>(store: Option<&Path>, results: impl IntoIterator<Item = &'a Path>) -> Self {
        let device = |path: &Path| Some(disk_of(path)?.1);
        let results = results.into_iter().filter(|path| !super::paths::is_stdout(path));
        Self {
            store: Vec::from_iter(store.and_then(device)),
            results: results.filter_map(device).collect(),
        }
    }

    /// A video yields to the store, and in a run that `is_ongoing` to the results too.
    pub fn for_video(&self, is_ongoing: bool) -> Room {
        let results = self.results.iter().filter(|_| is_ongoing);
        Room { devices: results.chain(&self.store).copied().collect(), divisor: 1 }
    }

    /// Evidence and results yield to the store.
    pub fn for_others(&self) -> Room {
        Room { devices: self.store.clone(), divisor: 2 }
    }
}

impl Room {
    /// Fails if `path` is not to be written now. It takes more room to go on once it `has_stopped`.
    pub fn check(&self, path: &Path, has_stopped: bool) -> Result<()> {
        let disk = (has_stopped || !self.devices.is_empty()).then(|| disk_of(path)).flatten();
        let Some((path, device)) = disk else { return Ok(()) };
        let is_shared = self.devices.contains(&device);
        let Some(Ok(disk)) = (is_shared || has_stopped).then(|| rustix::fs::statvfs(path)) else {
            return Ok(());
        };
        let [free, size] =
            [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
        match (free < self.needed(size, is_shared, has_stopped), is_shared) {
            (false, _) => Ok(()),
            (true, false) => Err(Error::failure("No space left on device")),
            (true, true) => {
                Err(Error::failure("No space left on device, but for what is kept for the counts"))
            }
        }
    }

    /// The free bytes that it takes to write to a disk of `size`.
    fn needed(&self, size: u64, is_shared: bool, has_stopped: bool) -> u64 {
        let reserve = if is_shared { RESERVE.min(size / 4) / self.divisor } else { 0 };
        reserve + if has_stopped { MARGIN.min(size / 16) } else { 0 }
    }
}

/// The nearest thing to `path` that exists, and its device.
fn disk_of(path: &Path) -> Option<(&Path, u64)> {
    let mut nearest = path.ancestors().chain([Path::new(".")]);
    nearest.find_map(|path| Some((path, path.metadata().ok()?.dev())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn video_stops_first_and_only_on_the_disk_of_the_counts() {
        let folder = tempfile::tempdir().unwrap();
        let device = disk_of(&folder.path().join("not/yet/there.mp4")).unwrap().1;
        let with_results = Disks::new(None, [folder.path()]);
        assert!(with_results.for_video(false).devices.is_empty());
        assert_eq!(with_results.for_video(true).devices, [device]);

        let with_store = Disks::new(Some(folder.path()), []);
        let rooms = [with_store.for_video(false), with_store.for_others()];
        assert!(rooms.iter().all(|room| room.devices == [device]));
        let mib = |size: u64, is_shared, has_stopped| {
            rooms.each_ref().map(|room| room.needed(size << 20, is_shared, has_stopped) >> 20)
        };
        assert_eq!([mib(64_000, true, false), mib(64_000, true, true)], [[256, 128], [272, 144]]);
        assert_eq!([mib(64_000, false, false), mib(64, true, false)], [[0, 0], [16, 8]]);
    }
}
