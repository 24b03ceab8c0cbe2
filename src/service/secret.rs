//! Passwords and tokens.

/// A secret from the config, or else from the environment. An empty one counts as none.
pub fn secret(written: Option<&str>, variable: &str) -> Option<String> {
    let value = written.map(str::to_owned).or_else(|| std::env::var(variable).ok());
    value.filter(|value| !value.is_empty())
}
