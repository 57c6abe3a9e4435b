//! kafring against librdkafka's mock cluster, which those who come from rust-rdkafka have in their own tests.
//!
//! The mock checks sequences only in transactions, and shows consumers the records of aborted ones. So these tests ask
//! whether the two understand each other, and leave the guarantees to the simulation and to Apache Kafka.

mod faults;
mod produce;
mod support;
mod transactions;
