//! Fetching a pinned file into a cache that several processes share.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use crate::base::error::{Context, Error, Result};
use crate::base::files::write_atomically;
use crate::base::progress;

/// One version of one model's file.
pub struct PinnedFile {
    /// The model's.
    pub name: &'static str,
    pub site: &'static str,
    /// The environment variable that names a mirror of the site.
    pub mirror_variable: &'static str,
    /// Below the site.
    pub path: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
}

impl PinnedFile {
    /// The file's contents: from `cached` if that has the pinned checksum, or else downloaded to it.
    pub fn fetch(&self, cached: &Path) -> Result<Vec<u8>> {
        let mirror = std::env::var(self.mirror_variable).ok();
        self.fetch_from(mirror.as_deref().filter(|mirror| !mirror.is_empty()), cached)
    }

    fn fetch_from(&self, mirror: Option<&str>, cached: &Path) -> Result<Vec<u8>> {
        match fs::read(cached) {
            Ok(bytes) if sha256_hex(&bytes) == self.sha256 => return Ok(bytes),
            Ok(_) => log::warn!("{} does not have the expected checksum", cached.display()),
            Err(_) => {}
        }
        let (Self { name, site: address, mirror_variable, .. }, place) = (self, cached.display());
        log::info!("downloading {name} ({:.0} MB, once) to {place}", self.bytes as f64 / 1e6);
        let bytes = self.download(mirror.unwrap_or(address)).map_err(|error| {
            // A mirror's address may hold a password, so it is named and not shown.
            Error::failure(format!(
                "cannot download it from {}: {error}\nSet {mirror_variable} to a mirror, save {} as \
                 {place}, or pass a model of your own with --model",
                if mirror.is_some() { mirror_variable } else { address },
                self.url(address),
            ))
        })?;
        write_atomically(cached, &bytes)?;
        Ok(bytes)
    }

    fn url(&self, site: &str) -> String {
        format!("{}/{}", site.trim_end_matches('/'), self.path)
    }

    fn download(&self, site: &str) -> Result<Vec<u8>> {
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
        let body = agent.get(self.url(site)).call().context("the request failed")?.into_body();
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    const ABC: PinnedFile = PinnedFile {
        name: "abc",
        site: "https://models.invalid",
        mirror_variable: "MIRROR",
        path: "a.onnx",
        bytes: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    };
    const WHOLE: &str = "200 OK\r\nContent-Length: 3\r\n\r\nabc";

    /// Fetches from a server that gives `answers` in turn, and returns the requests too.
    fn fetch(cached: &Path, answers: &'static [&str]) -> (Result<Vec<u8>>, Vec<String>) {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let mirror = format!("http://{}/", server.local_addr().unwrap());
        let answer = move |answer: &&str| {
            let (mut client, _) = server.accept().unwrap();
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            let mut request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            client.write_all(format!("HTTP/1.1 {answer}").as_bytes()).unwrap();
            request.remove(0)
        };
        let requests = std::thread::spawn(move || answers.iter().map(answer).collect());
        (ABC.fetch_from(Some(&mirror), cached), requests.join().unwrap())
    }

    #[test]
    fn a_download_follows_a_redirect_and_is_kept_until_it_is_damaged() {
        const MOVED: &str =
            "302 Found\r\nLocation: /asset?id=1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
        let folder = tempfile::tempdir().unwrap();
        let cached = folder.path().join("a.onnx");
        let (bytes, requests) = fetch(&cached, &[MOVED, WHOLE]);
        assert_eq!(bytes.unwrap(), b"abc");
        assert_eq!(requests, ["GET /a.onnx HTTP/1.1", "GET /asset?id=1 HTTP/1.1"]);
        assert_eq!(fetch(&cached, &[]).0.unwrap(), b"abc");
        fs::write(&cached, "ab").unwrap();
        fetch(&cached, &[WHOLE]).0.unwrap();
        assert_eq!(fs::read(&cached).unwrap(), b"abc");
    }

    #[test]
    fn a_bad_download_says_why_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let cases: [(&[&str], &str); 4] = [
            (&["200 OK\r\nContent-Length: 3\r\n\r\nabd"], "expected checksum"),
            (&["200 OK\r\nContent-Length: 6\r\n\r\nabcdef"], "expected checksum"),
            (&["200 OK\r\nContent-Length: 3\r\n\r\na"], "broke off"),
            (&["404 Not Found\r\nContent-Length: 0\r\n\r\n"], "404"),
        ];
        for (answers, why) in cases {
            let said = fetch(&folder.path().join("a.onnx"), answers).0.unwrap_err().to_string();
            assert!(said.contains(why) && said.contains("https://models.invalid/a.onnx"), "{said}");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        }
    }
}
