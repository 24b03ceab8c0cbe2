//! Readers of one line of text. Each step has a score for every symbol: a step is either one slot
//! of the text, or a slice of the picture whose repeats and blanks are dropped (CTC).

use std::sync::Arc;

use super::{Family, Fit, Interpretation, ModelOutline, Output, Style};
use crate::base::error::{Error, Result};
use crate::base::geometry::Resize;
use crate::base::report::ClassScore;
use crate::frame::preprocess::Channels;
use crate::model::decode::{Decoder, FrameOutputs, Yields, is_distribution, written_score};
use crate::model::label_file::is_alphabet;
use crate::model::labels::ClassCount;
use crate::model::reduce::first_largest;

pub const FAMILY: Family = Family {
    name: "text",
    expects: "[batch, steps, symbols], with `labels` an alphabet of that many symbols (fixed \
              slots) or of one or two fewer (CTC)",
    read,
};

/// What fills the unused slots.
const PADDING: &str = "_";
/// How an alphabet may name CTC's blank, where that is not simply the first symbol.
const BLANKS: [&str; 4] = ["blank", "<blank>", "[blank]", "[CTCblank]"];
/// The alphabet of fast-plate-ocr's Latin models.
const PLATE_SYMBOLS: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_";

/// PaddleOCR's: what the line leaves of the input is zeros.
const CTC_STYLE: Style =
    Style { resize: Resize::FillHeight, channels: Channels::Bgr, pad: 127.5, ..Style::CENTRED };

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let output = symbols_output(outline)?;
    let takes_bytes = outline.image.is_some_and(|image| image.takes_bytes());
    let alphabet = alphabet(outline, takes_bytes && outline.ends_in_scores(output))?;
    let sides: Vec<_> = output.sides.iter().copied().filter(|&side| side > 1).collect();
    let is_padded = alphabet.last().is_some_and(|last| &**last == PADDING);
    let count = match sides[..] {
        [_, count] => count,
        // The slots may lie end to end.
        [all] if is_padded && all > alphabet.len() && all % alphabet.len() == 0 => alphabet.len(),
        _ => return None,
    };
    let fit = match () {
        () if outline.task().is_some() || !is_alphabet(&alphabet) => Fit::OnRequest,
        // Six columns may also be finished boxes.
        () if count == 6 && !outline.ends_in_scores(output) => Fit::Shapes,
        () => Fit::Alphabet,
    };
    let (symbols, is_ctc) = symbols(alphabet, count, takes_bytes).filter(|_| output.is_float())?;
    let style = if is_ctc { CTC_STYLE } else { Style::PLAIN };
    let classes = if outline.labels.is_some() { ClassCount::Unknown } else { ClassCount::None };
    let steps = sides.iter().product::<usize>() / count;
    let decoder = TextDecoder { output: output.index, steps, symbols, is_ctc };
    Some(Interpretation::whole([output.index], decoder, classes, fit, style))
}

/// fast-plate-ocr's readers may also say which region a plate is from.
fn symbols_output<'a>(outline: &'a ModelOutline) -> Option<&'a Output<'a>> {
    match &outline.outputs[..] {
        [only] => Some(only),
        _ => outline.output("plate"),
    }
}

fn alphabet(outline: &ModelOutline, is_plate_reader: bool) -> Option<Vec<Arc<str>>> {
    let letters = |line: &str| line.chars().map(|letter| letter.to_string().into()).collect();
    match outline.labels.map(|labels| labels.symbols()).as_deref() {
        None => is_plate_reader.then(|| letters(PLATE_SYMBOLS)),
        Some([line]) => line.contains(char::is_numeric).then(|| letters(line)),
        Some(lines) => Some(lines.to_vec()),
    }
}

/// What each of a step's `count` scores stands for, `None` for nothing; and whether it is CTC.
fn symbols(
    alphabet: Vec<Arc<str>>,
    count: usize,
    takes_bytes: bool,
) -> Option<(Vec<Option<Arc<str>>>, bool)> {
    let spare = count.checked_sub(alphabet.len())?;
    let has = |wanted: &[&str]| alphabet.iter().any(|symbol| wanted.contains(&&**symbol));
    let without = |unwanted: &[&str]| {
        let kept = |symbol: &Arc<str>| (!unwanted.contains(&&**symbol)).then(|| symbol.clone());
        alphabet.iter().map(kept).collect::<Vec<_>>()
    };
    Some(match spare {
        0 if has(&BLANKS) => (without(&BLANKS), true),
        0 => (without(&[PADDING]), false),
        // A plate reader's alphabet, written without its padding.
        1 if takes_bytes && !has(&[PADDING]) => ([without(&[]), vec![None]].concat(), false),
        1 => ([vec![None], without(&[])].concat(), true),
        // PaddleOCR's dictionaries leave out the space, which comes last.
        2 => ([vec![None], without(&[]), vec![Some(" ".into())]].concat(), true),
        _ => return None,
    })
}

/// The error for a model that fits no family, if it looks like a reader.
pub fn lacks_alphabet(outline: &ModelOutline) -> Option<Error> {
    let output = symbols_output(outline).filter(|output| outline.ends_in_scores(output))?;
    let [_, count] = output.floats()?;
    let given = outline.labels.map_or(String::new(), |labels| {
        format!(", but {} has {}", labels.origin, labels.symbols().len())
    });
    Some(Error::usage(format!(
        "output {} looks like text, which needs an alphabet of {count} symbols (fixed slots) or {} \
         (CTC){given}; write one symbol a line, and give it as `labels` or put it beside the model \
         as NAME.alphabet.txt. Otherwise choose with --family",
        output.info,
        count - 1
    )))
}

struct TextDecoder {
    output: usize,
    steps: usize,
    symbols: Vec<Option<Arc<str>>>,
    is_ctc: bool,
}

impl Decoder for TextDecoder {
    fn yields(&self) -> Yields {
        Yields::Attribute
    }

    fn cannot_read(&self, text: &str) -> Option<String> {
        let (mut rest, mut length) = (text, 0);
        while let Some(next) = rest.chars().next() {
            let symbols = self.symbols.iter().flatten().filter(|symbol| !symbol.is_empty());
            match symbols.filter_map(|it| rest.strip_prefix(&**it)).min_by_key(|after| after.len())
            {
                Some(after) => (rest, length) = (after, length + 1),
                None => return Some(format!("its alphabet has no `{next}`")),
            }
        }
        match length {
            _ if text.is_empty() || text.trim_matches(' ') != text => {
                Some("a text is not empty, and has no spaces around it".into())
            }
            _ => (length > self.steps).then(|| format!("it reads at most {} symbols", self.steps)),
        }
    }

    fn decode(&self, frame: &mut FrameOutputs) -> Result<()> {
        let values = frame.scores(self.output)?;
        let are_scores = is_distribution(&values[..self.symbols.len()]);
        let (mut read, mut previous) = (Vec::<(Arc<str>, f32)>::new(), None);
        for step in values.chunks_exact(self.symbols.len()) {
            let (best, value) = first_largest(step.iter().copied());
            let repeats = previous.replace(best) == Some(best) && self.is_ctc;
            let Some(symbol) = &self.symbols[best] else { continue };
            let softmax = || 1.0 / step.iter().map(|logit| (logit - value).exp()).sum::<f32>();
            let score = if are_scores { value } else { softmax() };
            match read.last_mut() {
                Some((_, best_score)) if repeats => *best_score = best_score.max(score),
                _ => read.push((symbol.clone(), score)),
            }
        }
        let is_space = |(symbol, _): &(Arc<str>, f32)| &**symbol == " ";
        while read.pop_if(|last| is_space(last)).is_some() {}
        read.drain(..read.iter().take_while(|symbol| is_space(symbol)).count());
        if !read.is_empty() {
            let mean = read.iter().map(|(_, score)| score).sum::<f32>() / read.len() as f32;
            frame.report.top.push(ClassScore {
                class: 0,
                label: read.iter().map(|(symbol, _)| &**symbol).collect::<String>().into(),
                score: written_score(mean),
                model: frame.model.cloned(),
                symbols: read,
            });
        }
        Ok(())
    }
}
