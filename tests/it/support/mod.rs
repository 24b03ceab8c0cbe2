//! A scratch folder with the binary, generated fixtures, and ways to read what a run wrote.

pub mod mediamtx;
pub mod onnx;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

/// Long enough for a busy machine; only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(300);

/// A file of real data. Tests that call this carry `#[cfg_attr(not(corpus), ignore = "...")]`.
pub fn corpus(path: &str) -> String {
    let root = std::env::var_os("FRAMEPIPE_CORPUS").expect("FRAMEPIPE_CORPUS is not set");
    let path = fs::canonicalize(Path::new(&root).join(path)).expect("the corpus lacks a file");
    path.to_str().unwrap().to_owned()
}

/// Polls until `ready` gives a value.
pub fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A port on loopback that nothing listens on now.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The complete lines of JSON Lines text.
pub fn json_lines(text: &str) -> Vec<Value> {
    let complete = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    complete.map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// A temporary working folder.
pub struct Scratch {
    dir: tempfile::TempDir,
    runs: AtomicUsize,
}

impl Scratch {
    pub fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), runs: AtomicUsize::new(0) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// The file's text, which is empty until the file exists.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).expect(name)
    }

    /// Runs a shell command that must succeed, and returns its stdout.
    pub fn sh(&self, script: &str) -> Vec<u8> {
        let output = self.program("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Writes an H.264 test pattern of 320x180 at 30 frames/s.
    pub fn clip(&self, name: &str, frames: u32) {
        self.sh(&format!(
            "ffmpeg -v error -f lavfi -i testsrc2=s=320x180:r=30 -frames:v {frames} \
             -c:v libx264 -preset ultrafast -g 30 -pix_fmt yuv420p '{name}'"
        ));
    }

    /// Any program, to be run in this folder.
    pub fn program(&self, name: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.dir.path()).stdin(Stdio::null());
        command
    }

    /// The binary with `args` split at spaces; add any that hold spaces with `arg`.
    /// `FRAMEPIPE_BINARY` names it where the tests run away from the build folder.
    pub fn command(&self, args: &str) -> Command {
        let binary = std::env::var_os("FRAMEPIPE_BINARY");
        let mut command = self.program(binary.unwrap_or(env!("CARGO_BIN_EXE_framepipe").into()));
        // With no address to fetch from, `auto` is DETR on every machine.
        command.args(args.split_whitespace()).env("FRAMEPIPE_YOLOX_MIRROR", "none");
        command
    }

    /// The binary with `args`, started by `wrapper`, which is a program and its own arguments.
    pub fn command_under(&self, wrapper: &[&str], args: &str) -> Command {
        let (mut outer, inner) = (self.program(wrapper[0]), self.command(args));
        outer.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args());
        outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        outer
    }

    /// Starts `command` with its stdout and stderr going to files in this folder.
    pub fn start(&self, command: &mut Command) -> Running {
        let run = self.runs.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|stream| self.path(&format!(".{run}.{stream}")));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Running { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Runs the binary to its end.
    pub fn run(&self, args: &str) -> Outcome {
        self.start(&mut self.command(args)).wait()
    }
}

/// A folder with `model.onnx`.
pub fn with_model(model: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("model.onnx", model);
    scratch
}

/// A process that is killed if the test ends first.
pub struct Running {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal by name, such as `INT`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn wait(mut self) -> Outcome {
        let status = wait_for("the process to end", || self.child.try_wait().unwrap());
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // A test that gives up waiting cannot say why, but the process's last words may.
        if std::thread::panicking() {
            eprintln!("process {} ended with {:?}", self.id(), self.child.try_wait());
            for stream in [&self.stdout, &self.stderr] {
                let bytes = fs::read(stream).unwrap_or_default();
                eprint!("{}", String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(2000)..]));
            }
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a process ended.
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> Self {
        self.ends(0, &[])
    }

    /// Asserts the exit code, and that stderr holds each of `words`.
    #[track_caller]
    pub fn ends(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "no `{word}` in: {}", self.stderr);
        }
        self
    }

    /// The results on stdout.
    pub fn results(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

/// The results without `latency_ms`, which differs from run to run.
pub fn steady(mut results: Vec<Value>) -> Vec<Value> {
    results.iter_mut().for_each(|result| result["latency_ms"] = Value::Null);
    results
}
