//! From a text to SigLIP 2's tokens, by the byte-pair merges of its SentencePiece file. That file
//! loads in a small part of the time and memory that `tokenizer.json` takes.

use std::collections::HashMap;
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

use crate::base::error::{Context, Error, Result};

const PAD: usize = 0;
const END: usize = 1;
/// No token is longer, so a text beyond this for each token cannot fit.
const LONGEST_TOKEN: usize = 32;

/// The fields of `sentencepiece_model.proto` that are needed.
#[derive(Message)]
struct Vocabulary {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
}

#[derive(Message)]
struct Piece {
    #[prost(bytes = "bytes", tag = "1")]
    text: Bytes,
    /// The higher, the earlier it is merged.
    #[prost(float, tag = "2")]
    score: f32,
}

/// Each piece's token and score.
pub struct Tokenizer(HashMap<Bytes, (usize, f32)>);

impl Tokenizer {
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = Bytes::from(std::fs::read(path).context(path.display())?);
        let pieces = Vocabulary::decode(bytes).map(|it| it.pieces).unwrap_or_default();
        let numbered = pieces.into_iter().zip(0..);
        let tokenizer = Self(numbered.map(|(it, token)| (it.text, (token, it.score))).collect());
        match (0..=u8::MAX).all(|byte| tokenizer.of_byte(byte).is_some()) {
            true => Ok(tokenizer),
            false => Err(Error::failure(format!("{}: not SigLIP 2's tokenizer", path.display()))),
        }
    }

    /// Exactly `count` tokens: those of `text` in lower case, an end, and padding.
    pub fn tokens(&self, text: &str, count: usize) -> Result<Vec<usize>> {
        let text = Vec::from_iter(text.split_whitespace()).join("▁").to_lowercase();
        let too_long = || Error::usage(format!("too long: the model reads {count} tokens at most"));
        if text.chars().count() > count * LONGEST_TOKEN {
            return Err(too_long());
        }
        let piece = |ends: &[usize]| &text.as_bytes()[ends[0]..ends[ends.len() - 1]];
        let mut ends = Vec::from_iter(text.char_indices().map(|it| it.0).chain([text.len()]));
        loop {
            let pairs = ends.windows(3).enumerate();
            let known = pairs.filter_map(|(at, ends)| Some((at, self.0.get(piece(ends))?.1)));
            // Among equals, the first.
            let Some((at, _)) = known.min_by(|a, b| b.1.total_cmp(&a.1)) else { break };
            ends.remove(at + 1);
        }
        let mut tokens = Vec::new();
        for piece in ends.windows(2).map(piece) {
            match self.0.get(piece) {
                Some(&(token, _)) => tokens.push(token),
                None => tokens.extend(piece.iter().filter_map(|&byte| self.of_byte(byte))),
            }
        }
        tokens.push(END);
        if tokens.len() > count {
            return Err(too_long());
        }
        tokens.resize(count, PAD);
        Ok(tokens)
    }

    fn of_byte(&self, byte: u8) -> Option<usize> {
        Some(self.0.get(format!("<0x{byte:02X}>").as_bytes())?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_pair_merges_first_and_an_unknown_letter_becomes_its_bytes() {
        let bytes = (0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>"));
        let words = ["<pad>", "<eos>", "bc", "ab", "▁a", "a", "b", "c", "▁"].map(String::from);
        let piece =
            |(text, rank): (String, i16)| Piece { text: text.into(), score: (-rank).into() };
        let pieces = words.into_iter().chain(bytes).zip(0..).map(piece).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, Vocabulary { pieces }.encode_to_vec()).unwrap();
        let tokenizer = Tokenizer::open(file.path()).unwrap();

        let tokens = tokenizer.tokens(" ABc \n aé", 8).unwrap();
        assert_eq!(tokens, [5, 2, 4, 9 + 0xc3, 9 + 0xa9, END, PAD, PAD]);
        assert_eq!(tokenizer.tokens("ab", 2).unwrap(), [3, END]);
        assert!(tokenizer.tokens("abc", 2).unwrap_err().to_string().contains("too long"));
    }
}
