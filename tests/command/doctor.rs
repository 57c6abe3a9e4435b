use crate::support::*;

#[test]
fn checks_the_machine() {
    let report = kafring("doctor").run().succeeds().stdout();
    assert_has(&report, &["kernel", "io_uring", "locked memory", "cpuset", "socket buffers"]);
}

#[test]
fn fails_on_settings_that_this_machine_cannot_meet() {
    let report = kafring("doctor -X cores=4095").run().fails_with(&["1 of the checks failed"]).stdout();
    assert_has(&report, &["FAIL  cpuset", "names 4095"]);
}
