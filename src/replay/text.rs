//! Reads a text file of any length, a line at a time.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Context, Error, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;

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
    let mut text = String::new();
    let length = reader.take(MAX_LINE_BYTES + 1).read_line(&mut text);
    match length.context("not saved results or a det.txt")? as u64 {
        0 => Ok(None),
        1..=MAX_LINE_BYTES => {
            Ok(Some(Line { number, complete: text.ends_with('\n'), text: text.trim().to_owned() }))
        }
        _ => Err(Error::failure("longer than the limit of 64 MiB")),
    }
}
