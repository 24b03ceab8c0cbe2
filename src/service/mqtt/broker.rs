//! Where the broker is and how to sign in. No error here quotes the URL, which may hold a password.

use std::path::Path;
use std::time::Duration;

use rumqttc::tokio_native_tls::native_tls::{Certificate, Identity, TlsConnector};
use rumqttc::{MqttOptions, TlsConfiguration, Transport};
use url::Url;

use crate::base::error::{Context, Error, Result};
use crate::base::files::read_text;
use crate::config::MqttConfig;
use crate::config::login::split_url;
use crate::service::secret::secret;

/// The broker publishes the last will after one and a half times this much silence.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// The totals of many zones and classes outgrow the client's default of 10 KiB.
const MAX_PACKET_BYTES: usize = 16 << 20;

pub fn options(config: &MqttConfig) -> Result<MqttOptions> {
    let is_bare =
        |url: &Url| ["", "/"].contains(&url.path()) && url.query().or(url.fragment()).is_none();
    let split = split_url(&config.url, ["mqtt", "mqtts"]).context("mqtt")?;
    let (url, [username, password]) = split.filter(|it| is_bare(&it.0)).ok_or_else(|| {
        Error::usage("mqtt: the URL must be mqtt://HOST[:PORT] or mqtts://HOST[:PORT]")
    })?;
    let is_tls = url.scheme() == "mqtts";
    let port = url.port().unwrap_or(if is_tls { 8883 } else { 1883 });
    let random_id = || format!("framepipe-{:08x}", fastrand::u32(..));
    let id = config.client_id.clone().unwrap_or_else(random_id);
    let mut options = MqttOptions::new(id, url.host_str().unwrap_or_default(), port);
    options.set_keep_alive(KEEP_ALIVE).set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);

    let username = username.as_deref().or(config.username.as_deref());
    let password = password.as_deref().or(config.password.as_deref());
    match (secret(username, "FRAMEPIPE_MQTT_USERNAME"), secret(password, "FRAMEPIPE_MQTT_PASSWORD"))
    {
        (Some(username), password) => {
            options.set_credentials(username, password.unwrap_or_default());
        }
        (None, Some(_)) => return Err(Error::usage("mqtt: a password needs a username")),
        (None, None) => {}
    }

    if is_tls {
        let connector = TlsConfiguration::NativeConnector(connector(config)?);
        options.set_transport(Transport::Tls(connector));
    } else if config.ca_file.is_some() || config.cert_file.is_some() || config.key_file.is_some() {
        return Err(Error::usage("mqtt: certificates need an mqtts:// URL"));
    }
    Ok(options)
}

fn connector(config: &MqttConfig) -> Result<TlsConnector> {
    let refuse =
        |path: &Path, what| Error::usage(format!("mqtt: {} is not {what}", path.display()));
    let mut builder = TlsConnector::builder();
    if let Some(path) = &config.ca_file {
        let trusted = Certificate::stack_from_pem(read_text(path)?.as_bytes()).unwrap_or_default();
        if trusted.is_empty() {
            return Err(refuse(path, "a PEM certificate"));
        }
        for certificate in trusted {
            builder.add_root_certificate(certificate);
        }
    }
    match (&config.cert_file, &config.key_file) {
        (Some(cert), Some(key)) => {
            let identity =
                Identity::from_pkcs8(read_text(cert)?.as_bytes(), read_text(key)?.as_bytes());
            let what = "a PEM key in PKCS #8 (see `openssl pkey`), or cert_file no PEM certificate";
            builder.identity(identity.map_err(|_| refuse(key, what))?);
        }
        (None, None) => {}
        _ => return Err(Error::usage("mqtt: cert_file and key_file go together")),
    }
    builder.build().context("mqtt: TLS")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(url: &str) -> Result<MqttOptions> {
        options(&MqttConfig { url: url.into(), ..MqttConfig::default() })
    }

    #[test]
    fn a_password_may_hold_any_letters_plain_or_escaped() {
        for written in ["p@s:s/#%!", "p%40s%3As%2F%23%25!"] {
            let options = at(&format!("mqtts://door:{written}@broker.test")).unwrap();
            assert_eq!(options.credentials(), Some(rumqttc::Login::new("door", "p@s:s/#%!")));
            assert_eq!(options.broker_address(), ("broker.test".into(), 8883));
        }
    }

    #[test]
    fn other_urls_are_refused() {
        for url in ["", "host", "http://host", "mqtt://", "mqtt://host:x", "mqtt://host/topic"] {
            assert!(at(url).is_err(), "{url}");
        }
    }
}
