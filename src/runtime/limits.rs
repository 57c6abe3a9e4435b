//! The limits that the system sets for a process, and which of them lies behind an error.

use std::io;

/// Words to follow the error that `action` met, if a limit explains it.
pub(crate) fn limit_behind(action: &str, cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EMFILE) => "; raise the limit on open files (ulimit -n)",
        Some(libc::ENFILE) => "; raise the system's limit on open files (sysctl fs.file-max)",
        Some(libc::ENOMEM) if action.contains("io_uring") => "; raise the limit on locked memory (ulimit -l)",
        Some(libc::ENOMEM) if action.contains("allocate") => "; lower it, or raise the limit on memory (ulimit -v)",
        Some(libc::EAGAIN) if action.contains("thread") => {
            "; raise the limit on threads (ulimit -u, or the cgroup's pids.max)"
        }
        _ => "",
    }
}

/// For an error that travels on without its action.
pub(super) fn naming_limit(action: &str, cause: io::Error) -> io::Error {
    match limit_behind(action, &cause) {
        "" => cause,
        advice => io::Error::new(cause.kind(), format!("{cause}{advice}")),
    }
}
