//! A real mediamtx, which `scripts/setup --tests` installs.

use super::{Running, Scratch, wait_for};

/// It is as odd as mediamtx allows.
pub const PASSWORD: &str = "p@ss!#1";

/// Serves any path, with `settings` too, once its log names the `last` protocol. `None` if another
/// test has taken a port meanwhile.
pub fn start(scratch: &Scratch, settings: &str, last: &str) -> Option<Running> {
    let common = "rtspTransports: [tcp]\nwebrtc: false\nreadTimeout: 300s\npaths: {all_others: }\n";
    scratch.write("mediamtx.yml", [common, settings].concat());
    let program = std::env::var_os("FRAMEPIPE_MEDIAMTX").expect("FRAMEPIPE_MEDIAMTX is not set");
    let server = scratch.start(scratch.program(program).arg("mediamtx.yml"));
    let has_started = |log: &String| log.contains(&format!("[{last}]")) || log.contains("ERR");
    let log = wait_for("its log", || Some(server.stdout()).filter(has_started));
    if log.contains("in use") {
        return None;
    }
    assert!(!log.contains("ERR"), "{log}");
    Some(server)
}

/// [`start`], with RTSP as the only protocol.
pub fn start_rtsp(scratch: &Scratch, port: u16, settings: &str) -> Option<Running> {
    let rtsp = format!("rtspAddress: 127.0.0.1:{port}\nrtmp: false\nhls: false\nsrt: false\n");
    start(scratch, &(rtsp + settings), "RTSP")
}
