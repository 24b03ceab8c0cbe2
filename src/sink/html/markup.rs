//! Text, pictures and tables as HTML.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::store::Cell;

/// A table with more rows than this may break across pages.
const SHORT: usize = 16;

pub fn escape(text: impl Display) -> String {
    gio::glib::markup_escape_text(&text.to_string().replace(char::is_control, " ")).into()
}

pub fn jpeg_url(jpeg: &[u8]) -> String {
    format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(jpeg))
}

/// A heading, and a line that says what follows.
pub fn heading(title: &str, note: &str) -> String {
    format!("<h3>{title}</h3>\n<p class=\"note\">{note}</p>\n")
}

pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1e3).round() / 10.0)
}

/// What a column is called for a reader.
fn title(column: &str) -> &str {
    match column {
        "start" => "Period from",
        "source" => "Source",
        "name" => "Place",
        "direction" => "Direction",
        "from" => "From",
        "to" => "To",
        "class" => "Class",
        "count" => "Count",
        "visits" => "Visits",
        "mean_s" => "Mean (s)",
        "median_s" => "Median (s)",
        "p90_s" => "90th pct. (s)",
        "mean_inside" => "Mean inside",
        "most_inside" => "Most inside",
        "mean_kmh" => "Mean (km/h)",
        "p85_kmh" => "85th pct. (km/h)",
        "manual" => "By hand",
        "difference" => "Difference",
        "geh" => "GEH",
        "geh_hourly" => "GEH of hourly flows",
        "coverage" => "Coverage",
        other => other,
    }
}

/// Periods' starts as people write them: with seconds only if any has some.
pub fn short_times<'a>(starts: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let has_seconds = starts.clone().any(|start| start.get(16..19) != Some(":00"));
    let length = if has_seconds { 19 } else { 16 };
    starts.map(|start| start.get(..length).unwrap_or(start).replace('T', " ")).collect()
}

/// `columns` have the names that they have in CSV.
pub fn table(columns: &[String], mut rows: Vec<Vec<Cell>>) -> String {
    if columns[0] == "start" {
        let starts = Vec::from_iter(rows.iter().map(|row| row[0].to_string()));
        let starts = short_times(starts.iter().map(String::as_str));
        rows.iter_mut().zip(starts).for_each(|(row, start)| row[0] = Cell::Text(start));
    }
    let is_number = |column: usize| rows.iter().all(|row| !matches!(row[column], Cell::Text(_)));
    let classes =
        Vec::from_iter((0..columns.len()).map(|it| if is_number(it) { "number" } else { "" }));
    let head = columns
        .iter()
        .zip(&classes)
        .map(|(name, class)| format!("<th class=\"{class}\">{}</th>", escape(title(name))));
    let cell = |((cell, name), class): ((&Cell, &String), &&str)| match (name.as_str(), cell) {
        ("coverage", &Cell::Number(share)) => {
            let mark = if share < 0.995 { " partial" } else { "" };
            format!("<td class=\"number{mark}\">{}</td>", percent(share))
        }
        (_, Cell::Empty) => format!("<td class=\"{class}\">–</td>"),
        _ => format!("<td class=\"{class}\">{}</td>", escape(cell)),
    };
    let row = |row: &Vec<Cell>| {
        format!("<tr>{}</tr>\n", String::from_iter(row.iter().zip(columns).zip(&classes).map(cell)))
    };
    format!(
        "<div class=\"wide{}\"><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n",
        if rows.len() <= SHORT { " short" } else { "" },
        String::from_iter(head),
        String::from_iter(rows.iter().map(row)),
    )
}
