//! For tests that change or measure their whole process.

use std::process::Command;
use std::{env, fs, thread};

const MARK: &str = "KAFRING_TEST_IS_ALONE";

/// Starts this program again for the calling test only, and runs `test` there. Nothing may panic on any thread.
pub fn in_own_process(test: impl FnOnce()) {
    if env::var_os(MARK).is_some() {
        return test();
    }
    let name = thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args(["--exact", &name, "--nocapture"]).env(MARK, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains("1 passed") && !printed.contains("panicked"), "{printed}");
}

pub fn open_descriptors() -> usize {
    // Less the one that reads the folder.
    fs::read_dir("/proc/self/fd").unwrap().count() - 1
}

/// One line of the status of each thread whose name starts with `name`.
pub fn status_of_threads(name: &str, field: &str) -> Vec<String> {
    let value = |status: &str, field: &str| {
        status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned())).unwrap()
    };
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let statuses = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok());
    statuses.filter(|status| value(status, "Name").starts_with(name)).map(|status| value(&status, field)).collect()
}
