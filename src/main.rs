//! The `framepipe` command.

use std::io::Write;

fn main() {
    let status = framepipe::cli::main(std::env::args_os());
    let _ = std::io::stdout().flush();
    // Every file is finished by now. NVIDIA's exit handlers would only free what the system frees anyway.
    signal_hook::low_level::exit(status.into());
}
