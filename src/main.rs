//! The `framepipe` command.

fn main() {
    framepipe::cli::exit(framepipe::cli::main(std::env::args_os()))
}
