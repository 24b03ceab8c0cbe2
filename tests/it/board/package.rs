//! What the `.deb` holds for the machine that it is built on.

use framepipe::Config;
use framepipe::config::BackendChoice;

use crate::support::Scratch;

/// Runs `setup`, and then one of the script's own functions.
fn call(scratch: &Scratch, setup: &str, function: &str) -> String {
    let root = env!("CARGO_MANIFEST_DIR");
    let own = format!("sed -n '/^{function}()/,/^}}/p' scripts/package");
    scratch.write("call.sh", format!("{setup}\ncd '{root}'\neval \"$({own})\"\n{function}"));
    String::from_utf8(scratch.sh("bash -e call.sh")).unwrap()
}

#[test]
fn it_depends_on_what_a_board_needs_for_its_gpu_and_decoder() {
    let dpkg = "dpkg-query() { printf 'installed %s\\n' libnvinfer10 libnvinfer-dev nvidia-l4t-core \
                nvidia-l4t-dla-compiler nvidia-l4t-gstreamer; echo not-installed libnvinfer8; }";
    let depends = call(&Scratch::new(), dpkg, "gpu_libraries");
    assert_eq!(depends, ", libnvinfer10, nvidia-l4t-dla-compiler, nvidia-l4t-gstreamer");
}

#[test]
fn its_service_insists_on_the_gpu_where_it_was_built_for_one() {
    let scratch = Scratch::new();
    let binary = format!("binary='{}'", scratch.command("").get_program().display());
    scratch.write("service.toml", call(&scratch, &binary, "service_config"));
    let expected = if cfg!(tensorrt) { BackendChoice::Tensorrt } else { BackendChoice::Auto };
    assert_eq!(Config::load(&scratch.path("service.toml")).unwrap().backend, expected);
}
