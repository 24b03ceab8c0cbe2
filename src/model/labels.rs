//! Class names: from the user's file, from the model, or the usual ones for that many classes.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::label_file::{self, Numbering};
use crate::base::error::{Context, Error, Result};
use crate::base::files::read_text;

const COCO: &str = include_str!("../../assets/labels/coco.txt");
const IMAGENET: &str = include_str!("../../assets/labels/imagenet.txt");
/// The category ids up to 90 that COCO does not use.
const COCO_GAPS: [usize; 11] = [0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83];
/// Each class has a name in memory.
const MAX_CLASSES: usize = 4_000_000;

/// How many classes a model's outputs have room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClassCount {
    /// The model has no classes.
    None,
    Exactly(usize),
    /// So many, of which the first is the background.
    WithBackground(usize),
    /// One class, and its usual name.
    One(&'static str),
    /// The outputs hold class numbers, which show no upper limit.
    Unknown,
}

/// Class names, and where they came from.
#[derive(Debug, Clone, Default)]
pub struct Labels {
    pub names: Arc<[Arc<str>]>,
    pub origin: String,
    /// Nothing in the model supports these names.
    pub assumed: bool,
    /// How many names each line has, in a file with several on a line; and those lines whole.
    pub lines: Vec<usize>,
    whole_lines: Vec<Arc<str>>,
    numbering: Numbering,
    final_spaces: usize,
}

impl Labels {
    pub fn new<S: Into<Arc<str>>>(
        names: impl IntoIterator<Item = S>,
        origin: impl ToString,
    ) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self { names, origin: origin.to_string(), ..Self::default() }
    }

    /// The classes that `names` leaves out go by their numbers.
    pub fn by_number(names: &BTreeMap<usize, String>, origin: &str) -> Option<Self> {
        let (&last, _) = names.range(..=label_file::MAX_CLASS).next_back()?;
        let name = |class| names.get(&class).cloned().unwrap_or_else(|| class.to_string());
        Some(Self { numbering: Numbering::WithGaps, ..Self::new((0..=last).map(name), origin) })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path).map_err(Error::usage)?;
        if let Some(lines) = label_file::side_by_side(&text) {
            let names = lines.concat();
            if let Some(blank) = names.iter().position(String::is_empty) {
                let fault = format!("name {} is blank", blank + 1);
                return Err(Error::usage(fault)).context(path.display());
            }
            let lines = lines.iter().map(Vec::len).collect();
            let whole_lines = label_file::content_lines(&text).map(Arc::from).collect();
            return Ok(Self { lines, whole_lines, ..Self::new(names, path.display()) });
        }
        let (names, numbering) = label_file::parse(&text).context(path.display())?;
        let final_spaces = label_file::final_spaces(&text);
        Ok(Self { numbering, final_spaces, ..Self::new(names, path.display()) })
    }

    /// The file that the user `named`, or else the one beside the `model`, if there is one.
    pub fn find(named: Option<&Path>, model: &Path) -> Result<Option<Self>> {
        named.or(beside(model).as_deref()).map(Self::read).transpose()
    }

    /// The names as an alphabet.
    pub fn symbols(&self) -> Vec<Arc<str>> {
        self.names.iter().cloned().chain(repeat_n(" ".into(), self.final_spaces)).collect()
    }

    /// The names for a model with `count` classes: `given` if they fit, else the usual ones.
    pub fn choose(given: Option<&Self>, count: ClassCount) -> Result<Self> {
        let has_background = matches!(count, ClassCount::WithBackground(_));
        let count = match (given, count) {
            (_, ClassCount::None) => return Ok(Self::default()),
            (Some(given), ClassCount::Unknown) => return Ok(given.clone()),
            (None, ClassCount::Unknown) => return Ok(Self { assumed: true, ..Self::usual(80) }),
            (None, ClassCount::One(name)) => return Ok(Self::new([name], "the family's")),
            (Some(_), ClassCount::One(_)) => 1,
            (_, ClassCount::Exactly(count) | ClassCount::WithBackground(count)) => count,
        };
        match given {
            _ if count > MAX_CLASSES => Err(Error::usage(format!(
                "read this way it has {count} classes, and the limit is {MAX_CLASSES}; check --family"
            ))),
            Some(given)
                if has_background
                    && given.names.len() + 1 == count
                    && !given.names[0].eq_ignore_ascii_case("background") =>
            {
                Ok(given.after("background"))
            }
            Some(given) => given.fit(count),
            None if has_background && count == 81 => Ok(Self::usual(80).after("background")),
            None => Ok(Self::usual(count)),
        }
    }

    /// These names, from class 1 on.
    fn after(&self, first: &str) -> Self {
        Self::new([first.into()].into_iter().chain(self.names.iter().cloned()), &self.origin)
    }

    /// These names for exactly `count` classes. Those that a file leaves out go by their numbers.
    fn fit(&self, count: usize) -> Result<Self> {
        let (names, length, origin) = (self.names.iter().cloned(), self.names.len(), &self.origin);
        let has = match self.numbering {
            _ if length == count => return Ok(self.clone()),
            // Each line is one name, with a semicolon or a comma in it.
            _ if self.whole_lines.len() == count => {
                return Ok(Self::new(self.whole_lines.clone(), origin));
            }
            // Class 0 is the background, which such files do not name.
            Numbering::FromOne if length + 1 == count => return Ok(self.after("0")),
            Numbering::WithGaps if length < count => {
                let rest = (length..count).map(|class| class.to_string().into());
                return Ok(Self::new(names.chain(rest), origin));
            }
            Numbering::WithGaps => format!(
                "numbers up to {}; to take its names in order, remove the numbers",
                length - 1
            ),
            _ => format!("{length} names"),
        };
        Err(Error::usage(format!("the model has {count} classes, but {origin} has {has}")))
    }

    pub fn usual(count: usize) -> Self {
        match count {
            80 => Self::new(COCO.lines(), "COCO"),
            91 => {
                let mut names: Vec<_> = COCO.lines().map(str::to_owned).collect();
                COCO_GAPS.iter().for_each(|&gap| names.insert(gap, gap.to_string()));
                Self::new(names, "COCO, by category id")
            }
            1000 => Self::new(IMAGENET.lines(), "ImageNet"),
            1001 => Self::usual(1000).after("background"),
            _ => Self::new((0..count).map(|class| class.to_string()), "their numbers"),
        }
    }
}

/// `NAME.labels.txt` or `NAME.alphabet.txt`, for the model `NAME.onnx`.
pub fn beside(model: &Path) -> Option<PathBuf> {
    let paths = ["labels.txt", "alphabet.txt"].map(|ending| model.with_extension(ending));
    paths.into_iter().find(|path| path.is_file())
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
