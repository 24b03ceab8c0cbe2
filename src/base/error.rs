//! The one error type. Its message is complete: it names the subject, the cause and any remedy.

use std::fmt::{self, Display, Write};

/// The result of anything in framepipe that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose move it is after an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The flags or the config are wrong. The binary exits with 2.
    Usage,
    /// A file, a device or a library failed. The binary exits with 1.
    Failure,
}

/// What an [`Error`] ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The frame is dropped, and its source goes on.
    Frame,
    /// The other sources go on.
    Source,
    /// The other outputs go on.
    Output,
    Run,
}

/// A failure, worded for the person who has to fix it.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    scope: Option<Scope>,
}

impl Error {
    /// An error in the flags or the config.
    pub fn usage(message: impl Display) -> Self {
        Self { kind: ErrorKind::Usage, message: message.to_string(), scope: None }
    }

    /// Any other error.
    pub fn failure(message: impl Display) -> Self {
        Self { kind: ErrorKind::Failure, message: message.to_string(), scope: None }
    }

    /// Whether the request or the world is at fault.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says what it ends, unless code nearer to the cause has said so.
    pub(crate) fn ending(self, scope: Scope) -> Self {
        Self { scope: self.scope.or(Some(scope)), ..self }
    }

    /// What it ends: the run, if nobody has said less.
    pub(crate) fn scope(&self) -> Scope {
        self.scope.unwrap_or(Scope::Run)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Refuses a request unless `rule` holds.
pub(crate) fn require(holds: bool, rule: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::usage(rule)) }
}

/// Puts the subject in front of any error, keeping its causes and, for ours, its kind and scope.
pub(crate) trait Context<T>: Sized {
    fn with_context<S: Display>(self, subject: impl FnOnce() -> S) -> Result<T>;

    fn context(self, subject: impl Display) -> Result<T> {
        self.with_context(|| subject)
    }
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn with_context<S: Display>(self, subject: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| {
            let error: &(dyn std::error::Error + 'static) = &error;
            let (kind, scope) = (error.downcast_ref::<Error>())
                .map_or((ErrorKind::Failure, None), |ours| (ours.kind, ours.scope));
            let mut message = subject().to_string();
            for cause in std::iter::successors(Some(error), |error| error.source()) {
                let cause = cause.to_string();
                // Some libraries repeat their source in their own text.
                if !message.ends_with(&cause) {
                    let _ = write!(message, ": {cause}");
                }
            }
            Error { kind, message, scope }
        })
    }
}
