//! Tests that run the binary and the public library as users do. They form one program, which
//! links once.

mod support;

mod alerts;
mod bad_input;
mod board;
mod cameras;
mod chains;
mod command_line;
mod compatibility;
mod control;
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
mod photos;
mod real_models;
mod regions;
mod reid;
mod reports;
mod run;
mod search;
mod skipping;
mod store;
mod unattended;
