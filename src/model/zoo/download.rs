//! Fetching a pinned file into a cache that several processes share.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use ureq::http::StatusCode;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use crate::base::error::{Context, Error, Result};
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
    /// Downloads it to `cached`, unless that has the pinned checksum. The caller holds a lock.
    pub fn fetch(&self, cached: &Path) -> Result<()> {
        let mirror = std::env::var(self.mirror_variable).ok();
        self.fetch_from(mirror.as_deref().filter(|mirror| !mirror.is_empty()), cached)
    }

    fn fetch_from(&self, mirror: Option<&str>, cached: &Path) -> Result<()> {
        match file_sha256(cached) {
            Ok(checksum) if checksum == self.sha256 => return Ok(()),
            Ok(_) => log::warn!("{} does not have the expected checksum", cached.display()),
            Err(_) => {}
        }
        let (Self { name, site: address, mirror_variable, .. }, place) = (self, cached.display());
        log::info!("downloading {name} ({:.0} MB, once) to {place}", self.bytes as f64 / 1e6);
        let part = cached.with_added_extension("part");
        self.download(mirror.unwrap_or(address), &part).map_err(|error| {
            // A mirror's address may hold a password, so it is named and not shown.
            Error::failure(format!(
                "cannot download it from {}: {error}\nSet {mirror_variable} to a mirror, save {} as \
                 {place}, or name a model of your own",
                if mirror.is_some() { mirror_variable } else { address },
                self.url(address),
            ))
        })?;
        fs::rename(&part, cached).context(place)
    }

    fn url(&self, site: &str) -> String {
        format!("{}/{}", site.trim_end_matches('/'), self.path)
    }

    /// Completes `part`. After a break it goes on, for as long as each try gets further; and what
    /// it has by then stays for the next run.
    fn download(&self, site: &str, part: &Path) -> Result<()> {
        let bar = progress::bar(
            Some(self.bytes),
            "downloading {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
        );
        let held = || part.metadata().map_or(0, |file| file.len());
        while held() < self.bytes {
            let before = held();
            match self.request(site, part, before, &bar) {
                Ok(()) => break,
                Err(error) if held() <= before => return Err(error),
                Err(_) => {}
            }
        }
        if file_sha256(part).context(part.display())? != self.sha256 {
            let fault = format!("the {} bytes received do not have the expected checksum", held());
            let _ = fs::remove_file(part);
            return Err(Error::failure(fault));
        }
        Ok(())
    }

    /// Adds the bytes from `start` on to `part`.
    fn request(&self, site: &str, part: &Path, start: u64, bar: &ProgressBar) -> Result<()> {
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
        let mut request = agent.get(self.url(site));
        if start > 0 {
            request = request.header("Range", format!("bytes={start}-"));
        }
        let answer = request.call().context("the request failed")?;
        // A server that knows no ranges sends all of it again.
        let start = if answer.status() == StatusCode::PARTIAL_CONTENT { start } else { 0 };
        let file = File::options().create(true).append(true).open(part);
        let mut file =
            file.and_then(|it| it.set_len(start).map(|()| it)).context(part.display())?;
        bar.set_position(start);
        let mut body = bar.wrap_read(answer.into_body().into_reader().take(self.bytes + 1 - start));
        io::copy(&mut body, &mut file)
            .and_then(|_| file.sync_all())
            .context("the transfer broke off")
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// The same of a file, which need not fit in memory.
pub fn file_sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut digest) =
        (BufReader::with_capacity(1 << 20, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        let length = chunk.len();
        digest.update(chunk);
        file.consume(length);
    }
    Ok(hex(&digest.finalize()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Write;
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
            request.retain(|line| line.starts_with("GET") || line.starts_with("range"));
            request.join(" ")
        };
        let requests = std::thread::spawn(move || answers.iter().map(answer).collect());
        let fetched = ABC.fetch_from(Some(&mirror), cached);
        (fetched.map(|()| fs::read(cached).unwrap()), requests.join().unwrap())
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
    fn a_download_goes_on_after_a_break_in_this_run_or_the_next() {
        const CUT: &str = "200 OK\r\nContent-Length: 3\r\n\r\na";
        const REST: &str = "206 Partial Content\r\nContent-Length: 2\r\n\r\nbc";
        const NOTHING: &str = "206 Partial Content\r\nContent-Length: 2\r\n\r\n";
        let folder = tempfile::tempdir().unwrap();
        let (bytes, requests) = fetch(&folder.path().join("a"), &[CUT, REST]);
        assert_eq!(bytes.unwrap(), b"abc");
        assert_eq!(requests[1], "GET /a.onnx HTTP/1.1 range: bytes=1-");
        for (name, ending) in [("b", &[REST]), ("c", &[WHOLE])] {
            let cached = folder.path().join(name);
            let said = fetch(&cached, &[CUT, NOTHING]).0.unwrap_err().to_string();
            assert!(said.contains("broke off") && !cached.exists(), "{said}");
            assert_eq!(fetch(&cached, ending).0.unwrap(), b"abc");
        }
    }

    #[test]
    fn a_bad_download_says_why_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let cases: [(&[&str], &str); 3] = [
            (&["200 OK\r\nContent-Length: 3\r\n\r\nabd"], "expected checksum"),
            (&["200 OK\r\nContent-Length: 6\r\n\r\nabcdef"], "expected checksum"),
            (&["404 Not Found\r\nContent-Length: 0\r\n\r\n"], "404"),
        ];
        for (answers, why) in cases {
            let said = fetch(&folder.path().join("a.onnx"), answers).0.unwrap_err().to_string();
            assert!(said.contains(why) && said.contains("https://models.invalid/a.onnx"), "{said}");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        }
    }
}
