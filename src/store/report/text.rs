//! A report as CSV, and as a table.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;

use super::Report;
use super::cell::Cell;
use crate::base::error::Result;
use crate::base::files;

/// A table's columns are fitted to this many rows at a time, and never grow narrower.
const FITTED_ROWS: usize = 2000;

impl Report {
    /// Writes the heading, and then each row.
    fn write(&self, mut write: impl FnMut(&[Cell]) -> io::Result<()>) -> io::Result<()> {
        let mut written = write(&Vec::from_iter(self.columns().into_iter().map(Cell::Text)));
        let read = self.each_row(|cells| {
            written = std::mem::replace(&mut written, Ok(())).and_then(|()| write(cells));
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        written.and(read.map_err(io::Error::other))
    }

    /// A name that a spreadsheet would take for a formula gets a `'` in front.
    pub fn write_csv(&self, target: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(target);
        let text = |cell: &Cell| match cell {
            Cell::Text(text) => files::as_cell(text),
            number => number.to_string(),
        };
        self.write(|cells| {
            csv.write_record(cells.iter().map(text)).map_err(|error| match error.kind() {
                csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
                _ => error.into(),
            })
        })?;
        csv.flush()
    }

    /// Writes the CSV to a file, or to stdout for `-`. It refuses a database, footage that the stores
    /// know, and any file that the report was made from.
    pub fn save_csv(&self, path: &Path) -> Result<()> {
        self.inputs.spare([path])?;
        files::write_output(path, |target| self.write_csv(target))
    }

    /// Writes the table for a terminal, holding only some rows at a time.
    pub fn write_table(&self, target: impl Write) -> io::Result<()> {
        let columns = vec![(0, false); self.columns().len()];
        let mut table = Aligned { target, columns, held: Vec::new() };
        self.write(|cells| table.add(cells))?;
        table.flush()
    }
}

struct Aligned<W> {
    target: W,
    /// Each one's width, and whether it is of numbers.
    columns: Vec<(usize, bool)>,
    held: Vec<Vec<String>>,
}

impl<W: Write> Aligned<W> {
    fn add(&mut self, cells: &[Cell]) -> io::Result<()> {
        let texts = cells.iter().zip(&mut self.columns).map(|(cell, (width, has_numbers))| {
            let text = cell.to_string().replace(char::is_control, " ");
            *width = text.chars().count().clamp(*width, usize::from(u16::MAX));
            *has_numbers |= cell.number().is_some();
            text
        });
        self.held.push(texts.collect());
        if self.held.len() < FITTED_ROWS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        for texts in self.held.drain(..) {
            let Some((last, others)) = texts.split_last() else { continue };
            for (text, &(width, has_numbers)) in others.iter().zip(&self.columns) {
                match has_numbers {
                    true => write!(self.target, "{text:>width$}  ")?,
                    false => write!(self.target, "{text:width$}  ")?,
                }
            }
            writeln!(self.target, "{last}")?;
        }
        Ok(())
    }
}

/// The table, up to any fault of the store, and then that.
impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Vec::new();
        let written = self.write_table(&mut table);
        f.write_str(&String::from_utf8_lossy(&table))?;
        written.or_else(|error| writeln!(f, "{error}"))
    }
}
