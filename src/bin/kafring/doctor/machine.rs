//! Checks of the machine. Each takes the facts as arguments, so that the unhappy cases can be tested anywhere.

use std::collections::BTreeSet;
use std::{fs, io};

use anyhow::Result;
use indicatif::HumanBytes;
use io_uring::{IoUring, Probe, opcode};
use kafring::{Builder, Error, IoDriver};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::quota::cpu_limit;
use super::trial::{Started, start_shards};
use super::{Check, Status};
use crate::cores::{cpuset, list};
use crate::settings::{cores_in_effect, in_effect, number_in_effect};

/// The first whose rings can wait with a timeout.
const KERNEL_MIN: (u32, u32) = (5, 11);
/// glommio refuses to start below the first. The second is for an executor's three rings, each with 64 KiB of
/// buffers, and for the shard's own.
const LOCKED_BYTES_MIN: u64 = 512 << 10;
const LOCKED_BYTES_PER_SHARD: u64 = 256 << 10;

pub fn check(builder: &Builder) -> Result<Vec<Check>> {
    let shards = number_in_effect(builder, "shards")?;
    let restrictions = Restrictions {
        is_disabled: numbers_in("/proc/sys/kernel/io_uring_disabled").first().is_some_and(|&level| level > 0),
        has_seccomp: fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("Seccomp:\t2")),
    };
    let socket_limits = SocketLimits {
        tuned_max: numbers_in("/proc/sys/net/ipv4/tcp_wmem").last().copied(),
        settable_max: numbers_in("/proc/sys/net/core/wmem_max").last().copied(),
    };
    let send_buffer = number_in_effect(builder, "send.buffer.bytes").ok();
    // First, while the rings of the trial do not yet count against the limits.
    let (ring, driver) = (probe_ring(), in_effect(builder, "io.driver"));
    let (is_demanded, is_automatic) = (driver.as_deref() == Some("io_uring"), driver.as_deref() == Some("auto"));
    let kernel = kernel(&rustix::system::uname().release().to_string_lossy());
    let expects_ring = ring.is_ok() && (is_demanded || is_automatic && kernel.status == Status::Ok);
    let is_ring_missing = ring.is_err() && is_demanded;
    let started = start_shards(builder);
    let lacks_something = started.as_ref().map_or(true, |started| started.executors.is_err());
    let mut checks = vec![
        kernel,
        io_uring(ring, restrictions, is_demanded),
        locked_memory(getrlimit(Resource::Memlock).current, shards as u64, expects_ring && lacks_something),
        cores(&cpuset(), cpu_limit(), &cores_in_effect(builder)?, shards, started.as_ref().err()),
        socket_buffers(socket_limits, send_buffer, number_in_effect(builder, "max.request.size")?),
    ];
    if !is_ring_missing && !matches!(started, Err(Error::CoreUnavailable { .. })) {
        checks.push(trial(started, shards, expects_ring));
    }
    Ok(checks)
}

/// Empty if there is no such file, as on an older kernel.
fn numbers_in(path: &str) -> Vec<u64> {
    fs::read_to_string(path).unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn kernel(release: &str) -> Check {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let (major, minor) = KERNEL_MIN;
    let status = match version < KERNEL_MIN {
        true => Status::Warning(format!("use Linux {major}.{minor} or later; before that, shards choose epoll")),
        false => Status::Ok,
    };
    Check { subject: "kernel".into(), finding: format!("Linux {release}"), status }
}

#[derive(Clone, Copy, Default)]
struct Restrictions {
    is_disabled: bool,
    has_seccomp: bool,
}

/// Whether zero-copy sends are there too.
fn probe_ring() -> io::Result<bool> {
    let mut probe = Probe::new();
    let ring = IoUring::new(2)?;
    ring.submitter().register_probe(&mut probe)?;
    if !ring.params().is_feature_ext_arg() {
        return Err(Errno::OPNOTSUPP.into());
    }
    Ok(probe.is_supported(opcode::SendMsgZc::CODE))
}

fn io_uring(ring: io::Result<bool>, restrictions: Restrictions, is_demanded: bool) -> Check {
    let subject = "io_uring".into();
    let error = match ring {
        Ok(has_zero_copy) => {
            let finding = format!("available, {} zero-copy sends", if has_zero_copy { "with" } else { "without" });
            return Check { subject, finding, status: Status::Ok };
        }
        Err(error) => error,
    };
    let advice = match Errno::from_io_error(&error) {
        Some(Errno::NOMEM) => "raise the limit on locked memory",
        Some(Errno::MFILE) => "raise the limit on open files",
        Some(Errno::PERM) if restrictions.is_disabled => "run sysctl -w kernel.io_uring_disabled=0",
        Some(Errno::PERM | Errno::NOSYS) if restrictions.has_seccomp => {
            "allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile; Docker's default forbids them"
        }
        Some(Errno::PERM | Errno::ACCESS) => "allow io_uring in the SELinux or AppArmor policy",
        _ => "use a recent kernel that was built with CONFIG_IO_URING",
    };
    let (finding, status) = match is_demanded {
        true => (format!("{error}, but io.driver demands it"), Status::Failure(advice.into())),
        false => (format!("{error}, so shards run on epoll"), Status::Warning(advice.into())),
    };
    Check { subject, finding, status }
}

/// What counts against the limit depends on the kernel and the user, so only the trial can say that it `matters`.
fn locked_memory(limit: Option<u64>, shards: u64, matters: bool) -> Check {
    let needed = LOCKED_BYTES_MIN.max(shards * LOCKED_BYTES_PER_SHARD);
    let roomy = (2 * needed).max(8 << 20);
    let status = match matters && limit.is_some_and(|limit| limit < needed) {
        true => Status::Warning(format!(
            "the shards' rings and executors need {}: run ulimit -l {}, or set LimitMEMLOCK={roomy} in systemd or \
             --ulimit memlock={roomy} in Docker",
            HumanBytes(needed),
            roomy >> 10
        )),
        false => Status::Ok,
    };
    let finding = limit.map_or("no limit".into(), |bytes| format!("at most {}", HumanBytes(bytes)));
    Check { subject: "locked memory".into(), finding, status }
}

/// `quota` is how many cores' worth of time the cgroup may use. A chosen core may lie outside `cpuset`, as an isolated
/// one does, so only a `refusal` to start there fails.
fn cores(cpuset: &[usize], quota: Option<f64>, chosen: &[usize], shards: usize, refusal: Option<&Error>) -> Check {
    let usable = BTreeSet::from_iter(if chosen.is_empty() { cpuset } else { chosen }).len();
    let status = if let Some(Error::CoreUnavailable { core, setting, .. }) = refusal {
        Status::Failure(format!("the setting {setting} names {core}; choose among these, or widen the cpuset"))
    } else if shards > usable {
        let remedy = if chosen.is_empty() { "widen the cpuset" } else { "name more cores" };
        Status::Warning(format!("{shards} shards would share cores; set shards={usable}, or {remedy}"))
    } else if quota.is_some_and(|quota| quota < shards as f64) {
        Status::Warning(format!("a throttled shard stalls all its partitions; raise the CPU limit to {shards} or more"))
    } else {
        Status::Ok
    };
    let quota = quota.map_or(String::new(), |quota| format!(", with a CPU limit of {quota:.2}"));
    Check { subject: "cpuset".into(), finding: format!("{}{quota}", list(cpuset)), status }
}

fn trial(started: Result<Started, Error>, shards: usize, expects_ring: bool) -> Check {
    let (finding, status) = match started {
        Err(error) => ("cannot start".into(), Status::Failure(error.to_string())),
        Ok(Started { driver: IoDriver::IoUring, executors }) => (
            format!("{shards} started on io_uring"),
            executors.map_or_else(|error| Status::Warning(error.to_string()), |()| Status::Ok),
        ),
        Ok(_) if expects_ring => (
            format!("{shards} started, but not all got a ring, so some run on epoll"),
            Status::Warning("raise the limits on locked memory (ulimit -l) and open files (ulimit -n)".into()),
        ),
        Ok(_) => (format!("{shards} started on epoll"), Status::Ok),
    };
    Check { subject: "shards".into(), finding, status }
}

/// How large a send buffer may become by the kernel's own tuning, and by request.
#[derive(Clone, Copy)]
struct SocketLimits {
    tuned_max: Option<u64>,
    settable_max: Option<u64>,
}

fn socket_buffers(limits: SocketLimits, requested: Option<usize>, request_bytes: usize) -> Check {
    let size = |bytes: usize| HumanBytes(bytes as u64);
    let (finding, advice) = match (requested, limits.settable_max, limits.tuned_max) {
        (Some(bytes), Some(max), _) if bytes as u64 > max => (
            format!("send.buffer.bytes asks for {}, but the kernel allows {}", size(bytes), HumanBytes(max)),
            Some(format!("remove that setting, or run sysctl -w net.core.wmem_max={bytes}")),
        ),
        (Some(bytes), ..) => (
            format!("send.buffer.bytes fixes them at {}", size(bytes)),
            (bytes < request_bytes)
                .then(|| "that is less than one request; remove the setting, and the kernel tunes them".into()),
        ),
        (None, _, Some(max)) => (
            format!("the kernel tunes them, up to {}", HumanBytes(max)),
            (max < request_bytes as u64).then(|| {
                format!(
                    "that is less than one request; run sysctl -w net.ipv4.tcp_wmem='4096 16384 {}'",
                    4 * request_bytes
                )
            }),
        ),
        (None, _, None) => ("the kernel tunes them, and does not show its limit".into(), None),
    };
    Check { subject: "socket buffers".into(), finding, status: advice.map_or(Status::Ok, Status::Warning) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_says(check: Check, mark: &str, words: &str) {
        let text = check.to_string();
        assert!(text.starts_with(mark) && text.contains(words), "{text}");
    }

    #[test]
    fn kernel_versions_compare_as_numbers() {
        assert_says(kernel("5.4.0-150-generic"), "WARN", "5.11 or later");
        assert_says(kernel("6.1.0"), "ok", "Linux 6.1.0");
    }

    #[test]
    fn a_refused_ring_names_what_refused_it() {
        let refused = |errno: Errno, restrictions, is_demanded| io_uring(Err(errno.into()), restrictions, is_demanded);
        let none = Restrictions::default();
        assert_says(refused(Errno::PERM, Restrictions { has_seccomp: true, ..none }, false), "WARN", "seccomp");
        assert_says(
            refused(Errno::PERM, Restrictions { is_disabled: true, ..none }, true),
            "FAIL",
            "io_uring_disabled=0",
        );
        assert_says(refused(Errno::NOMEM, none, false), "WARN", "locked memory");
        assert_says(refused(Errno::NOSYS, none, false), "WARN", "CONFIG_IO_URING");
    }

    #[test]
    fn limits_are_judged_against_the_settings() {
        assert_says(locked_memory(Some(1 << 20), 4, true), "ok", "1.00 MiB");
        assert_says(locked_memory(Some(1 << 20), 5, true), "WARN", "need 1.25 MiB");
        assert_says(locked_memory(Some(64 << 10), 1, true), "WARN", "ulimit -l 8192");
        assert_says(locked_memory(Some(64 << 10), 1, false), "ok", "64.00 KiB");
        assert_says(cores(&[0], None, &[1, 2], 2, None), "ok", "0");
        assert_says(cores(&[0, 1], None, &[], 3, None), "WARN", "shards=2");
        assert_says(cores(&[0, 1], None, &[1], 2, None), "WARN", "name more cores");
        assert_says(cores(&[0, 1], Some(0.5), &[], 1, None), "WARN", "CPU limit of 0.50");
        assert_says(trial(Ok(Started { driver: IoDriver::Epoll, executors: Ok(()) }), 2, true), "WARN", "not all");

        let limits = SocketLimits { tuned_max: Some(4 << 20), settable_max: Some(212_992) };
        assert_says(socket_buffers(limits, None, 1 << 20), "ok", "4.00 MiB");
        assert_says(socket_buffers(limits, None, 8 << 20), "WARN", "tcp_wmem");
        assert_says(socket_buffers(limits, Some(1 << 20), 1 << 20), "WARN", "wmem_max=1048576");
        assert_says(socket_buffers(limits, Some(1 << 17), 1 << 20), "WARN", "less than one request");
    }
}
