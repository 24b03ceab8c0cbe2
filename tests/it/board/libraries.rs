//! Getting and loading the libraries that a run needs, on an old system.

use crate::outputs::{RUN, walk};

#[test]
fn pip_9_is_kept_from_refusing_the_wheel_for_its_own_python() {
    let scratch = walk();
    scratch.sh("mkdir -p site/pip/utils; touch site/pip/utils/__init__.py");
    // As in pip 9.0.1, the index has its own name for the check, and both are called.
    scratch.write("site/pip/__init__.py", "__version__ = '9.0.1'");
    scratch.write("site/pip/utils/packaging.py", "def check_requires_python(_): return False");
    scratch.write("site/pip/index.py", "from pip.utils.packaging import check_requires_python");
    scratch.write(
        "site/pip/__main__.py",
        "import sys\nfrom pip import index\nfrom pip.utils import packaging\n\
         fits = all(part.check_requires_python('>=3.11') for part in (index, packaging))\n\
         sys.exit('would ' + sys.argv[1] if fits else 'No matching distribution')",
    );
    let mut command = scratch.command(&format!("{RUN} walk.mp4"));
    command.env("PYTHONPATH", scratch.path("site")).env("FRAMEPIPE_CACHE", "cache");
    scratch.start(command.env_remove("ORT_DYLIB_PATH")).wait().ends(1, &["would download"]);
}

#[test]
fn a_plugin_that_does_not_load_is_not_called_missing() {
    let scratch = walk();
    // Every plugin is linked into a folder of our own, where one is then spoilt behind the
    // registry's back: it keeps its size and its date.
    scratch.sh(r#"mkdir plugins; from=$(pkg-config --variable=pluginsdir gstreamer-1.0)
        for name in coreelements app typefindfunctions isomp4 videoparsersbad libav; do
            ln -s "$from/libgst$name.so" plugins
        done; cp "$from/libgstplayback.so" plugins"#);
    let run = || {
        let mut command = scratch.command(&format!("{RUN} walk.mp4"));
        command.env("GST_PLUGIN_SYSTEM_PATH_1_0", scratch.path("plugins"));
        scratch.start(command.env("GST_REGISTRY_1_0", scratch.path("registry"))).wait()
    };
    run().success();
    scratch.sh("cd plugins; touch -r libgstplayback.so ../date
        printf junk | dd of=libgstplayback.so conv=notrunc; touch -r ../date libgstplayback.so");
    run().ends(1, &["parsebin is installed but does not load", "invalid ELF header"]);
}

#[test]
#[cfg_attr(not(target_arch = "aarch64"), ignore = "only aarch64 runs out of static TLS")]
fn the_libraries_that_need_static_tls_are_loaded_before_onnx_runtime() {
    let scratch = walk();
    let mut command = scratch.command("inspect spotter.onnx");
    let said = scratch.start(command.env("LD_DEBUG", "files")).wait().success().stderr;
    let place = |library| said.find(&format!("file={library}")).expect(library);
    assert!(
        place("libgomp.so.1").max(place("libGLdispatch.so.0"))
            < said.find("libonnxruntime").unwrap()
    );
}

#[test]
fn setup_installs_the_dla_compiler_where_tensorrt_needs_it() {
    let scratch = walk();
    // The script's own function, with an apt that has every package and only says what it is asked for.
    let apt = r#"say() { :; }; apt_update() { :; }; apt-cache() { :; }; is_installed() { false; }
        candidate() { echo 1; }; apt_install() { echo "$@"; }
        eval "$(sed -n '/^install_jetpack_packages()/,/^}/p' "$1")"; install_jetpack_packages "$2""#;
    scratch.write("setup.sh", apt);
    let setup = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/setup");
    for (release, is_needed) in [("32.7", false), ("35.5", false), ("36.4", true)] {
        let asked = scratch.sh(&format!("bash -e setup.sh '{setup}' {release}"));
        let asked = String::from_utf8(asked).unwrap();
        assert_eq!(asked.contains("nvidia-l4t-dla-compiler"), is_needed, "{release}: {asked}");
    }
}
