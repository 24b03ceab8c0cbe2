//! The `framepipe` command.

fn main() -> std::process::ExitCode {
    framepipe::cli::main(std::env::args_os()).into()
}
