//! What a request may say of a camera, and what it is told of one.
//!
//! Whoever has the token is not the machine's user: no request makes the program open a file or a
//! pipeline, read its environment, or give away a password.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toml::Table;

use crate::base::error::{Error, Result};
use crate::config::SourceConfig;
use crate::config::edit::{Edit, TableKind};
use crate::source::Address;

const SCHEMES: [&str; 7] = ["rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "srt"];
/// These name something on the machine.
const FILE_ONLY_KEYS: [&str; 2] = ["password_env", "ca_file"];
/// A source's name becomes part of files' names.
const MAX_NAME_BYTES: usize = 64;

/// The source's table, without its secrets.
pub fn shown(source: &SourceConfig) -> Value {
    let mut table = source.to_json();
    table["uri"] = shown_uri(source).into();
    table
}

/// Some cameras take their password in the path or the query, so those are hidden too.
fn shown_uri(source: &SourceConfig) -> String {
    match Address::parse(source) {
        Ok(Address::Network(remote)) if remote.target.len() > 1 => {
            format!("{}/***", remote.origin())
        }
        Ok(address) => address.shown(),
        Err(_) => "***".to_owned(),
    }
}

/// The edit that gives the source `name` the keys of `table`. What is `stored` under that name lends
/// its login only if the address stays as it is.
pub fn put(name: &str, mut table: Table, stored: Option<&SourceConfig>) -> Result<Edit> {
    if stored.is_none() {
        check_name(name)?;
    }
    if let Some(key) = FILE_ONLY_KEYS.iter().find(|&&key| table.contains_key(key)) {
        return Err(Error::usage(format!("`{key}` can be set only in the config file")));
    }
    table.values().filter_map(toml::Value::as_str).try_for_each(refuse_variables)?;
    let uri = table.get("uri").map(|uri| uri.as_str().unwrap_or_default().trim().to_owned());
    uri.as_deref().map_or(Ok(()), check_network_address)?;
    let same = stored.filter(|stored| uri.as_ref().is_none_or(|uri| is_address_of(stored, uri)));
    if same.is_none() && uri.is_some_and(|uri| uri.ends_with("/***")) {
        return Err(Error::usage("`***` stands for a hidden path; write the address in full"));
    }
    let kept = same.map_or_else(Vec::new, |stored| keep_login(&mut table, stored));
    Edit::put(TableKind::Source, name, table, kept)
}

pub fn check_name(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        let rule = format!("a name has at most {MAX_NAME_BYTES} bytes, and no control characters");
        return Err(Error::usage(rule));
    }
    Ok(())
}

/// A login is decoded before its variables are looked up.
pub fn refuse_variables(text: &str) -> Result<()> {
    if percent_decode_str(text).decode_utf8_lossy().contains("${") {
        return Err(Error::usage("`${...}` can be used only in the config file"));
    }
    Ok(())
}

fn check_network_address(uri: &str) -> Result<()> {
    let scheme = uri.split_once("://").map_or("", |(scheme, _)| scheme).to_ascii_lowercase();
    if !SCHEMES.contains(&&*scheme) {
        return Err(Error::usage(format!(
            "`uri` must be a camera's network address ({}); files, devices and gst: pipelines can \
             be set only in the config file",
            SCHEMES.map(|scheme| format!("{scheme}://")).join(", ")
        )));
    }
    if scheme == "srt" && (uri.contains("://:") || uri.contains("0.0.0.0") || uri.contains("mode="))
    {
        return Err(Error::usage("an SRT `mode` or listener can be set only in the config file"));
    }
    Ok(())
}

/// Whether `uri` is the stored address as it is shown, or in full, and brings no login of its own.
fn is_address_of(stored: &SourceConfig, uri: &str) -> bool {
    let (old, new) = (Address::parse(stored), Address::parse(&SourceConfig::new(uri)));
    let (Ok(Address::Network(old)), Ok(Address::Network(new))) = (old, new) else { return false };
    uri == shown_uri(stored) || new.login.is_none() && new.location() == old.location()
}

/// Puts the stored address in `table`, and those parts of the login that it lacks. Returns their keys.
/// An empty `username` takes the login away.
fn keep_login(table: &mut Table, stored: &SourceConfig) -> Vec<&'static str> {
    table.remove("uri");
    let ca_file = stored.ca_file.as_ref().map(|path| path.to_string_lossy().into_owned());
    let mut keys = vec![("uri", Some(stored.uri.clone())), ("ca_file", ca_file)];
    let has_login = table.get("username").is_none_or(|it| it.as_str() != Some(""));
    match has_login {
        true => keys.push(("username", stored.username.clone())),
        false => _ = table.remove("username"),
    }
    if has_login && !table.contains_key("password") {
        keys.push(("password", stored.password.clone()));
        keys.push(("password_env", stored.password_env.clone()));
    }
    keys.retain(|(key, _)| !table.contains_key(*key));
    for (key, value) in &keys {
        table.extend(value.clone().map(|value| (key.to_string(), value.into())));
    }
    keys.into_iter().map(|(key, _)| key).collect()
}
