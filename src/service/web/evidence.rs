//! Alerts' snapshots and clips, whole or by ranges of bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use hyper::body::{Frame, SizeHint};
use serde::Deserialize;

use super::connections::Deadline;
use super::dashboard::Dashboard;
use super::reply::{Refusal, Reply, blocking, typed};
use crate::base::error::Context;
use crate::sink::evidence::is_ours;

const CHUNK_BYTES: u64 = 64 << 10;

#[derive(Deserialize)]
pub struct EvidenceQuery {
    /// An event's `snapshot` or `clip`.
    path: PathBuf,
}

pub async fn file(
    State(page): State<Arc<Dashboard>>,
    Query(EvidenceQuery { path }): Query<EvidenceQuery>,
    Extension(deadline): Extension<Deadline>,
    headers: HeaderMap,
) -> Reply {
    blocking(move || {
        // With links resolved, it must still be in the folder and bear a name that we gave it.
        let folder = page.plan.evidence.as_ref().and_then(|it| it.canonicalize().ok());
        let real = path.canonicalize().ok().zip(folder);
        let real = real
            .filter(|(real, folder)| real.starts_with(folder) && is_ours(real) && real.is_file());
        let mut file = real.and_then(|(real, _)| File::open(real).ok()).ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "there is no such snapshot or clip, or not yet")
        })?;
        let length = file.metadata().context("evidence")?.len();
        let asked = headers.get(header::RANGE).and_then(|it| byte_range(it.to_str().ok()?, length));
        if asked.as_ref().is_some_and(Range::is_empty) {
            let whole = [(header::CONTENT_RANGE, format!("bytes */{length}"))];
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
        }
        let Range { start, end } = asked.clone().unwrap_or(0..length);
        file.seek(SeekFrom::Start(start)).context("evidence")?;
        let body = Body::new(FileBody { rest: file.take(end - start), deadline });
        let kind =
            if path.extension() == Some("jpg".as_ref()) { "image/jpeg" } else { "video/mp4" };
        let reply = typed(kind, ([(header::ACCEPT_RANGES, "bytes")], body));
        Ok(match asked {
            None => reply,
            Some(_) => {
                let part = [(header::CONTENT_RANGE, format!("bytes {start}-{}/{length}", end - 1))];
                (StatusCode::PARTIAL_CONTENT, part, reply).into_response()
            }
        })
    })
    .await
}

/// The part of `length` bytes that a `Range` header asks for, if it asks for one.
fn byte_range(header: &str, length: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => length.saturating_sub(count.parse().ok()?)..length,
        (first, "") => first.parse().ok()?..length,
        (first, last) => {
            first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1).min(length)
        }
    })
}

/// Reads a file as the client takes it, which it may do for as long as it makes progress.
struct FileBody {
    rest: Take<File>,
    deadline: Deadline,
}

impl hyper::body::Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut TaskContext<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.deadline.renew();
        let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
        Poll::Ready(match (&mut self.rest).take(CHUNK_BYTES).read_to_end(&mut chunk) {
            Ok(0) => None,
            read => Some(read.map(|_| Frame::data(chunk.into()))),
        })
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.limit())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_to_the_file_and_anything_else_asks_for_all_of_it() {
        let range = |text: &str| byte_range(&format!("bytes={text}"), 100);
        let asked = ["0-", "10-19", "90-18446744073709551615", "-10", "-500"];
        assert_eq!(asked.map(range), [0..100, 10..20, 90..100, 90..100, 0..100].map(Some));
        assert!(["100-", "20-10", "-0"].into_iter().all(|text| range(text).unwrap().is_empty()));
        assert_eq!(["0-1,5-6", "x-", "-"].map(range), [None, None, None]);
    }
}
