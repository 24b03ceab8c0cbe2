//! FFI: the last word on certificates that the system does not trust.
//!
//! GStreamer's clients for HTTP, HLS and RTMP make their TLS connections out of our reach. All of
//! them are GIO's, which ask their class when no handler has accepted a certificate.
#![allow(unsafe_code)]

use gio::prelude::*;
use gst::glib::translate::{IntoGlib, ToGlibPtr};
use gst::glib::{self, subclass::SignalId};

pub const SIGNAL: &str = "accept-certificate";

/// Has `accepts` answer for every client connection of the process, from the signal's arguments.
/// Call it once.
pub fn answer_last(accepts: fn(&[glib::Value]) -> bool) {
    let connections = gio::TlsBackend::default().client_connection_type();
    // A class has its signals only once it is loaded.
    let _class = glib::Class::<glib::Object>::from_type(connections);
    let Some(signal) = SignalId::lookup(SIGNAL, connections) else { return };
    let closure = glib::Closure::new(move |values| Some(accepts(values).into()));
    // SAFETY: the signal is one of this type's, the closure returns the boolean that it asks for,
    // and GLib takes a reference of its own to the closure.
    unsafe {
        glib::gobject_ffi::g_signal_override_class_closure(
            signal.into_glib(),
            connections.into_glib(),
            closure.to_glib_none().0,
        );
    }
}
