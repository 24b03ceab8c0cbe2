//! Which certificates a source trusts beside the system's, and why it refused one.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Once, Weak};

use gio::prelude::*;
use gio::{TlsCertificate, TlsCertificateFlags as Flaws};
use gst::glib;

use super::remote::{self, Remote};
use super::tls;
use crate::base::error::{Context, Error, Result};
use crate::base::sync::lock;
use crate::source::bus::{Cause, Fault};

/// The purpose of a certificate that identifies a server.
const SERVER_AUTHENTICATION: &str = "1.3.6.1.5.5.7.3.1";

/// The sources whose connections can be told apart only by their server.
static BY_SERVER: Mutex<Vec<Weak<Trust>>> = Mutex::new(Vec::new());

pub struct Trust {
    host: String,
    port: u16,
    /// Read at each connection, so that a renewed certificate needs no restart.
    ca_file: Option<PathBuf>,
    refusal: Mutex<Option<Fault>>,
}

impl Trust {
    pub fn new(remote: &Remote, ca_file: Option<PathBuf>) -> Result<Arc<Self>> {
        if !gio::TlsBackend::default().supports_tls() {
            return Err(Error::failure("GStreamer has no TLS; install glib-networking"));
        }
        if let Some(path) = &ca_file {
            let subject = format!("ca_file {}", path.display());
            let found = TlsCertificate::list_new_from_file(path).map_err(Error::usage);
            if found.context(&subject)?.is_empty() {
                return Err(Error::usage(format!(
                    "{subject}: it has no PEM certificate; `openssl x509 -inform der` converts one"
                )));
            }
        }
        let trust = Arc::new(Self {
            host: remote.server.host_str().unwrap_or_default().to_owned(),
            port: remote::port(&remote.server).unwrap_or_default(),
            ca_file: ca_file.map(std::path::absolute).transpose().context("ca_file")?,
            refusal: Mutex::default(),
        });
        if !remote.is_rtsp() {
            static ANSWER: Once = Once::new();
            ANSWER.call_once(|| tls::answer_last(judge_by_server));
            let mut all = lock(&BY_SERVER);
            all.retain(|trust| trust.strong_count() > 0);
            all.push(Arc::downgrade(&trust));
        }
        Ok(trust)
    }

    /// Why a certificate was refused since the last call.
    pub fn take_refusal(&self) -> Option<Fault> {
        lock(&self.refusal).take()
    }

    /// As [`Self::judge`], and no other source is asked afterwards.
    pub fn judge_alone(&self, signal: &[glib::Value]) -> bool {
        if let Ok(connection) = signal[0].get::<glib::Object>() {
            connection.stop_signal_emission_by_name(tls::SIGNAL);
        }
        self.judge(signal)
    }

    /// Whether to accept a certificate, given the connection, it, and what the system found wrong.
    fn judge(&self, signal: &[glib::Value]) -> bool {
        let (Ok(offered), Ok(flaws)) = (signal[1].get(), signal[2].get()) else { return false };
        let flaws = self.flaws(&offered, server(signal)).unwrap_or(flaws);
        *lock(&self.refusal) = (!flaws.is_empty()).then(|| self.refuse(&offered, flaws));
        flaws.is_empty()
    }

    /// What is wrong with a certificate by `ca_file`. Nothing is with one that is itself in there.
    fn flaws(
        &self,
        offered: &TlsCertificate,
        server: Option<gio::NetworkAddress>,
    ) -> Option<Flaws> {
        let path = self.ca_file.as_ref()?;
        if TlsCertificate::list_new_from_file(path).ok()?.iter().any(|one| one.is_same(offered)) {
            return Some(Flaws::empty());
        }
        let verified = gio::TlsFileDatabase::new(path).ok()?.verify_chain(
            offered,
            SERVER_AUTHENTICATION,
            Some(&server?),
            gio::TlsInteraction::NONE,
            gio::TlsDatabaseVerifyFlags::NONE,
            gio::Cancellable::NONE,
        );
        verified.ok()
    }

    fn refuse(&self, offered: &TlsCertificate, flaws: Flaws) -> Fault {
        let reasons = [
            (Flaws::UNKNOWN_CA, "is not signed by anyone trusted"),
            (Flaws::BAD_IDENTITY, "is made out to another name"),
            (Flaws::EXPIRED, "has expired"),
            (Flaws::NOT_ACTIVATED, "is not valid yet by this machine's clock"),
        ];
        let reason = reasons.iter().find(|(flaw, _)| flaws.contains(*flaw));
        let reason = reason.map_or("is revoked or insecure", |(_, reason)| reason);
        // GLib tells the name from 2.70 on.
        let name = (offered.find_property("subject-name"))
            .and_then(|_| offered.property::<Option<String>>("subject-name"))
            .map_or(String::new(), |name| format!("{}, ", name.escape_debug()));
        let bytes = offered.certificate().map(|bytes| bytes.to_vec()).unwrap_or_default();
        let digest = glib::compute_checksum_for_data(glib::ChecksumType::Sha256, &bytes);
        let text = format!(
            "its certificate ({name}SHA-256 {}) {reason}; if it is the right one, save it with \
             `echo | openssl s_client -connect {}:{} | openssl x509 >trusted.pem` and set \
             ca_file = \"trusted.pem\" in its [[source]]",
            digest.unwrap_or_default(),
            self.host,
            self.port
        );
        // A board without a battery learns the time some while after it has started.
        Fault::new(
            if flaws == Flaws::NOT_ACTIVATED { Cause::Access } else { Cause::Permanent },
            text,
        )
    }
}

fn server(signal: &[glib::Value]) -> Option<gio::NetworkAddress> {
    signal[0].get::<gio::TlsClientConnection>().ok()?.server_identity()?.downcast().ok()
}

fn judge_by_server(signal: &[glib::Value]) -> bool {
    let Some(server) = server(signal) else { return false };
    let mut sources: Vec<_> = lock(&BY_SERVER).iter().filter_map(Weak::upgrade).collect();
    sources.retain(|trust| {
        trust.host.trim_matches(['[', ']']).eq_ignore_ascii_case(&server.hostname())
            && trust.port == server.port()
    });
    let is_accepted = sources.iter().any(|trust| trust.judge(signal));
    if is_accepted {
        sources.iter().for_each(|trust| _ = trust.take_refusal());
    }
    is_accepted
}
