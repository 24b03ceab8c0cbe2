//! A whole report as one HTML file, which needs nothing else and runs no script.

mod chart;
mod evidence;
mod markup;
mod tables;

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::error::Result;
use crate::store::{Overview, ReportOptions, Table};
use markup::{escape, heading};
use tables::{Grid, Part};

const STYLE: &str = include_str!("../../../assets/report.css");

/// A page with each source's picture, every table that its rules give, their charts, the coverage,
/// and a sample to check. Of `options`, `table` only says what `against` is compared with.
pub fn html_report(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<String> {
    let comparison = options.against.as_ref().map(|_| Grid::new(stores, options)).transpose()?;
    let overviews = Overview::of_any(stores, options)?;
    let is_wanted = |table: &Table| match table {
        Table::Counts if options.rules.is_none() || overviews.is_empty() => true,
        Table::Movements => overviews.iter().any(|it| it.lines.len() + it.zones.len() > 1),
        table => overviews.iter().any(|it| it.tables.contains(table)),
    };
    let tables = [Table::Movements, Table::Counts, Table::Stays, Table::Speeds]
        .into_iter()
        .filter(is_wanted);
    let parts =
        tables.map(|table| Part::new(stores, options, table)).collect::<Result<Vec<_>>>()?;
    let named = overviews.iter().map(|it| it.source.clone());
    let sources = BTreeSet::from_iter(parts.iter().flat_map(Part::sources).chain(named));

    let mut body = String::new();
    for (number, source) in sources.iter().enumerate() {
        let overview = overviews.iter().find(|it| it.source == *source);
        body += &format!("<section>\n<h2>{}</h2>\n", escape(source));
        if let Some(overview) = overview {
            body += &(evidence::coverage(overview) + &evidence::paths(overview)?);
        }
        body.extend(parts.iter().map(|part| part.html(source)));
        if let Some(overview) = overview {
            body += &(evidence::heat(overview)? + &evidence::sample(overview, number)?);
        }
        body += "</section>\n";
    }
    if sources.is_empty() {
        body += "<p>Nothing was watched in this time.</p>\n";
    }
    if let Some(Grid { columns, rows }) = comparison {
        let note = "The difference is this report's count less the one by hand. Traffic engineers \
                    take a GEH of hourly flows under 5 as a good match.";
        body += &(heading("Against a count by hand", note) + &markup::table(&columns, rows));
    }
    let zone = options.own_times()?.zone;
    let (zone, version) =
        (escape(zone.iana_name().unwrap_or("local time")), env!("CARGO_PKG_VERSION"));
    let counted = match options.rules {
        Some(_) => "The lines and zones were applied to those paths afterwards.",
        None => "Counts are those made as the video played; the other figures come from the paths.",
    };
    Ok(format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>Video survey: {}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n\
         <h1>Video survey</h1>\n<p class=\"note\">All times are in {zone}.</p>\n{body}\
         <footer>Made by framepipe {version}. A neural network found the objects in the video, and each \
         was followed from frame to frame. {counted} Coverage is the share of a period for which there \
         was video; no figure is scaled up for the rest.</footer>\n</body>\n</html>\n",
        escape(Vec::from_iter(sources).join(", ")),
    ))
}
