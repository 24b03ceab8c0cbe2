//! Clients that dawdle, crowd in, or want different things.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use super::{CAMERA, Served};
use crate::outputs::walk;
use crate::support::wait_for;

fn is_closed(mut socket: &TcpStream) -> bool {
    socket.set_nonblocking(true).unwrap();
    socket.read_to_end(&mut Vec::new()).map_err(|error| error.kind()) != Err(ErrorKind::WouldBlock)
}

#[test]
fn idle_clients_are_capped_and_timed_out_and_lock_nobody_out() {
    let scratch = walk();
    let served = Served::start(&scratch, CAMERA, &[]);
    served.wait_for_metric("frames_processed_total", |frames| frames > 0.0);
    let sockets = || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", served.run.id())).unwrap();
        let targets = open.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    };
    let connect = |words: &str| {
        let mut socket = TcpStream::connect(&served.address).unwrap();
        socket.write_all(words.as_bytes()).unwrap();
        socket
    };
    let before = sockets();
    let (half, whole) = ("GET /state HTTP/1.1\r\nHo", "GET /page.js HTTP/1.1\r\nHost: a\r\n\r\n");
    let idle: Vec<_> = ["", half, whole].iter().cycle().take(300).map(|w| connect(w)).collect();
    assert_eq!(served.json("/healthz")["sources"], 1);
    assert!(sockets() <= before + 128, "{} sockets", sockets());
    served.wait_for_picture("source=walk");

    // One asks for more than the buffers hold and reads nothing; one sends a letter now and then.
    let _deaf = connect(&whole.repeat(1500));
    let mut slow = connect(half);
    wait_for("the timeouts", || {
        let _ = slow.write_all(b"a");
        (sockets() <= before && is_closed(&slow)).then_some(())
    });
    assert!(idle.iter().all(is_closed));
}

#[test]
fn each_viewer_gets_the_size_that_it_asks_for() {
    let scratch = walk();
    scratch.clip("wide.mp4", 30);
    let served = Served::start(&scratch, "wide.mp4 --realtime --loop", &[]);
    served.wait_for_metric("frames_processed_total", |frames| frames > 0.0);
    std::thread::scope(|scope| {
        for size in [160, 240, 320] {
            let served = &served;
            scope.spawn(move || {
                let mut number = 0;
                for _ in 0..10 {
                    let path = format!("/picture?source=wide&size={size}&after={number}");
                    let reply = wait_for("a picture", || {
                        Some(served.get(&path)).filter(|it| it.status == 200)
                    });
                    assert_eq!(image::load_from_memory(&reply.body).unwrap().width(), size);
                    let mut lines = reply.head.lines();
                    let given =
                        lines.find_map(|it| it.strip_prefix("x-picture-number: ")?.parse().ok());
                    assert!(given > Some(number));
                    number = given.unwrap();
                }
            });
        }
    });
}
