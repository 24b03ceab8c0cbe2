//! HLS playlists that GStreamer's demuxers stumble on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::servers::web_server;
use super::web::send;
use super::{await_frames, interrupt, scratch, start};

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
    let lists = AtomicUsize::new(0);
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
        if before > 3 {
            return send(out, &segment);
        }
        (0..200).take_while(|_| lists.load(Relaxed) == before).for_each(|_| pause(10));
        out.write_all(b"HTTP/1.0 404 Not Found\r\nContent-Length: 0\r\n\r\n")
    });
    let run = start(&scratch, &format!("http://{address}/live.m3u8"));
    await_frames(&run, "cam0");
    assert!(!interrupt(&scratch, run).0.stderr.contains("left behind"));
}
