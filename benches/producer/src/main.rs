//! kafring's driver for the comparison's floods, as a program of its own, like each peer's.
//!
//! A process's peak memory counts its code, and the comparison's own program also holds a broker, a consumer and the
//! floors.

#[allow(dead_code, unused_imports, reason = "each driver uses a part")]
#[path = "../../compare/driver/mod.rs"]
mod driver;
#[allow(dead_code, reason = "the comparison's own program uses the rest")]
#[path = "../../compare/subprocesses/producer/sending/mod.rs"]
mod sending;

fn main() {
    let job = &driver::Job::from_arguments();
    let producer =
        sending::builder(job, &job.bootstrap).properties(&sending::given_settings()).unwrap().build().unwrap();
    sending::drive(job, &producer, producer.topic(&job.topic).wait().unwrap());
}
