//! Cameras on 127.0.0.1: GStreamer's RTSP server, and a small web server.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use gst_rtsp_server::prelude::*;
use gst_rtsp_server::{
    RTSPAuth, RTSPFilterResult, RTSPMediaFactory, RTSPServer, RTSPToken, gio, glib,
};

/// A port that is ours but refuses connections, as an absent camera's does.
pub struct Port {
    number: u16,
    _bound: gio::Socket,
}

impl Port {
    pub fn new() -> Self {
        let (family, kind) = (gio::SocketFamily::Ipv4, gio::SocketType::Stream);
        let socket = gio::Socket::new(family, kind, gio::SocketProtocol::Tcp).unwrap();
        let any_port = gio::InetSocketAddress::new(&gio::InetAddress::new_loopback(family), 0);
        SocketExt::bind(&socket, &any_port, true).unwrap();
        let address = socket.local_address().unwrap().downcast::<gio::InetSocketAddress>();
        Self { number: address.unwrap().port(), _bound: socket }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}/cam", self.number)
    }

    pub fn url(&self) -> String {
        format!("rtsp://{}", self.address())
    }
}

/// What an RTSP camera sends.
#[derive(Clone, Copy)]
pub struct Stream {
    pub fps: u32,
    /// The user and the password.
    pub login: Option<(&'static str, &'static str)>,
    /// Leaves the parameter sets out of the packets, so that only the SDP has them.
    pub bare: bool,
    /// Loses one packet in this many.
    pub loses: Option<u64>,
    /// Sends raw video, which needs no decoder, in place of H.264.
    pub raw: bool,
}

pub const PLAIN: Stream = Stream { fps: 15, login: None, bare: false, loses: None, raw: false };

/// An RTSP server with a moving ball and a sound track. Dropping it closes every connection.
pub struct Camera {
    server: RTSPServer,
    main_loop: glib::MainLoop,
    frozen: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

fn hold_while(frozen: &AtomicBool) {
    while frozen.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl Camera {
    pub fn start(port: &Port, stream: Stream) -> Self {
        gst::init().unwrap();
        let server = RTSPServer::new();
        server.set_address("127.0.0.1");
        server.set_service(&port.number.to_string());
        // Clients are served on the one loop, so holding that freezes them all.
        server.thread_pool().unwrap().set_max_threads(0);
        let frozen = Arc::<AtomicBool>::default();
        let factory = media(stream, frozen.clone());
        if let Some((user, password)) = stream.login {
            let role = gst::Structure::builder("viewer")
                .field("media.factory.access", true)
                .field("media.factory.construct", true);
            factory.add_role_from_structure(&role.build());
            let auth = RTSPAuth::new();
            auth.set_supported_methods(gst_rtsp_server::gst_rtsp::RTSPAuthMethod::Digest);
            let token = RTSPToken::builder().field("media.factory.role", "viewer").build();
            auth.add_digest(user, password, &token);
            server.set_auth(Some(&auth));
        }
        server.mount_points().unwrap().add_factory("/cam", factory);

        let main_loop = glib::MainLoop::new(Some(&glib::MainContext::new()), false);
        let listener = server.create_source(gio::Cancellable::NONE).unwrap();
        listener.attach(Some(&main_loop.context()));
        let (running, serving) = (main_loop.clone(), server.clone());
        let thread = std::thread::spawn(move || {
            running.context().with_thread_default(|| running.run()).unwrap();
            listener.destroy();
            serving.client_filter(Some(&mut |_, _| RTSPFilterResult::Remove));
            while running.context().iteration(false) {}
            let sessions = serving.session_pool().unwrap();
            sessions.filter(Some(&mut |_, _| RTSPFilterResult::Remove));
        });
        Self { server, main_loop, frozen, thread: Some(thread) }
    }

    fn on_loop(&self, work: impl FnOnce() + Send + 'static) {
        self.main_loop.context().spawn(async { work() });
    }

    /// Sends and answers nothing while its sockets stay open, as a stopped process does.
    pub fn freeze(&self) {
        let frozen = self.frozen.clone();
        frozen.store(true, Relaxed);
        self.on_loop(move || hold_while(&frozen));
    }

    pub fn thaw(&self) {
        self.frozen.store(false, Relaxed);
    }

    /// Closes every connection, and goes on listening.
    pub fn hang_up(&self) {
        let server = self.server.clone();
        self.on_loop(move || {
            server.client_filter(Some(&mut |_, _| RTSPFilterResult::Remove));
            server.session_pool().unwrap().filter(Some(&mut |_, _| RTSPFilterResult::Remove));
        });
    }
}

impl Drop for Camera {
    fn drop(&mut self) {
        self.thaw();
        let main_loop = self.main_loop.clone();
        self.on_loop(move || main_loop.quit());
        self.thread.take().unwrap().join().unwrap();
    }
}

fn media(stream: Stream, frozen: Arc<AtomicBool>) -> RTSPMediaFactory {
    let factory = RTSPMediaFactory::new();
    factory.set_protocols(gst_rtsp_server::gst_rtsp::RTSPLowerTrans::TCP);
    let packer = match stream.raw {
        true => "rtpvrawpay",
        false => {
            "x264enc tune=zerolatency speed-preset=ultrafast threads=1 key-int-max=10 ! rtph264pay"
        }
    };
    factory.set_launch(&format!(
        "( videotestsrc is-live=true pattern=ball ! video/x-raw,format=I420,width=96,height=64,\
         framerate={}/1 ! {packer} name=pay0 pt=96 \
         audiotestsrc is-live=true samplesperbuffer=160 ! mulawenc ! rtppcmupay name=pay1 )",
        stream.fps
    ));
    factory.connect_media_configure(move |_, media| {
        let payloader = media.element().downcast::<gst::Bin>().unwrap().by_name("pay0").unwrap();
        let (frozen, packets) = (frozen.clone(), Mutex::new(0));
        payloader.static_pad("src").unwrap().add_probe(
            gst::PadProbeType::BUFFER,
            move |_, info| {
                hold_while(&frozen);
                let mut packets = packets.lock().unwrap();
                *packets += 1;
                let unit_type = info.buffer().unwrap().map_readable().unwrap()[12] & 31;
                let is_lost = stream.loses.is_some_and(|every| *packets % every == 0);
                match is_lost || stream.bare && matches!(unit_type, 7 | 8) {
                    true => gst::PadProbeReturn::Drop,
                    false => gst::PadProbeReturn::Ok,
                }
            },
        );
    });
    factory
}

/// Answers each request with `respond(path, head, connection)`, and returns the server's address.
pub fn web_server(
    respond: impl Fn(&str, &str, &mut dyn Write) -> std::io::Result<()> + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = Arc::new(move |mut connection: TcpStream| {
        let lines = BufReader::new(&connection).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        let _ = respond(head.split(' ').nth(1).unwrap_or("/"), &head, &mut connection);
    });
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let serve = serve.clone();
            std::thread::spawn(move || serve(connection));
        }
    });
    address
}
