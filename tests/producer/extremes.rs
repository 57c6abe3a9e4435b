//! Settings at the far ends that Java allows.

use std::time::Duration;

use kafring::{IoDriver, Properties, Record};

use super::support::{Rig, on_both_drivers};

on_both_drivers!(every_wait_may_be_for_ever, requests_may_be_allowed_more_than_there_is_memory);

/// The small buffer makes sends wait for memory.
fn every_wait_may_be_for_ever(driver: IoDriver) {
    let mut for_ever = Properties::new();
    for name in ["metadata.max.age.ms", "connections.max.idle.ms", "socket.connection.setup.timeout.ms"] {
        for_ever.set(name, i64::MAX);
    }
    let rig = Rig::new(driver, 1, 1);
    let (producer, topic) = rig.open(|b| {
        let b = b.max_block(Duration::MAX).delivery_timeout(Duration::MAX).request_timeout(Duration::MAX);
        b.api_timeout(Duration::MAX).buffer_memory(16 << 10).properties(&for_ever).unwrap()
    });
    for number in 0..10_000u64 {
        topic.send(Record::new(number)).wait().unwrap();
    }
    producer.close(Duration::MAX).wait().unwrap();
    assert_eq!(rig.numbers(0), Vec::from_iter(0..10_000));
}

fn requests_may_be_allowed_more_than_there_is_memory(driver: IoDriver) {
    for bytes in [100 << 20, i32::MAX as usize] {
        let rig = Rig::new(driver, 1, 1);
        let (_producer, topic) = rig.open(|b| b.buffer_memory(512 << 10).max_request_size(bytes));
        topic.send(Record::new(vec![0; 400 << 10])).wait().unwrap().wait().unwrap();
        let error = topic.send(Record::new(vec![0; 600 << 10])).wait().unwrap_err();
        assert!(error.to_string().contains("buffer.memory"), "{error}");
    }
}
