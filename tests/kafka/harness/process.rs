//! Child processes, directories and ports that never outlive this process, even if it is killed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, mpsc};
use std::{io, thread};

use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

/// A child that is killed when this is dropped or when this process ends.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    pub fn spawn(mut command: Command) -> Process {
        type Order = (Command, mpsc::Sender<io::Result<Child>>);
        // The kernel sends the death signal when the parent *thread* ends, so the parent is one that never does.
        static PARENT: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
            let (sender, orders) = mpsc::channel::<Order>();
            thread::spawn(move || orders.iter().for_each(|(mut command, reply)| drop(reply.send(command.spawn()))));
            sender
        });

        let program = command.get_program().to_owned();
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let (reply, child) = mpsc::channel();
        PARENT.send((command, reply)).unwrap();
        Process(child.recv().unwrap().unwrap_or_else(|error| cannot_run(Path::new(&program), &error)))
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.id(), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A child that answers each line of its stdin with one line on its stdout.
#[derive(Debug)]
pub struct Dialogue {
    pub process: Process,
    replies: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn spawn(mut command: Command) -> Dialogue {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(command);
        Dialogue { replies: BufReader::new(process.0.stdout.take().unwrap()), process }
    }

    /// `None` if the child has ended.
    pub fn ask(&mut self, line: &str) -> Option<String> {
        self.process.0.stdin.as_mut()?.write_all(format!("{line}\n").as_bytes()).ok()?;
        (&mut self.replies).lines().next()?.ok()
    }
}

/// Runs `command` to its end, and returns its stdout.
#[track_caller]
pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| cannot_run(Path::new(command.get_program()), &error));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    output.stdout
}

fn cannot_run(program: &Path, error: &io::Error) -> ! {
    panic!("cannot run {}: {error}; scripts/test installs what the tests need", program.display())
}

/// A temporary directory, removed by a shell that waits for this end of a pipe to close.
#[derive(Debug)]
pub struct Scratch {
    pub path: PathBuf,
    janitor: Child,
}

impl Scratch {
    pub fn new() -> Scratch {
        let path = tempfile::Builder::new().prefix("kafring-").tempdir().unwrap().keep();
        let mut shell = Command::new("sh");
        // A killed broker may still add a file while the first `rm` runs.
        shell.args(["-c", r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#]).arg(&path);
        // In a group of its own, it outlives Ctrl-C.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Scratch { path, janitor: shell.spawn().unwrap() }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}

/// A free loopback port. It lies below the kernel's range for outgoing connections, so that none of those takes it
/// while its node is down.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..20_000)));
    std::iter::repeat_with(|| 12_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16)
        .take(20_000)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("no loopback port is free")
}
