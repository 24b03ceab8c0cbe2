//! The text of a label file: a name a line, a number and a name (`0 person`, `0: person`), or names
//! with semicolons between them.

use std::collections::{BTreeMap, HashSet};

use crate::base::error::{Error, Result};

pub const MAX_CLASS: usize = 99_999;

/// How a file's names were numbered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Numbering {
    /// From 0 without a gap, or not at all.
    #[default]
    FromZero,
    /// From 1 without a gap. The first name has become class 0.
    FromOne,
    /// A class that the file leaves out has its number for a name.
    WithGaps,
}

/// A line that begins with a number.
struct Numbered<'a> {
    number: usize,
    /// More than one space follows the number, or a mark such as `:`.
    is_set_off: bool,
    name: &'a str,
}

/// The names, by class.
pub fn parse(text: &str) -> Result<(Vec<String>, Numbering)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<_> = text.trim_end().lines().map(str::trim).collect();
    let numbered: Vec<_> = lines.iter().filter_map(|line| numbered(line)).collect();
    let filled = lines.iter().filter(|line| is_content(line)).count();
    // A heading or a damaged line does not hide that the others are numbered.
    let is_most =
        numbered.len() * 2 > filled && (numbered[0].number == 0 || numbered[0].is_set_off);
    if (numbered.len() == filled || is_most) && are_class_numbers(&numbered) {
        return by_number(&lines);
    }
    if let Some(names) = counted_off(&lines) {
        return Ok(names);
    }
    // In an alphabet, a line of one space is a symbol.
    if is_alphabet(&lines) && text.lines().take(lines.len()).all(|line| !line.is_empty()) {
        let symbol = |line: &&str| if line.is_empty() { " " } else { line }.to_owned();
        return Ok((lines.iter().map(symbol).collect(), Numbering::FromZero));
    }
    // A blank line would shift or hide a class.
    let fault = match lines.iter().position(|name| name.is_empty()) {
        Some(blank) => format!("line {} is blank", blank + 1),
        None if lines.is_empty() => "the file is empty".into(),
        None => return Ok((lines.into_iter().map(str::to_owned).collect(), Numbering::FromZero)),
    };
    Err(Error::usage(format!("{fault}; write one class name a line")))
}

/// The names on each line of a file as DeepStream wants a classifier's: with semicolons between
/// them, and a line for each output. A file of one line may have tabs or commas.
pub fn side_by_side(text: &str) -> Option<Vec<Vec<String>>> {
    let lines = Vec::from_iter(content_lines(text));
    let mark = match lines[..] {
        // An alphabet, or a dictionary.
        [line] if line.contains("0123456789") || line.starts_with('{') => return None,
        [line] => [';', '\t', ','].into_iter().find(|&mark| line.contains(mark))?,
        _ => ';',
    };
    let names = |line: &&str| {
        let names = line.trim_end_matches([mark, ' ']).split(mark);
        Vec::from_iter(names.map(|name| name.trim().trim_matches('"').to_owned()))
    };
    let all = Vec::from_iter(lines.iter().map(names));
    let is_entry = |names: &Vec<String>| match &names[..] {
        [number, name] => number.parse::<f32>().is_ok() && name.parse::<f32>().is_err(),
        _ => false,
    };
    let is_most = |count: usize| count > 0 && count * 2 >= lines.len();
    let is_numbered = is_most(all.iter().filter(|names| is_entry(names)).count());
    (is_most(lines.iter().filter(|line| line.contains(mark)).count()) && !is_numbered)
        .then_some(all)
}

pub fn content_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\r', '\n']).map(str::trim).filter(|line| is_content(line))
}

/// Whether most of `names` are one character.
pub fn is_alphabet(names: &[impl AsRef<str>]) -> bool {
    names.iter().filter(|name| name.as_ref().chars().count() == 1).count() * 2 > names.len()
}

/// How many lines of one space end the file. They name no class, but are symbols of an alphabet.
pub fn final_spaces(text: &str) -> usize {
    text[text.trim_end().len()..].split(['\r', '\n']).skip(1).filter(|line| *line == " ").count()
}

/// Whether a line is more than a comment, a bracket or a row of empty cells.
fn is_content(line: &str) -> bool {
    !line.starts_with('#') && line.contains(char::is_alphanumeric)
}

fn numbered(line: &str) -> Option<Numbered<'_>> {
    let is_quote = |c| c == '"' || c == '\'';
    let line = line.trim_start_matches(['{', '"']);
    let (number, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit())?);
    let rest = rest.strip_prefix(".0").unwrap_or(rest).trim_start_matches('"');
    let name = rest.trim_start_matches(|c: char| c.is_whitespace() || ":,;=".contains(c));
    let name = [". ", "- ", ") "].iter().find_map(|mark| name.strip_prefix(mark)).unwrap_or(name);
    let gap = &rest[..rest.len() - name.len()];
    // As in a Python or JSON dictionary, or a spreadsheet's cell.
    let entry = name.trim_end_matches([',', '}']);
    let name = entry.strip_prefix(is_quote).and_then(|n| n.strip_suffix(is_quote)).unwrap_or(entry);
    let numbered = Numbered { number: number.parse().ok()?, is_set_off: gap != " ", name };
    (!gap.is_empty() && !name.is_empty()).then_some(numbered)
}

/// The names of lines that count up from 0 or 1 with a mark that a name could hold too, such as
/// `0-cat`, `1.cat` or `[0] cat`. In `1-star`, `2-stars` the number is what tells them apart.
fn counted_off(lines: &[&str]) -> Option<(Vec<String>, Numbering)> {
    let names_from = |first: usize| {
        let name = |(line, number): (&&str, usize)| {
            let line = line.trim_start_matches(['[', '(']);
            let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit())?);
            let name = rest.trim_start().strip_prefix([')', ']', '|', '-', '.'])?;
            let name = name.trim_start_matches([' ', '\t', ':']);
            (digits.parse() == Ok(number) && !name.is_empty()).then(|| name.to_owned())
        };
        lines
            .iter()
            .filter(|line| is_content(line))
            .zip(first..)
            .map(name)
            .collect::<Option<Vec<_>>>()
    };
    let from_one = || Some((names_from(1).filter(|names| names.len() > 1)?, Numbering::FromOne));
    let (names, numbering) =
        names_from(0).map(|names| (names, Numbering::FromZero)).or_else(from_one)?;
    let words = names.iter().filter(|name| !name.starts_with(char::is_numeric));
    let words: HashSet<_> = words.map(|name| name.trim_end_matches('s')).collect();
    (words.len() * 2 > names.len()).then_some((names, numbering))
}

/// Whether the numbers are those of classes, and not part of names such as `5 euro` or `16:9`.
fn are_class_numbers(lines: &[Numbered]) -> bool {
    let Some(lowest) = lines.iter().map(|line| line.number).min() else { return false };
    let words =
        lines.iter().map(|line| line.name).filter(|name| !name.starts_with(char::is_numeric));
    let names_differ = words.collect::<HashSet<_>>().len() * 2 > lines.len();
    let is_set_off = lines.iter().all(|line| line.is_set_off);
    let counts_from = |first| lines.iter().map(|line| line.number).eq(first..first + lines.len());
    counts_from(0)
        || (is_set_off && counts_from(1))
        || (names_differ && (lowest <= 1 || is_set_off))
}

fn by_number(lines: &[&str]) -> Result<(Vec<String>, Numbering)> {
    let mut names = BTreeMap::new();
    for (index, (place, line)) in (1..).zip(lines).filter(|(_, line)| is_content(line)).enumerate()
    {
        let fault = match numbered(line) {
            None if index == 0 => continue,
            None => "is not a number and a name, as the other lines are".into(),
            Some(line) if line.number > MAX_CLASS => format!("has a number over {MAX_CLASS}"),
            Some(Numbered { number, name, .. }) => match names.insert(number, name) {
                Some(_) => format!("names class number {number} a second time"),
                None => continue,
            },
        };
        return Err(Error::usage(format!("line {place} {fault}")));
    }
    let last = names.last_key_value().map_or(0, |(&last, _)| last);
    let (first, numbering) = match last + 1 - names.len() {
        0 => (0, Numbering::FromZero),
        1 if !names.contains_key(&0) => (1, Numbering::FromOne),
        _ => (0, Numbering::WithGaps),
    };
    let name = |class| names.get(&class).map_or_else(|| class.to_string(), |&name| name.into());
    Ok(((first..=last).map(name).collect(), numbering))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_before_the_names_are_read_as_numbers() {
        let forms = [
            "0 person\n1 traffic light\n2 person",
            "0  person\r1  traffic light\r2  person\r",
            "names:\n  0: person\n  1: traffic light\n  2: person\n",
            "id,name\n0,person\n\n1,\"traffic light\"\n2,person\n,\n",
            "# by id\n2\tperson\n0\tperson\n1\ttraffic light",
            "{0: 'person',\n 1: 'traffic light',\n 2: 'person'}",
            "{\n \"0\": \"person\",\n \"1\": \"traffic light\",\n \"2\": \"person\"\n}",
            "id;name\n1.0;person\n2.0;traffic light\n3.0;person",
            "1. person\n2. traffic light\n3. person",
            "1 person\n2 traffic light\n3 person",
            "0)person\n1)traffic light\n2)person",
            "[0] person\n[1] traffic light\n[2] person",
            "0|person\n1|traffic light\n2|person",
            "00-person\n01-traffic light\n02-person",
            "1.person\n2.traffic light\n3.person",
        ];
        for text in forms {
            assert_eq!(parse(text).unwrap().0, ["person", "traffic light", "person"], "{text}");
        }
        assert_eq!(parse("0 person\n3 car").unwrap().0, ["person", "1", "2", "car"]);
        assert_eq!(parse("0 5 euro\n1 7up").unwrap().0, ["5 euro", "7up"]);
    }

    #[test]
    fn names_that_merely_start_with_a_digit_stay_whole() {
        let files = [
            "0\n1\n2",
            "7up\n3d printer",
            "1 euro\n2 euro",
            "10 euro\n20 dollars",
            "0 degrees\n90 degrees\n180 degrees",
            "1 cent\n2 cent\n1 euro\n2 euro",
            "2 wheeler\ncar\n4 wheeler",
            "1 star\n2 stars\nnone",
            "1:1\n4:3\n16:9",
            "0.5 l\n1.5 l",
            "0-2\n4-6",
            "0-1\n1-2",
            "1-star\n2-stars\n3-stars",
            "2-wheeler\n4-door",
        ];
        for text in files {
            assert_eq!(parse(text).unwrap().0, Vec::from_iter(text.lines()));
        }
    }

    #[test]
    fn names_side_by_side_are_split_but_numbered_lines_and_alphabets_are_not() {
        for text in
            ["a;b c;3", "a; b c ;3;\r\n", "\"a\",\"b c\",3", "a\tb c\t3\n\n", "a;\nb c;\n3;"]
        {
            assert_eq!(side_by_side(text).unwrap().concat(), ["a", "b c", "3"], "{text}");
        }
        assert_eq!(side_by_side("0;1;2\nhat").unwrap(), [&["0", "1", "2"][..], &["hat"]]);
        for text in ["0;a", "0,a", "id;name\n0;a\n1;b", "0123456789;:,", "a\n;\nb", "a, b\nc, d"] {
            assert_eq!(side_by_side(text), None, "{text}");
        }
    }

    #[test]
    fn a_fault_among_numbered_lines_is_refused_with_its_line() {
        for text in ["0 a\n1 b\n1 c", "0 a\n1 b\nc\n3 d", "0 a\n1 b\n4000000000 c"] {
            assert!(parse(text).unwrap_err().to_string().starts_with("line 3 "), "{text}");
        }
    }
}
