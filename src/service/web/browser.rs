//! Opens the page for `--show`.

use std::net::{Ipv4Addr, SocketAddr};

use crate::base::sync::spawn;

/// The run goes on whatever becomes of that, as the page's address is in the log.
pub fn open(mut address: SocketAddr) {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    // With no desktop, a text browser would take over the terminal.
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if !["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(is_set) {
        let port = address.port();
        return log::warn!(
            "there is no desktop here to show the page on; from another machine, run `ssh -L \
             {port}:{address} THIS-HOST` and open http://127.0.0.1:{port}/"
        );
    }
    drop(spawn("browser", move || {
        if let Err(error) = webbrowser::open(&format!("http://{address}/")) {
            log::warn!("cannot start a browser ({error}); open http://{address}/ yourself");
        }
    }));
}
