//! The `save` output: decides where each source's annotated frames go, and sends them there.

use std::path::Path;
use std::sync::Arc;

use image::ImageFormat;

use super::draw::Painter;
use super::images::Images;
use super::paths::{self, check_derived};
use super::video::{Encoders, Video};
use super::{Audience, Delivery, Sink};
use crate::config::Config;
use crate::error::{Error, Result};

/// Annotated videos and images.
pub struct Save {
    /// One for each source.
    targets: Vec<(Painter, Target)>,
    encoders: Encoders,
}

enum Target {
    Video(Video),
    Images(Images),
}

impl Save {
    pub fn open(path: &Path, config: &Config, audience: &Audience) -> Result<Self> {
        let mut targets = Vec::new();
        for (source, written) in audience.sources.iter().zip(&config.sources) {
            let input = source.images.then_some(Path::new(&written.uri));
            let alone = audience.sources.len() == 1;
            let target = if alone && names_file(path) {
                file_target(path, input, config)?
            } else {
                folder_target(path, &source.stats.name, input, alone, config)?
            };
            source.stats.want_every_picture();
            targets.push((Painter::new(config, &source.stats.name), target));
        }
        let any_video = targets.iter().any(|(_, target)| matches!(target, Target::Video(_)));
        let encoders = if any_video { Encoders::installed()? } else { Encoders::default() };
        Ok(Self { targets, encoders })
    }
}

fn names_file(path: &Path) -> bool {
    let looks_like_one = path.exists() || path.extension().is_some() || paths::is_stdout(path);
    looks_like_one && !paths::names_folder(path)
}

/// For the only source. `images` is its path, if it is an image or a folder of them.
fn file_target(path: &Path, images: Option<&Path>, config: &Config) -> Result<Target> {
    let is_image = ImageFormat::from_path(path).is_ok_and(|format| format.writing_enabled());
    let is_video = match path.extension() {
        Some(found) => ["mp4", "m4v", "mov"].iter().any(|known| found.eq_ignore_ascii_case(known)),
        None => !paths::is_stdout(path),
    };
    let expected = match images {
        _ if is_video => return Ok(Target::Video(Video::new(path.to_owned(), config))),
        Some(input) if input.is_dir() => "a folder or an .mp4 file",
        Some(_) if is_image => return Ok(Target::Images(Images::File(path.to_owned()))),
        Some(_) => "a folder, or a .jpg or .png file",
        None => "an .mp4 file or a folder",
    };
    Err(Error::usage(format!("{}: for this source, save must be {expected}", path.display())))
}

fn folder_target(
    folder: &Path,
    source: &str,
    images: Option<&Path>,
    alone: bool,
    config: &Config,
) -> Result<Target> {
    if paths::is_stdout(folder) || folder.is_file() {
        return Err(Error::usage(format!("{}: here, save must be a folder", folder.display())));
    }
    let name = paths::file_name(source);
    let checked = |path: std::path::PathBuf| check_derived(&path, folder, config).map(|()| path);
    Ok(match images {
        None => Target::Video(Video::new(checked(folder.join(name + ".mp4"))?, config)),
        Some(input) if input.is_dir() && alone => Target::Images(Images::Folder(folder.to_owned())),
        Some(input) if input.is_dir() => {
            Target::Images(Images::Folder(checked(folder.join(name))?))
        }
        Some(input) => {
            let extension = input.extension().unwrap_or("jpg".as_ref());
            let path = folder.join(name).with_added_extension(extension);
            Target::Images(Images::File(checked(Images::writable_name(path))?))
        }
    })
}

impl Sink for Save {
    fn write(&mut self, delivery: &Arc<Delivery>) -> Result<()> {
        match &mut self.targets[delivery.source] {
            (painter, Target::Video(video)) => video.write(delivery, painter, &mut self.encoders),
            (painter, Target::Images(images)) => images.write(delivery, painter),
        }
    }

    fn tick(&mut self) -> Result<()> {
        self.targets.iter().try_for_each(|(_, target)| match target {
            Target::Video(video) => video.check(),
            Target::Images(_) => Ok(()),
        })
    }

    fn finish(self: Box<Self>) -> Result<()> {
        // One video's failure must not leave the others unfinished.
        let mut outcome = Ok(());
        for (_, target) in self.targets {
            if let Target::Video(mut video) = target {
                outcome = outcome.and(video.close());
            }
        }
        outcome
    }
}
