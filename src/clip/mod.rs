//! Cuts an object or a span of time out of the videos that a store knows.

mod footage;
mod frames;

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use crate::analytics::Object;
use crate::base::error::{Context, Error, Result};
use crate::base::report::{Detection, FrameReport};
use crate::frame::Frame;
use crate::sink::draw::Painter;
use crate::sink::{mp4_like, write_whole};
use crate::store::question::{Times, with_times};
use crate::store::videos::{self, Video};
use crate::store::{Inputs, file, objects};

/// How long before and after an object its clip goes on.
const MARGIN_MS: i64 = 1_000;
/// A longer time that has no video is left out.
const LONGEST_PAUSE_MS: i64 = 2_000;

with_times! {
    /// What [`clip`] cuts out. Each field is the flag of that name, as it is typed. With `object`,
    /// an end that is left open is a second beyond the object's.
    #[derive(Debug, Clone, Default, clap::Args)]
    #[command(about = None, long_about = None)]
    #[non_exhaustive]
    pub struct ClipOptions {
        /// The number of an object, as `report --table objects` and `search` give it.
        #[arg(long, value_name = "NUMBER", conflicts_with = "source")]
        pub object: Option<i64>,
        /// The source of a span, unless the store has only one.
        #[arg(long, value_name = "NAME")]
        pub source: Option<String>,
        /// Cut from recordings even if their run had `blur`.
        #[arg(long)]
        pub unblurred: bool,
    }
}

/// Writes an H.264 MP4 to `out` of an object in `store`, which is marked in it, or of a span of time.
pub fn clip(store: &Path, options: &ClipOptions, out: &Path) -> Result<()> {
    Inputs::new(&[store], []).spare([out])?;
    let Times { from, to, .. } = options.times(None)?;
    let absent =
        || Error::failure(format!("{}: no run has written a store there", store.display()));
    let connection = file::snapshot(store)?.ok_or_else(absent)?;
    let object = options.object.map(|number| {
        let absent = || Error::usage(format!("{} has no object {number}", store.display()));
        objects::object(&connection, number).context(store.display())?.ok_or_else(absent)
    });
    let object = object.transpose()?;
    let from = from.or(object.as_ref().map(|it| it.first_ms() - MARGIN_MS));
    let to = to.or(object.as_ref().map(|it| it.last_ms() + MARGIN_MS + 1));
    let within = match from.zip(to) {
        None => return Err(Error::usage("say what to cut out: --object, or --from and --to")),
        Some((from, to)) if from >= to => {
            return Err(Error::usage("the clip would end before it begins"));
        }
        Some((from, to)) => from..to,
    };
    let source = match &object {
        Some(object) => source_of(vec![object.source.to_string()], options)?,
        None => source_of(videos::sources(&connection).context(store.display())?, options)?,
    };
    if let Some((photo, _)) =
        object.as_ref().filter(|it| it.step_ms == 0).and_then(|it| it.place.as_ref())
    {
        return Err(Error::failure(format!(
            "that object is in a photo, {photo}, so it has no clip"
        )));
    }
    let found =
        footage::find((&connection, store), &source, &within, object.as_ref(), options.unblurred)?;
    // A reader keeps a run's log from being emptied.
    drop(connection);
    let empty = footage::lacking(&source, "its videos have no frame of that time");
    write(out, empty, |file| cut(&found, &within, object.as_ref(), file))
}

/// Writes the video at `path` anew as H.264, which every browser plays.
pub fn to_h264(path: &Path, out: &Path) -> Result<()> {
    let (name, marks) = (path.display().to_string(), vec![(0, 0)]);
    let video =
        Video { name, path: Some(path.into()), marks, end_ms: i64::MAX, ..Video::default() };
    let empty = Error::failure(format!("{}: it has no frame", path.display()));
    write(out, empty, |file| cut(&[video], &(0..i64::MAX), None, file))
}

/// `empty` is the error if `fill` has no frame.
fn write(out: &Path, empty: Error, fill: impl FnOnce(File) -> Result<Option<()>>) -> Result<()> {
    if out == Path::new("-") || out.exists() && !out.is_file() {
        return Err(Error::usage(format!("{}: a clip must go to a file", out.display())));
    }
    let mut is_empty = false;
    let written = write_whole(out, |file| {
        is_empty = fill(file.try_clone().map_err(Error::failure)?)?.is_none();
        if is_empty { Err(empty) } else { Ok(()) }
    });
    if is_empty {
        written
    } else {
        written.with_context(|| format!("cannot write {}", out.display()))
    }
}

fn source_of(mut names: Vec<String>, options: &ClipOptions) -> Result<String> {
    let listed = Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ");
    names.retain(|name| options.source.as_ref().is_none_or(|wanted| wanted == name));
    match <[String; 1]>::try_from(names) {
        Ok([name]) => Ok(name),
        Err(_) => Err(Error::usage(format!("--source must be one of these: {listed}"))),
    }
}

/// `None` if no frame lies `within`.
fn cut(
    videos: &[Video],
    within: &Range<i64>,
    object: Option<&Object>,
    file: File,
) -> Result<Option<()>> {
    let mut painter = object.map(|it| {
        let caption = format!("{} {}", it.label, it.number).into();
        Painter::of(&Default::default(), &it.source).marking(it.number.cast_unsigned(), caption)
    });
    let (mut file, mut started) = (Some(file), None);
    // The last frame's time by the clock, and in the clip.
    let mut last = None::<(i64, i64)>;
    for (video, path) in videos.iter().filter_map(|it| Some((it, it.path.as_deref()?))) {
        let from_ms = video.offset_at(last.map_or(within.start, |(time_ms, _)| time_ms + 1));
        frames::read(path, video.fps, from_ms, |frame, offset_ms| {
            let time_ms = video.time_at(offset_ms);
            if time_ms >= within.end {
                return Ok(false);
            }
            let shown_ms = last.map_or(0, |(last_ms, shown_ms)| {
                shown_ms + (time_ms - last_ms).clamp(1, LONGEST_PAUSE_MS)
            });
            last = Some((time_ms, shown_ms));
            if let Some(file) = file.take() {
                started = Some(mp4_like(frame, file)?);
            }
            let Some(encoding) = &mut started else { return Ok(false) };
            let mut raster = encoding.raster(frame);
            if let Some((painter, object)) = painter.as_mut().zip(object) {
                painter.point_out(&mut raster, &showing(object, frame, time_ms));
            }
            encoding.push(frame.clone(), raster, shown_ms as f64).map(|()| true)
        })?;
    }
    started.map(|encoding| encoding.finish()).transpose()
}

/// A report of `frame` that has only the object, if that was there.
fn showing(object: &Object, frame: &Frame, time_ms: i64) -> FrameReport {
    let sides = [frame.size().width, frame.size().height];
    let found = object.box_at(time_ms).map(|bbox| Detection {
        bbox: [0, 1, 2, 3].map(|i| bbox[i] * sides[i % 2] as f32),
        track: Some(object.number.cast_unsigned()),
        ..Detection::default()
    });
    let [width, height] = sides;
    FrameReport { width, height, detections: Vec::from_iter(found), ..FrameReport::default() }
}
