//! HLS and DASH playlists that GStreamer's demuxers stumble on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::servers::web_server;
use super::web::send;
use super::{interrupt, results_of, scratch, start};
use crate::support::{Scratch, wait_for};

#[test]
fn a_finished_playlist_gives_every_frame_with_one_segment_or_several_variants() {
    let scratch = scratch();
    scratch.clip("clip.ts", 90);
    scratch.sh("hls='-hls_playlist_type vod -hls_time'
        ffmpeg -v error -i clip.ts -c copy -frames:v 5 $hls 9 one.m3u8
        ffmpeg -v error -i clip.ts -f lavfi -i sine=d=3 -map 0 -map 0 -map 1 -preset ultrafast -g 30 \
            -s:v:0 96x54 -b:v:0 50k -b:v:1 200k $hls 1 -master_pl_name all.m3u8 \
            -var_stream_map 'v:0,agroup:a v:1,agroup:a a:0,agroup:a' v%v.m3u8");
    let root = scratch.path("");
    let address = web_server(move |path, _, out| send(out, &std::fs::read(root.join(&path[1..]))?));
    // Some demuxers fail only now and then.
    for (name, copies, frames) in [("one", 12, 5), ("all", 1, 90)] {
        let urls = format!("http://{address}/{name}.m3u8 ").repeat(copies);
        let outcome = start(&scratch, &format!("{urls} --every-frame")).wait().success();
        assert_eq!(outcome.results().len(), copies * frames, "{name}");
    }
}

#[test]
fn a_segment_that_is_refused_while_the_playlist_is_fetched_hangs_nothing() {
    let scratch = scratch();
    scratch.clip("clip.ts", 30);
    let segment = std::fs::read(scratch.path("clip.ts")).unwrap();
    let (lists, segments) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let address = web_server(move |path, _, out| {
        let pause = |ms| std::thread::sleep(Duration::from_millis(ms));
        if path == "/live.m3u8" {
            let first = lists.fetch_add(1, Relaxed);
            pause(300);
            let head = format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{first}\n");
            let entries = (first..first + 4).map(|number| format!("#EXTINF:1,\n{number}.ts\n"));
            return send(out, (head + &entries.collect::<String>()).as_bytes());
        }
        let before = lists.load(Relaxed);
        // If the very first is refused, GStreamer 1.24's demuxer prints an alarm of its own.
        if segments.fetch_add(1, Relaxed) == 0 || before > 4 {
            return send(out, &segment);
        }
        (0..200).take_while(|_| lists.load(Relaxed) == before).for_each(|_| pause(10));
        out.write_all(b"HTTP/1.0 404 Not Found\r\nContent-Length: 0\r\n\r\n")
    });
    let run = start(&scratch, &format!("http://{address}/live.m3u8"));
    wait_for("a second segment", || (results_of(&run, "cam0").len() > 40).then_some(()));
    assert!(!interrupt(&scratch, run).0.stderr.contains("left behind"));
}

#[test]
fn another_server_learns_neither_the_path_nor_the_query_of_a_playlist() {
    let scratch = scratch();
    scratch.clip("clip.ts", 30);
    let segment = std::fs::read(scratch.path("clip.ts")).unwrap();
    let heads = Arc::new(Mutex::new(String::new()));
    let (log, copy) = (heads.clone(), segment.clone());
    let other = web_server(move |path, head, out| {
        log.lock().unwrap().push_str(head);
        let list = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nv.ts\n#EXT-X-ENDLIST\n";
        send(out, if path == "/v.m3u8" { list } else { &copy })
    });
    let lists = AtomicUsize::new(0);
    let named = web_server(move |path, _, out| {
        let list = |first: usize, count: usize| {
            let entry = |n| match n % 2 {
                0 => format!("#EXTINF:1,\n{n}.ts\n"),
                _ => format!("#EXTINF:1,\nhttp://{other}/{n}.ts\n"),
            };
            let entries: String = (first..first + count).map(entry).collect();
            format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{first}\n{entries}")
        };
        let text = match path.strip_prefix("/s3cret/").unwrap_or_default() {
            "done.m3u8?pw=s3cret" => list(0, 2) + "#EXT-X-ENDLIST\n",
            "live.m3u8?pw=s3cret" => list(lists.fetch_add(1, Relaxed), 4),
            "all.m3u8?pw=s3cret" => {
                format!("#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nhttp://{other}/v.m3u8\n")
            }
            name if name.ends_with(".ts") => return send(out, &segment),
            _ => return out.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
        };
        send(out, text.as_bytes())
    });
    // The live one gives that many only if it is fetched again.
    for (name, frames) in [("done", 60), ("all", 30), ("live", 160)] {
        let args = format!("http://{named}/s3cret/{name}.m3u8?pw=s3cret --every-frame");
        let outcome = start(&scratch, &format!("{args} --max-frames 160")).wait().success();
        assert_eq!(outcome.results().len(), frames, "{name}");
        let heads = std::mem::take(&mut *heads.lock().unwrap());
        assert!(heads.contains(".ts") && !heads.contains("s3cret"), "{name}: {heads}");
    }
}

/// Plays `name`, with a login and keys in its address, from a server whose files say `OTHER` for a
/// second one. Asserts that the second is asked for `asked`, and learns no secret.
fn assert_keeps_its_secrets(scratch: &Scratch, name: &str, frames: usize, asked: &str) {
    let (root, heads) = (scratch.path(""), Arc::new(Mutex::new(String::new())));
    let read = move |path: &str| {
        std::fs::read(root.join(path.split('?').next().unwrap().rsplit('/').next().unwrap()))
    };
    let (log, read_too) = (heads.clone(), read.clone());
    let other = web_server(move |path, head, out| {
        log.lock().unwrap().push_str(head);
        send(out, &read_too(path)?)
    });
    let named = web_server(move |path, _, out| match path.strip_prefix("/s3cret/moved-") {
        Some(rest) => write!(out, "HTTP/1.0 302 Found\r\nLocation: http://{other}/{rest}\r\n\r\n"),
        None if path.contains("pw=s3cret") && !path.contains(".m4s") => {
            send(out, String::from_utf8_lossy(&read(path)?).replace("OTHER", &other).as_bytes())
        }
        None => send(out, &read(path)?),
    });
    let url = format!("http://me:s3cret@{named}/s3cret/{name}?a=%2B+%2f&b&pw=s3cret");
    let outcome = start(scratch, &format!("{url} --every-frame --max-frames {frames}")).wait();
    assert_eq!(outcome.success().results().len(), frames, "{name}");
    let heads = heads.lock().unwrap();
    assert!(heads.contains(asked), "{name}: {heads}");
    assert!(!heads.contains("s3cret") && !heads.contains("Authorization"), "{name}: {heads}");
}

#[test]
fn the_server_of_a_dash_playlists_segments_learns_no_secret() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 60);
    scratch.sh(r#"ffmpeg -v error -i clip.mp4 -c copy -f dash -seg_duration 1 own.mpd
        sed 's|<Period |<BaseURL>http://OTHER/</BaseURL>&|' own.mpd >base.mpd
        sed 's|media="|&http://OTHER/|' own.mpd >whole.mpd
        sed 's|media="|&moved-|' own.mpd >redirect.mpd
        sed 's|<Period |<BaseURL></BaseURL>&|' whole.mpd >empty.mpd"#);
    for name in ["base.mpd", "whole.mpd", "redirect.mpd", "empty.mpd"] {
        assert_keeps_its_secrets(&scratch, name, 60, "chunk-stream0-00002");
    }
}

#[test]
fn a_live_dash_playlist_is_fetched_again_with_its_key_which_no_other_server_learns() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 30);
    scratch.sh("ffmpeg -v error -i clip.mp4 -c copy -f dash a.mpd");
    let (root, heads) = (scratch.path(""), Arc::new(Mutex::new(String::new())));
    let log = heads.clone();
    let other = web_server(move |path, head, out| {
        log.lock().unwrap().push_str(head);
        let name = if path.contains("init") { "init-stream0" } else { "chunk-stream0-00001" };
        send(out, &std::fs::read(root.join(format!("{name}.m4s")))?)
    });
    let (lists, start_time) = (AtomicUsize::new(0), jiff::Timestamp::now().as_second() - 1);
    let start_time = jiff::Timestamp::from_second(start_time).unwrap();
    let named = web_server(move |path, _, out| {
        assert_eq!(path, "/live.mpd?pw=s3cret");
        let repeats = lists.fetch_add(1, Relaxed);
        let list = format!(
            r#"<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" type="dynamic" minimumUpdatePeriod="PT1S"
                availabilityStartTime="{start_time}" suggestedPresentationDelay="PT60S">
            <BaseURL></BaseURL><Period id="0" start="PT0S"><AdaptationSet mimeType="video/mp4">
            <Representation id="0" bandwidth="1"><SegmentTemplate timescale="1"
                initialization="http://{other}/init" media="http://{other}/at-$Time$">
            <SegmentTimeline><S t="0" d="1" r="{repeats}"/></SegmentTimeline>
            </SegmentTemplate></Representation></AdaptationSet></Period></MPD>"#
        );
        send(out, list.as_bytes())
    });
    let args = format!("http://{named}/live.mpd?pw=s3cret --every-frame --max-frames 70");
    assert_eq!(start(&scratch, &args).wait().success().results().len(), 70);
    let heads = heads.lock().unwrap();
    assert!(heads.contains("/at-2") && !heads.contains("s3cret"), "{heads}");
}

#[test]
fn a_dash_playlist_with_sound_gives_every_frame_whatever_its_length() {
    let scratch = scratch();
    scratch.clip("clip.mp4", 30);
    scratch.sh("ffmpeg -v error -i clip.mp4 -f lavfi -i sine=d=1 -c:v copy -f dash a.mpd");
    let root = scratch.path("");
    let address = web_server(move |path, _, out| {
        let (name, length) = path[1..].split_once('?').unwrap_or((&path[1..], "0"));
        let mut body = std::fs::read(root.join(name))?;
        body.resize(body.len().max(length.parse().unwrap()), b' ');
        send(out, &body)
    });
    let urls = [0, 2040, 9000].map(|length| format!("http://{address}/a.mpd?{length}")).join(" ");
    let outcome = start(&scratch, &format!("{urls} --every-frame")).wait().success();
    assert_eq!(outcome.results().len(), 90, "{}", outcome.stderr);
}

#[test]
fn a_dash_playlist_of_sound_alone_ends_and_says_so() {
    let scratch = scratch();
    scratch.sh("ffmpeg -v error -f lavfi -i sine=d=1 sound.mpd");
    let root = scratch.path("");
    let address = web_server(move |path, _, out| send(out, &std::fs::read(root.join(&path[1..]))?));
    start(&scratch, &format!("http://{address}/sound.mpd")).wait().ends(1, &["no video stream"]);
}

#[test]
fn the_server_of_a_live_playlists_key_learns_no_secret() {
    let scratch = scratch();
    scratch.clip("clip.ts", 150);
    scratch.sh("printf 0123456789abcdef >a.key; printf 'http://OTHER/a.key\\na.key\\n' >key.txt
        ffmpeg -v error -i clip.ts -c copy -hls_time 1 -hls_key_info_file key.txt -hls_flags omit_endlist live.m3u8");
    assert_keeps_its_secrets(&scratch, "live.m3u8", 20, "GET /a.key");
}

#[test]
fn a_recording_that_lacks_a_segment_or_its_end_is_damaged_and_ends() {
    let scratch = scratch();
    scratch.clip("clip.ts", 120);
    scratch.sh("ffmpeg -v error -i clip.ts -preset ultrafast -g 30 -hls_time 1 -hls_playlist_type vod v.m3u8
        rm v2.ts; ffmpeg -v error -i clip.ts -c copy -movflags faststart whole.mp4
        head -c -2000 whole.mp4 >cut.mp4");
    let root = scratch.path("");
    let address = web_server(move |path, _, out| match std::fs::read(root.join(&path[1..])) {
        Ok(body) => send(out, &body),
        Err(_) => out.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
    });
    for (name, words) in [("v.m3u8", "breaks off"), ("cut.mp4", "truncated"), ("whole.mp4", "")] {
        start(&scratch, &format!("http://{address}/{name}")).wait().ends(0, &[words]);
        let source = &scratch.json("summary.json")["sources"][0];
        assert_eq!(source["damaged"] == 0, words.is_empty(), "{name}");
        assert_eq!(source["reconnects"], 0, "{name}");
    }
}
