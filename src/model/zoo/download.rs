//! Fetching a pinned file from Hugging Face into a cache that several processes share.

use std::io::Read;
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use crate::base::error::{Context, Error, Result};
use crate::base::progress;

pub const HUB: &str = "https://huggingface.co";

/// One version of one file on the hub.
pub struct HubFile {
    pub repository: &'static str,
    pub revision: &'static str,
    pub name: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

impl HubFile {
    pub fn url(&self, endpoint: &str) -> String {
        format!(
            "{}/{}/resolve/{}/{}",
            endpoint.trim_end_matches('/'),
            self.repository,
            self.revision,
            self.name
        )
    }

    /// The file's contents, which have the pinned checksum.
    pub fn download(&self, endpoint: &str) -> Result<Vec<u8>> {
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(Duration::from_secs(30)))
            .timeout_recv_response(Some(Duration::from_secs(120)))
            .timeout_recv_body(Some(Duration::from_secs(3600)))
            .build()
            .new_agent();
        let body = agent.get(self.url(endpoint)).call().context("the request failed")?.into_body();
        let bar = progress::bar(
            Some(self.bytes),
            "downloading {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
        );
        let mut bytes = Vec::with_capacity(self.bytes as usize);
        bar.wrap_read(body.into_reader().take(self.bytes + 1))
            .read_to_end(&mut bytes)
            .context("the transfer broke off")?;
        if sha256_hex(&bytes) != self.sha256 {
            return Err(Error::failure(format!(
                "the {} bytes received do not have the expected checksum",
                bytes.len()
            )));
        }
        Ok(bytes)
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
