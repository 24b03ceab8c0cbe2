//! Tests that run the binary and the public library as users do. They form one program, which
//! links once.

mod support;

mod bad_input;
mod board;
mod cameras;
mod command_line;
mod compatibility;
mod counting;
mod families;
mod formats;
mod gpu;
mod jetson;
mod library;
mod live_page;
mod media_files;
mod mqtt;
mod outputs;
mod real_models;
mod regions;
mod run;
