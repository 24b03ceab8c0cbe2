//! One value of a table.

use std::fmt::{self, Display};
use std::ops::ControlFlow;

use serde::Serialize;

use crate::base::report::rounded;

/// One value in a row of a [`Report`](crate::Report).
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Cell {
    /// A name, or a time in RFC 3339 with the local offset.
    Text(String),
    /// A count, or a number that names something.
    Integer(i64),
    /// A measure or a share.
    Number(f64),
    /// There is none, as for the mean of no visits.
    Empty,
}

/// Takes rows until it breaks.
pub type TakeRow<'a> = &'a mut dyn FnMut(&[Cell]) -> ControlFlow<()>;

/// That of the attribute `name`, in a table that has the `others`.
pub fn attribute_column(name: &str, others: &[&str]) -> String {
    if others.contains(&name) { format!("{name}_attribute") } else { name.to_owned() }
}

impl Cell {
    pub(crate) fn text(text: impl Display) -> Self {
        Self::Text(text.to_string())
    }

    pub(crate) fn rounded(number: Option<f64>, decimals: i32) -> Self {
        number
            .filter(|it| it.is_finite())
            .map_or(Self::Empty, |it| Self::Number(rounded(it, decimals)))
    }

    /// Its value, if it is an integer or a number.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Number(number) => Some(number),
            _ => None,
        }
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Number(number) => write!(f, "{number:?}"),
            Self::Empty => Ok(()),
        }
    }
}
