//! What `doctor` says of the machine is what a producer meets there.

use std::process::Command;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::support::*;

/// The report, and whether it passed.
fn doctor_under(limit: &str, arguments: &str) -> (String, bool) {
    let line = format!("ulimit {limit} && exec \"$0\" doctor {arguments}");
    let output = Command::new("sh").args(["-c", &line, env!("CARGO_BIN_EXE_kafring")]).output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), output.status.success())
}

#[test]
fn a_core_that_the_command_does_not_start_on_passes_if_a_shard_can_go_there() {
    let allowed = sched_getaffinity(None).unwrap();
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    let confined = std::thread::spawn(move || {
        let mut first = CpuSet::new();
        first.set(cores[0]);
        sched_setaffinity(None, &first).unwrap();
        kafring(&format!("doctor -X cores={}", cores[cores.len() - 1])).run().succeeds().stdout()
    });
    assert_has(&confined.join().unwrap(), &["1 started on io_uring"]);
}

#[test]
fn a_control_core_that_is_not_there_fails() {
    let report = kafring("doctor -X control.cores=4095").run().fails_with(&["1 of the checks failed"]).stdout();
    assert_has(&report, &["FAIL  cpuset", "control.cores names 4095"]);
}

#[test]
fn limits_count_only_where_they_stand_in_the_way() {
    let (report, has_passed) = doctor_under("-n 6", "");
    assert!(!has_passed);
    assert_has(&report, &["FAIL  shards", "ulimit -n"]);

    let (report, has_passed) = doctor_under("-l 256", "-X io.driver=epoll");
    assert!(has_passed);
    assert_has(&report, &["ok    locked memory", "ok    shards          1 started on epoll"]);

    #[cfg(target_env = "gnu")]
    assert_has(&doctor_under("-l 256", "").0, &["WARN", "locked memory"]);
}
