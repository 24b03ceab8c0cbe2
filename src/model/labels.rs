//! Class names: from the user's file, from the model, or the usual ones for that many classes.

use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::files::read_text;

const COCO: &str = include_str!("../../assets/labels/coco.txt");
const IMAGENET: &str = include_str!("../../assets/labels/imagenet.txt");
/// The category ids up to 90 that COCO does not use.
const COCO_GAPS: [usize; 11] = [0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83];

/// How many classes a model's outputs have room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClassCount {
    /// The model has no classes.
    None,
    Exactly(usize),
    /// The outputs hold class numbers, which show no upper limit.
    Unknown,
}

/// Class names, and where they came from.
#[derive(Debug, Clone)]
pub struct Labels {
    pub names: Arc<[Arc<str>]>,
    pub origin: String,
    /// Nothing in the model supports these names.
    pub assumed: bool,
}

impl Labels {
    pub fn new<S: Into<Arc<str>>>(
        names: impl IntoIterator<Item = S>,
        origin: impl ToString,
    ) -> Self {
        Self {
            names: names.into_iter().map(Into::into).collect(),
            origin: origin.to_string(),
            assumed: false,
        }
    }

    /// One name a line. A blank line among them is refused, since it would shift or hide a class.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path).map_err(Error::usage)?.replace("\r\n", "\n").replace('\r', "\n");
        let names: Vec<_> = text.trim_end().lines().map(str::trim).collect();
        let fault = match names.iter().position(|name| name.is_empty()) {
            Some(blank) => format!("line {} is blank", blank + 1),
            None if names.is_empty() => "the file is empty".into(),
            None => return Ok(Self::new(names, path.display())),
        };
        Err(Error::usage(format!("{}: {fault}; write one class name a line", path.display())))
    }

    /// The names for a model with `count` classes: `given` if they fit, else the usual ones.
    pub fn choose(given: Option<&Self>, count: ClassCount) -> Result<Self> {
        match (given, count) {
            (_, ClassCount::None) => Ok(Self::new::<&str>([], "")),
            (Some(given), ClassCount::Exactly(count)) if given.names.len() != count => {
                Err(Error::usage(format!(
                    "the model has {count} classes, but {} has {} names",
                    given.origin,
                    given.names.len()
                )))
            }
            (Some(given), _) => Ok(given.clone()),
            (None, ClassCount::Exactly(count)) => Ok(Self::usual(count)),
            (None, ClassCount::Unknown) => Ok(Self { assumed: true, ..Self::usual(80) }),
        }
    }

    fn usual(count: usize) -> Self {
        match count {
            80 => Self::new(COCO.lines(), "COCO"),
            91 => {
                let mut names: Vec<_> = COCO.lines().map(str::to_owned).collect();
                COCO_GAPS.iter().for_each(|&gap| names.insert(gap, gap.to_string()));
                Self::new(names, "COCO, by category id")
            }
            1000 => Self::new(IMAGENET.lines(), "ImageNet"),
            1001 => Self::new(["background"].into_iter().chain(IMAGENET.lines()), "ImageNet"),
            _ => Self::new((0..count).map(|class| class.to_string()), "their numbers"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_names_sit_at_their_published_numbers() {
        let known = [
            (80, 79, "toothbrush"),
            (91, 1, "person"),
            (91, 13, "stop sign"),
            (91, 90, "toothbrush"),
            (1000, 281, "tabby"),
            (1001, 1, "tench"),
            (3, 2, "2"),
        ];
        for (count, class, name) in known {
            let names = Labels::usual(count).names;
            assert_eq!((names.len(), &*names[class]), (count, name));
        }
    }
}
