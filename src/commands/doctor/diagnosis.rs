//! What `doctor` found.

use std::fmt::{self, Display};

use crate::base::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grade {
    Fine,
    /// Something is missing that not every use needs.
    Note,
    Problem,
}

/// `Display` gives plain text, fit for a bug report.
#[derive(Debug, Clone, Default)]
pub struct Diagnosis {
    findings: Vec<(Grade, &'static str, String)>,
    /// Ends the text with a block to paste.
    pub has_report: bool,
}

impl Diagnosis {
    /// Whether nothing was marked as a problem.
    pub fn is_usable(&self) -> bool {
        self.findings.iter().all(|(grade, ..)| *grade != Grade::Problem)
    }

    pub fn has(&self, topic: &str) -> bool {
        self.findings.iter().any(|finding| finding.1 == topic)
    }

    pub fn add(&mut self, grade: Grade, topic: &'static str, text: impl Display) {
        self.findings.push((grade, topic, text.to_string()));
    }

    /// Adds what was found, or with `grade` the error, which holds its remedy.
    pub fn check(&mut self, topic: &'static str, grade: Grade, found: Result<impl Display>) {
        match found {
            Ok(text) => self.add(Grade::Fine, topic, text),
            Err(error) => self.add(grade, topic, error),
        }
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|(grade, topic, text)| {
            let mark = match grade {
                Grade::Fine => "ok",
                Grade::Note => "note",
                Grade::Problem => "PROBLEM",
            };
            let indent = format!("\n{:22}", "");
            writeln!(f, "{mark:<8}{topic:<14}{}", text.trim_end().replace('\n', &indent))
        })?;
        if !self.has_report {
            return Ok(());
        }
        writeln!(f, "\nTo report how this machine does, paste this block:\n\n```text")?;
        for (grade, topic, text) in &self.findings {
            // What is left out is the owner's own: a folder's path, and the cameras.
            if *grade == Grade::Problem || !matches!(*topic, "cache" | "camera") {
                let mark = if *grade == Grade::Problem { "PROBLEM " } else { "" };
                writeln!(f, "{mark}{topic}: {}", text.trim_end().replace('\n', "\n    "))?;
            }
        }
        writeln!(f, "```")
    }
}
