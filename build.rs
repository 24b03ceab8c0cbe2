//! Tells the tests what they can run.

fn main() {
    println!("cargo::rerun-if-env-changed=FRAMEPIPE_CORPUS");
    if std::env::var_os("FRAMEPIPE_CORPUS").is_some_and(|path| !path.is_empty()) {
        println!("cargo::rustc-cfg=corpus");
    }
}
