//! Every protocol against a real mediamtx.

use std::net::{TcpListener, UdpSocket};

use super::{await_frames, interrupt, scratch, start};
use crate::support::mediamtx::{self, PASSWORD};
use crate::support::{Running, Scratch, wait_for};

/// A server with `cam` and `live/cam`, which anyone may watch, and `locked`.
struct Server {
    rtsp: u16,
    rtsps: u16,
    rtmp: u16,
    rtmps: u16,
    hls: u16,
    srt: u16,
    _processes: [Running; 2],
}

impl Server {
    /// It shows `server.pem`, which names 127.0.0.1 if `ca.pem` has signed it, and else is its own
    /// issuer and names no address. HLS is encrypted with `https`.
    fn start(scratch: &Scratch, has_issuer: bool, https: bool) -> Self {
        let new = "openssl req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
        scratch.sh(&format!("{new} -x509 -keyout ca.key -out ca.pem -subj /CN=issuer"));
        scratch.sh(&match has_issuer {
            false => format!("{new} -x509 -keyout server.key -out server.pem -subj /CN=camera"),
            true => format!(
                "echo subjectAltName=IP:127.0.0.1 >names; {new} -keyout server.key -subj /CN=camera |
                 openssl x509 -req -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names >server.pem"
            ),
        });
        scratch.sh("ffmpeg -v error -f lavfi -i testsrc2=s=96x64:r=15:d=4 -f lavfi -i sine=d=4 \
            -c:v libx264 -preset ultrafast -g 15 -pix_fmt yuv420p -c:a aac clip.mp4");
        // Another test may take a port between our finding it free and the server's start.
        wait_for("mediamtx", || Self::try_ports(scratch, https))
    }

    fn try_ports(scratch: &Scratch, https: bool) -> Option<Self> {
        let listeners = [(); 5].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [rtsp, rtsps, rtmp, rtmps, hls] = listeners.map(|one| one.local_addr().unwrap().port());
        let srt = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let ports = [
            ("rtsp", rtsp),
            ("rtsps", rtsps),
            ("rtmp", rtmp),
            ("rtmps", rtmps),
            ("hls", hls),
            ("srt", srt),
        ];
        let ports = ports.map(|(name, port)| format!("{name}Address: 127.0.0.1:{port}\n")).concat();
        let keys = ["rtsp", "rtmp", "hls"]
            .map(|name| format!("{name}ServerKey: server.key\n{name}ServerCert: server.pem\n"))
            .concat();
        let settings = format!(
            "{ports}{keys}rtspEncryption: optional\nrtmpEncryption: optional\n\
             hlsEncryption: {https}\nauthInternalUsers:\n\
             - {{user: me, pass: '{PASSWORD}', permissions: [{{action: read}}]}}\n\
             - {{user: any, permissions: [{{action: publish}}, {{action: read, path: '~cam$'}}]}}\n"
        );
        let server = mediamtx::start(scratch, &settings, "SRT")?;
        let outputs = ["cam", "live/cam", "locked"].map(|path| {
            format!(" -c copy -rtsp_transport tcp -f rtsp rtsp://127.0.0.1:{rtsp}/{path}")
        });
        let args = format!("-v error -re -stream_loop -1 -i clip.mp4{}", outputs.concat());
        let publisher = scratch.start(scratch.program("ffmpeg").args(args.split(' ')));
        wait_for("three streams", || {
            (server.stdout().matches("is publishing").count() >= 3).then_some(())
        });
        Some(Self { rtsp, rtsps, rtmp, rtmps, hls, srt, _processes: [publisher, server] })
    }

    fn encrypted(&self) -> [String; 3] {
        [
            format!("rtsps://127.0.0.1:{}/cam", self.rtsps),
            format!("rtmps://127.0.0.1:{}/cam", self.rtmps),
            format!("https://127.0.0.1:{}/cam/index.m3u8", self.hls),
        ]
    }
}

fn configure(scratch: &Scratch, urls: &[String], keys: &str) {
    let source = |url| format!("[[source]]\nuri = '{url}'\ntimeout_seconds = 15\n{keys}\n");
    scratch.write("cameras.toml", urls.iter().map(source).collect::<String>());
}

fn assert_all_play(scratch: &Scratch, urls: &[String], keys: &str) {
    configure(scratch, urls, keys);
    let run = start(scratch, "-c cameras.toml");
    for index in 0..urls.len() {
        assert_eq!(await_frames(&run, &format!("cam{index}"))["width"], 96);
    }
    assert!(!interrupt(scratch, run).0.stderr.contains(PASSWORD));
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn rtsp_rtmp_and_hls_play_from_the_address_in_the_manual() {
    let scratch = scratch();
    let server = Server::start(&scratch, false, false);
    let Server { rtsp, rtmp, hls, .. } = server;
    let escaped = PASSWORD.replace('#', "%23");
    let urls = [
        format!(" RTSP://127.0.0.1:{rtsp}/cam?who=a@b.test "),
        format!("rtsp://me:{PASSWORD}@127.0.0.1:{rtsp}/locked"),
        format!("rtmp://127.0.0.1:{rtmp}/cam"),
        format!("rtmp://127.0.0.1:{rtmp}/live/cam?from=a/b"),
        format!("rtmp://127.0.0.1:{rtmp}/locked?user=me&pass={escaped}"),
        format!("http://127.0.0.1:{hls}/cam/index.m3u8"),
        format!("http://me:{PASSWORD}@127.0.0.1:{hls}/locked/index.m3u8"),
    ];
    assert_all_play(&scratch, &urls, "");
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn srt_plays_from_the_address_in_the_manual() {
    let scratch = scratch();
    let server = Server::start(&scratch, false, false);
    let urls = [
        format!("srt://127.0.0.1:{}?streamid=read:cam&latency=120000", server.srt),
        format!("srt://127.0.0.1:{}?streamid=#!::m=request,r=locked,u=me,s={PASSWORD}", server.srt),
    ];
    assert_all_play(&scratch, &urls, "");
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn a_cameras_own_certificate_is_refused_by_name_until_it_is_in_ca_file() {
    let scratch = scratch();
    let server = Server::start(&scratch, false, true);
    let digest = scratch.sh("openssl x509 -in server.pem -outform der | sha256sum | head -c 64");
    let digest = String::from_utf8(digest).unwrap();
    for keys in ["", "ca_file = 'ca.pem'"] {
        configure(&scratch, &server.encrypted(), keys);
        let refused = start(&scratch, "-c cameras.toml").wait().ends(1, &["set ca_file"]);
        assert!(
            refused.results().is_empty() && refused.stderr.matches(&digest).count() >= 3,
            "{}",
            refused.stderr
        );
    }
    assert_all_play(&scratch, &server.encrypted(), "ca_file = 'server.pem'");
    configure(&scratch, &server.encrypted(), "ca_file = 'clip.mp4'");
    start(&scratch, "-c cameras.toml").wait().ends(2, &["ca_file", "clip.mp4"]);
}

#[test]
#[cfg_attr(not(mediamtx), ignore = "needs FRAMEPIPE_MEDIAMTX")]
fn a_certificate_from_an_issuer_in_ca_file_must_name_the_server() {
    let scratch = scratch();
    let server = Server::start(&scratch, true, true);
    assert_all_play(&scratch, &server.encrypted(), "ca_file = 'ca.pem'");
    let renamed = server.encrypted().map(|url| url.replace("127.0.0.1", "localhost"));
    configure(&scratch, &renamed, "ca_file = 'ca.pem'");
    let refused = start(&scratch, "-c cameras.toml").wait().ends(1, &["another name"]);
    assert!(refused.results().is_empty());
}
