//! Replies that come at moments, or with contents, that a broker cannot be made to give.

use std::sync::Arc;

use bytes::BytesMut;
use kafka_protocol::messages::fetch_response::{AbortedTransaction, FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::{ApiKey, FetchResponse};
use kafka_protocol::protocol::Encodable;
use kafka_protocol::records::{Compression, Record, RecordBatchEncoder, RecordEncodeOptions, TimestampType};
use uuid::Uuid;

use super::partition::{Need, Partition};
use super::partitions::Partitions;
use super::session::FetchSession;
use super::unpacker::Unpacker;
use crate::consumer::message::{Delivery, Layout, Reading, UserInbox};
use crate::consumer::partition::{Position, Start, TopicPartition};
use crate::consumer::settings::{ConsumerSettings, Isolation};
use crate::protocol::{Address, Leader, Reply, TopicMetadata, topic_name};
use crate::runtime::sync::Doorbell;
use crate::runtime::{BufferPool, Instant};

const PRODUCER: i64 = 7;

/// One partition, which is read from offset 0 and led by node 0.
struct Rig {
    settings: Arc<ConsumerSettings>,
    partitions: Partitions,
    session: FetchSession,
    user: Arc<UserInbox>,
    now: Instant,
}

impl Rig {
    fn new(isolation: Isolation) -> Self {
        let (settings, user) =
            (Arc::new(ConsumerSettings { isolation, ..ConsumerSettings::new("") }), Arc::new(UserInbox::new()));
        let pool = BufferPool::new(1 << 16, Arc::new(Doorbell::new(|| ()))).unwrap();
        let unpacker = Unpacker::new(&settings, pool, user.clone());
        let mut partitions = Partitions::new(settings.clone(), unpacker, fastrand::Rng::with_seed(0));
        let reading = Reading { slot: 0, serial: 1 };
        partitions.start(Partition::new(TopicPartition::new("t", 0), reading, Start::Offset(0), Some(Position::at(0))));
        let mut rig = Self { settings, partitions, session: FetchSession::default(), user, now: Instant::now() };
        rig.elect(0, 0);
        rig
    }

    fn elect(&mut self, node: i32, epoch: i32) {
        let topic = TopicMetadata { name: "t".into(), id: Uuid::nil(), leaders: Ok(vec![Leader::new(node, epoch)]) };
        let brokers = [0, 1].map(|node| (node, Address::advertised("broker", 9092 + node).unwrap())).into();
        self.partitions.set_layout(Arc::new(Layout { request: 1, brokers, topics: [("t".into(), topic)].into() }));
    }

    /// Who is to be asked what, if that may have changed.
    fn route(&mut self) -> Option<(i32, Need)> {
        let mut last = None;
        self.partitions.route(self.now, |_, _, question| last = question);
        self.session.set(0, last);
        last.map(|question| (question.node, question.need))
    }

    #[track_caller]
    fn fetch(&mut self, node: i32, offset: i64) {
        assert!(self.route() == Some((node, Need::Records(offset))));
        self.session.plan(false);
    }

    /// Returns the offsets that the user gets.
    fn answer(&mut self, data: PartitionData) -> Vec<i64> {
        let topic = FetchableTopicResponse::default().with_topic(topic_name("t")).with_partitions(vec![data]);
        let (mut body, version) = (BytesMut::new(), 12);
        FetchResponse::default().with_responses(vec![topic]).encode(&mut body, version).unwrap();
        let reply = Reply { key: ApiKey::Fetch, version, body: body.freeze() };
        assert_eq!(self.partitions.handle_fetch(reply, false, &mut self.session, self.now), Ok(None));
        self.partitions.unpacker.step();
        let offsets = self.user.deliveries.drain().into_iter().flat_map(|(_, delivery)| match delivery {
            Delivery::Records(batch, _) => batch.iter().map(|record| record.offset()).collect(),
            _ => Vec::new(),
        });
        offsets.collect()
    }
}

/// One record of a transaction, from leader epoch 0.
fn record_at(offset: i64) -> PartitionData {
    let record = Record {
        transactional: true,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: 0,
        producer_id: PRODUCER,
        producer_epoch: 0,
        timestamp_type: TimestampType::Creation,
        offset,
        sequence: 0,
        timestamp: 0,
        key: None,
        value: None,
        headers: Default::default(),
    };
    let (mut batch, options) = (BytesMut::new(), RecordEncodeOptions { version: 2, compression: Compression::None });
    RecordBatchEncoder::encode(&mut batch, [&record], &options).unwrap();
    PartitionData::default().with_records(Some(batch.freeze()))
}

#[test]
fn a_list_of_aborted_transactions_counts_only_under_read_committed() {
    for (isolation, shown) in [(Isolation::ReadCommitted, vec![]), (Isolation::ReadUncommitted, vec![0])] {
        let (mut rig, aborted) = (Rig::new(isolation), AbortedTransaction::default().with_producer_id(PRODUCER.into()));
        rig.fetch(0, 0);
        assert_eq!(rig.answer(record_at(0).with_aborted_transactions(Some(vec![aborted]))), shown);
        rig.fetch(0, 1);
    }
}

#[test]
fn records_that_arrive_while_the_position_is_validated_come_once() {
    let mut rig = Rig::new(Isolation::ReadCommitted);
    rig.fetch(0, 0);
    assert_eq!(rig.answer(record_at(0)), [0]);
    rig.fetch(0, 1);
    rig.elect(0, 1);
    assert!(rig.route() == Some((0, Need::EpochEnd(0))));
    assert_eq!(rig.answer(record_at(1)), [0; 0]);
    rig.partitions.skip_validation(0);
    rig.fetch(0, 1);
    assert_eq!(rig.answer(record_at(1)), [1]);
}

#[test]
fn records_that_arrive_at_the_turn_back_from_a_follower_come_once() {
    for arrive_first in [true, false] {
        let mut rig = Rig::new(Isolation::ReadCommitted);
        rig.fetch(0, 0);
        rig.answer(PartitionData::default().with_preferred_read_replica(1.into()));
        rig.fetch(1, 0);
        rig.now += rig.settings.client.metadata_max_age;
        if !arrive_first {
            rig.route();
        }
        let given = rig.answer(record_at(0)).len();
        assert_eq!(given, usize::from(arrive_first));
        rig.elect(0, 0);
        rig.fetch(0, given as i64);
    }
}
