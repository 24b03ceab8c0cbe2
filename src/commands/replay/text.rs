//! Reads a text file of any length, a line at a time.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::base::error::{Context, Error, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;
const UNREADABLE: &str = "not saved results or a det.txt";

/// A line that is not blank.
pub struct Line {
    /// Counts from 1.
    pub number: u64,
    /// Without space at either end.
    pub text: String,
    /// It ended with a line break.
    pub complete: bool,
}

/// The subject of an error in line `number` of `path`.
pub fn place(path: &Path, number: u64) -> String {
    format!("{}: line {number}", path.display())
}

/// The lines of a file in UTF-8, or in what its byte-order mark says.
pub fn lines(path: &Path) -> Result<impl Iterator<Item = Result<Line>>> {
    if !fs::metadata(path).context(path.display())?.is_file() {
        let rule = "not a regular file; replay reads its input twice";
        return Err(Error::failure(rule)).context(path.display());
    }
    let file = File::open(path).context(path.display())?;
    let mut reader = BufReader::new(DecodeReaderBytesBuilder::new().build(file));
    let lines = (1..).map_while(move |number| {
        read_line(&mut reader, number).with_context(|| place(path, number)).transpose()
    });
    Ok(lines.filter(|line| !line.as_ref().is_ok_and(|line| line.text.is_empty())))
}

fn read_line(reader: &mut impl BufRead, number: u64) -> Result<Option<Line>> {
    let mut bytes = Vec::new();
    let complete =
        read_to_break(&mut reader.take(MAX_LINE_BYTES + 2), &mut bytes).context(UNREADABLE)?;
    if bytes.len() as u64 > MAX_LINE_BYTES {
        return Err(Error::failure("longer than the limit of 64 MiB"));
    }
    // A killed run may have cut its last line within a character.
    let text = match str::from_utf8(&bytes) {
        Err(cut) if !complete && cut.error_len().is_none() => {
            str::from_utf8(&bytes[..cut.valid_up_to()])
        }
        text => text,
    };
    let text = text.context(UNREADABLE)?.trim().to_owned();
    Ok((complete || !bytes.is_empty()).then_some(Line { number, text, complete }))
}

/// Reads up to a CR, an LF or both, and says whether one came before the end.
fn read_to_break(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    loop {
        let buffer = reader.fill_buf()?;
        let end = buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
        let (length, mark) = (end.unwrap_or(buffer.len()), end.map(|end| buffer[end]));
        line.extend(&buffer[..length]);
        reader.consume(length + usize::from(mark.is_some()));
        if mark == Some(b'\r') && reader.fill_buf()?.starts_with(b"\n") {
            reader.consume(1);
        }
        if mark.is_some() || length == 0 {
            return Ok(mark.is_some());
        }
    }
}
