//! Checks a request's outline before `kafka-protocol` decodes it, because that crate reserves memory for whatever count
//! it reads.

use crate::broker::model::{Api, limits};
use crate::protocol::schema::Kind::{Blob, Fixed, Numbers, Structs, Text, Texts};
use crate::protocol::schema::{self, Field};
use crate::protocol::{Malformed, Reader};

use super::produce::FIRST_VERSION_BY_ID;

const TEXT: Field = Text.always();
/// A producer id and its epoch.
const PRODUCER: Field = Fixed(10).always();

const FETCH: &[Field] = &[
    Fixed(17).always(), // replica, wait, sizes, isolation
    Fixed(8).since(7),  // session
    Structs(&[Text.between(4, 12), Fixed(16).since(13), Structs(FETCH_PARTITION).always()]).always(),
    Structs(&[Text.between(7, 12), Fixed(16).since(13), Numbers(4).always()]).since(7), // forgotten topics
    Text.since(11),                                                                     // rack
    Text.tagged(0),                                                                     // cluster id
];
const FETCH_PARTITION: &[Field] = &[
    Fixed(16).always(), // index, offset, size
    Fixed(8).since(5),  // log start
    Fixed(4).since(9),  // leader epoch
    Fixed(4).since(12), // last fetched epoch
];
const LIST_OFFSETS: &[Field] = &[
    Fixed(4).always(), // replica
    Fixed(1).since(2), // isolation
    Structs(&[TEXT, Structs(&[Fixed(12).always(), Fixed(4).since(4)]).always()]).always(),
];
const METADATA: &[Field] = &[
    Structs(&[Fixed(16).since(10), TEXT]).always(),
    Fixed(1).since(4),       // create topics
    Fixed(1).between(8, 10), // the cluster's operations
    Fixed(1).since(8),       // the topics' operations
];
const ADD_PARTITIONS_TO_TXN: &[Field] = &[TEXT, PRODUCER, Structs(&[TEXT, Numbers(4).always()]).always()];
const TXN_OFFSET_COMMIT: &[Field] = &[
    TEXT, // transactional id
    TEXT, // group
    PRODUCER,
    Fixed(4).since(3), // generation
    Text.since(3),     // member
    Text.since(3),     // instance
    Structs(&[TEXT, Structs(&[Fixed(12).always(), Fixed(4).since(2), TEXT]).always()]).always(),
];
const DESCRIBE_CONFIGS: &[Field] = &[
    Structs(&[Fixed(1).always(), TEXT, Texts.always()]).always(),
    Fixed(1).always(), // synonyms
    Fixed(1).since(3), // documentation
];
const OFFSET_FETCH: &[Field] = &[
    TEXT, // group
    Structs(&[TEXT, Numbers(4).always()]).always(),
    Fixed(1).since(7), // require stable
];

const OFFSET_FOR_LEADER_EPOCH: &[Field] = &[
    Fixed(4).since(3), // replica
    Structs(&[TEXT, Structs(&[Fixed(12).always()]).always()]).always(),
];

const OFFSET_COMMIT: &[Field] = &[
    TEXT,                   // group
    Fixed(4).always(),      // generation
    TEXT,                   // member
    Text.since(7),          // instance
    Fixed(8).between(2, 4), // retention
    Structs(&[TEXT, Structs(&[Fixed(12).always(), Fixed(4).since(6), TEXT]).always()]).always(),
];

const JOIN_GROUP: &[Field] = &[
    TEXT,              // group
    Fixed(8).always(), // timeouts
    TEXT,              // member
    Text.since(5),     // instance
    TEXT,              // protocol type
    Structs(&[TEXT, Blob.always()]).always(),
    Text.since(8), // reason
];

const SYNC_GROUP: &[Field] = &[
    TEXT,              // group
    Fixed(4).always(), // generation
    TEXT,              // member
    Text.since(3),     // instance
    Text.since(5),     // protocol type
    Text.since(5),     // protocol
    Structs(&[TEXT, Blob.always()]).always(),
];

const CONSUMER_GROUP_HEARTBEAT: &[Field] = &[
    TEXT,              // group
    TEXT,              // member
    Fixed(4).always(), // epoch
    TEXT,              // instance
    TEXT,              // rack
    Fixed(4).always(), // rebalance timeout
    Texts.always(),    // topics
    Text.since(1),     // pattern
    TEXT,              // assignor
    Structs(&[Fixed(16).always(), Numbers(4).always()]).always(),
];

/// `body` is what follows the request's header.
pub(super) fn check(api: Api, version: i16, is_flexible: bool, body: &[u8]) -> Result<(), Malformed> {
    let check = |fields| schema::check(body, fields, version, is_flexible);
    match api {
        Api::Produce => check_produce(Reader::new(body, is_flexible), version),
        _ if body.len() > limits::SMALL_REQUEST_BYTES => Err(Malformed("it is too large for its kind")),
        Api::Fetch => check(FETCH),
        Api::ListOffsets => check(LIST_OFFSETS),
        // librdkafka leaves spare bytes after a request for all topics, and Kafka ignores them.
        Api::Metadata => check(METADATA).or_else(|error| if is_only_spare_bytes(error) { Ok(()) } else { Err(error) }),
        // Its list of keys follows the key type.
        Api::FindCoordinator if version >= 4 => {
            Reader::new(body.get(1..).unwrap_or_default(), is_flexible).count().map(drop)
        }
        Api::AddPartitionsToTxn => check(ADD_PARTITIONS_TO_TXN),
        Api::TxnOffsetCommit => check(TXN_OFFSET_COMMIT),
        Api::DescribeConfigs => check(DESCRIBE_CONFIGS),
        Api::OffsetFetch => check(OFFSET_FETCH),
        Api::OffsetForLeaderEpoch => check(OFFSET_FOR_LEADER_EPOCH),
        Api::OffsetCommit => check(OFFSET_COMMIT),
        Api::JoinGroup => check(JOIN_GROUP),
        Api::SyncGroup => check(SYNC_GROUP),
        Api::ConsumerGroupHeartbeat => check(CONSUMER_GROUP_HEARTBEAT),
        // These have no lists.
        Api::Heartbeat | Api::LeaveGroup => Ok(()),
        Api::ApiVersions | Api::InitProducerId | Api::FindCoordinator | Api::AddOffsetsToTxn | Api::EndTxn => Ok(()),
    }
}

fn is_only_spare_bytes(error: Malformed) -> bool {
    Reader::new(&[0], false).finish() == Err(error)
}

/// A Produce frame may be large, so its entries are counted too: each takes far more memory decoded than it did on the
/// wire.
fn check_produce(mut reader: Reader<'_>, version: i16) -> Result<(), Malformed> {
    let mut entries = 0;
    let mut count_entry = || {
        entries += 1;
        if entries > limits::PRODUCE_ENTRIES { Err(Malformed("it has too many entries")) } else { Ok(()) }
    };
    let _transactional_id = reader.string()?;
    let _acks_and_timeout = reader.take(6)?;
    for _ in 0..reader.count()? {
        count_entry()?;
        let _topic = if version >= FIRST_VERSION_BY_ID { reader.take(16) } else { reader.string() }?;
        for _ in 0..reader.count()? {
            count_entry()?;
            let (_index, length) = (reader.i32()?, reader.count()?);
            reader.take(length)?;
            reader.tags(|_, _| count_entry())?;
        }
        reader.tags(|_, _| count_entry())?;
    }
    reader.tags(|_, _| count_entry())?;
    reader.finish()
}
