//! Reads the JSON Lines that a run saved.

use std::path::Path;

use super::text::{self, Line, place};
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::{MAX_SIDE, Size};
use crate::base::report::{FORMAT_VERSION, FrameReport};

/// The file's reports. A last line that a killed run cut short is left out, with a warning.
pub fn read(path: &Path) -> Result<impl Iterator<Item = Result<FrameReport>>> {
    let report = move |line: Line| match serde_json::from_str(&line.text) {
        Err(error) if error.is_eof() && !line.complete && line.number > 1 => {
            log::warn!("{} is cut short, and was left out", place(path, line.number));
            Ok(None)
        }
        parsed => parsed
            .map_err(explain)
            .and_then(check)
            .with_context(|| place(path, line.number))
            .map(Some),
    };
    Ok(text::lines(path)?.filter_map(move |line| line.and_then(report).transpose()))
}

/// The parser sees one line at a time, so its own line number would mislead.
fn explain(error: serde_json::Error) -> Error {
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    Error::failure(format!("not a result as `run --jsonl` writes it: {cause}"))
}

fn check(report: FrameReport) -> Result<FrameReport> {
    let (version, size) = (report.v, Size::new(report.width, report.height));
    if version != FORMAT_VERSION {
        Err(Error::failure(format!("format version {version}; this build reads {FORMAT_VERSION}")))
    } else if !size.is_within_limits() {
        Err(Error::failure(format!("the frame is {size}; sides must be from 1 to {MAX_SIDE}")))
    } else {
        Ok(report)
    }
}
