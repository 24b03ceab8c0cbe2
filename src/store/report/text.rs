//! A report as CSV, and as a table.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;

use super::{Report, ReportRow};
use crate::base::error::Result;
use crate::base::files;

impl Report {
    /// The heading, and then each row. `text` is applied to all that a user has named.
    fn cells(&self, text: fn(&str) -> String) -> impl Iterator<Item = Vec<String>> {
        let line = move |start, names: [&str; 3], by: &[String], numbers: [String; 2]| {
            let names = names.into_iter().chain(by.iter().map(String::as_str)).map(text);
            std::iter::once(start).chain(names).chain(numbers).collect()
        };
        let numbers = ["count", "coverage"].map(String::from);
        let heading = line("start".to_owned(), ["source", "name", "direction"], &self.by, numbers);
        std::iter::once(heading).chain(self.rows().map(move |row| {
            let ReportRow { start, source, name, direction, by, count, coverage } = row;
            line(start, [source, name, direction], by, [count.to_string(), format!("{coverage:?}")])
        }))
    }

    /// A name that a spreadsheet would take for a formula gets a `'` in front.
    pub fn write_csv(&self, target: impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(target);
        let written = self.cells(files::as_cell).try_for_each(|cells| csv.write_record(cells));
        written.map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
            _ => error.into(),
        })?;
        csv.flush()
    }

    /// Writes the CSV to a file, which may not be a database; `-` is stdout.
    pub fn save_csv(&self, path: &Path) -> Result<()> {
        files::write_output(path, |target| self.write_csv(target))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |name: &str| name.replace(char::is_control, " ");
        let mut widths = vec![0; self.by.len() + 6];
        for cells in self.cells(text) {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.chars().count().clamp(*width, usize::from(u16::MAX));
            }
        }
        for cells in self.cells(text) {
            let [names @ .., count, coverage] = &cells[..] else { continue };
            names
                .iter()
                .zip(&widths)
                .try_for_each(|(name, &width)| write!(f, "{name:width$}  "))?;
            writeln!(f, "{count:>0$}  {coverage}", widths[names.len()])?;
        }
        Ok(())
    }
}
