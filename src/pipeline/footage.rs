//! The frames that an INT8 engine is calibrated on.

use std::time::Duration;

use super::control::open_alone;
use super::frames::read_samples;
use crate::backend::{Capacity, Crop};
use crate::base::error::Result;
use crate::base::progress;

/// From half as many to this many frames are kept.
const MOST_FRAMES: usize = 48;
/// How long a camera is watched.
const WATCHED: Duration = Duration::from_secs(30);

/// Frames spread evenly over all of `source`, cut to `roi`.
pub fn read_footage(source: &str, roi: Option<[f64; 4]>) -> Result<Vec<Crop>> {
    let (keyframes, is_live) = sample(source, roi, true)?;
    if is_live || keyframes.len() >= MOST_FRAMES / 2 {
        return Ok(keyframes);
    }
    Ok(sample(source, roi, false)?.0)
}

/// The frames, and whether they are a camera's. With `quickly`, a recording gives only keyframes.
fn sample(source: &str, roi: Option<[f64; 4]>, quickly: bool) -> Result<(Vec<Crop>, bool)> {
    // A hardware decoder has too few buffers to lend that many.
    let is_live = open_alone(source, false)?.infos[0].is_live();
    let mut opened = open_alone(source, quickly && !is_live)?;
    opened.schedule.duration = is_live.then_some(WATCHED);
    let capacity = Capacity::on_host("cpu", 1, 1);
    let bar = progress::bar(None, "{spinner} {pos} frames read for calibration");
    let crops = read_samples(opened, &capacity, true, |samples| {
        Ok(spread(bar.wrap_iter(samples.iter()).map(|sample| Crop::of(sample.frame, roi))))
    })?;
    Ok((crops, is_live))
}

/// Evenly spaced items, without knowing how many will come.
fn spread<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let (mut kept, mut step) = (Vec::new(), 1);
    for (index, item) in items.enumerate() {
        if index % step == 0 {
            kept.push(item);
        }
        if kept.len() > MOST_FRAMES {
            kept = kept.into_iter().step_by(2).collect();
            step *= 2;
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_frames_is_covered_evenly_to_its_end() {
        for count in (2..400).chain([100_000]) {
            let kept = spread(0..count);
            assert!((count.min(MOST_FRAMES / 2)..=MOST_FRAMES).contains(&kept.len()));
            assert_eq!(kept, Vec::from_iter((0..count).step_by(kept[1])));
        }
    }

    #[test]
    fn a_video_gives_frames_from_its_start_to_its_end_and_a_missing_one_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("brightening.mp4").display().to_string();
        assert!(read_footage(&path, None).err().unwrap().to_string().contains("brightening.mp4"));

        let video = "color=s=32x32:r=25:d=8,geq=lum=N+16:cb=128:cr=128";
        // Of its 200 frames, every eighth; or its keyframes, where they are enough.
        for (keyframe_gap, count) in [("50", 25), ("5", 40)] {
            let mut ffmpeg = std::process::Command::new("ffmpeg");
            ffmpeg.args(["-v", "error", "-y", "-f", "lavfi", "-i", video, "-sc_threshold", "0"]);
            assert!(ffmpeg.args(["-g", keyframe_gap, &path]).status().unwrap().success());
            let crops = read_footage(&path, None).unwrap();
            let lumas: Vec<_> = crops.iter().map(|crop| crop.frame.bytes().unwrap()[0]).collect();
            assert!(lumas.len() == count && lumas[0] < 20 && lumas[count - 1] > 200, "{lumas:?}");
        }
    }
}
