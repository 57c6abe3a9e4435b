//! The `kafring` binary, run as users run it, against the embedded broker.

pub mod support;

mod broker;
mod consume;
mod doctor;
mod doctor_machine;
mod firehose;
mod firehose_load;
mod firehose_questions;
mod produce;
mod produce_failures;
mod produce_formats;
mod produce_recovery;
mod spool;
mod transactions;
mod verify;
