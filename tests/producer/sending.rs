use kafring::{Acks, Compression, IoDriver, Record};

use crate::support::{PATIENCE, Rig, eventually, numbered, on_both_drivers};

on_both_drivers!(every_codec_and_acks_level_arrives_in_order);

fn every_codec_and_acks_level_arrives_in_order(driver: IoDriver) {
    let codecs = [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];
    for (compression, acks) in
        codecs.into_iter().flat_map(|codec| [Acks::None, Acks::Leader, Acks::All].map(|acks| (codec, acks)))
    {
        let rig = Rig::new(driver, 2, 3);
        let (producer, topic) = rig.open(|b| b.shards(2).compression(compression).acks(acks).buffer_memory(1 << 20));
        let value = |n: u64| numbered(n, if n.is_multiple_of(500) { 200_000 } else { 8 + n as usize % 300 });
        for n in 0..3_000 {
            topic.send(Record::new(value(n)).partition(n as u32 % 3)).wait().unwrap();
        }
        producer.close(PATIENCE).wait().unwrap();
        eventually(|| rig.broker.counts().records == 3_000);
        for partition in 0..3 {
            let expected: Vec<_> = (u64::from(partition)..3_000).step_by(3).map(value).collect();
            assert!(rig.values(partition) == expected, "{compression:?}, {acks:?}");
        }
        assert_eq!(producer.metrics().total().buffer_bytes_used, 0);
    }
}
