//! Our end of `java/Judge.java`: Kafka's admin client, consumer and producer in one long-lived JVM.

use std::fs::{self, File};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::java::{Tuning, compile, java};
use super::process::Dialogue;
use super::wait_until;

/// The consumer's `isolation.level`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

/// A record as a consumer sees it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Stored {
    pub partition: u32,
    pub offset: i64,
    pub timestamp: i64,
    #[serde(deserialize_with = "from_base64")]
    pub key: Option<Vec<u8>>,
    #[serde(deserialize_with = "from_base64")]
    pub value: Option<Vec<u8>>,
    #[serde(deserialize_with = "headers")]
    pub headers: Headers,
}

type Headers = Vec<(String, Option<Vec<u8>>)>;

fn from_base64<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Vec<u8>>, D::Error> {
    Option::<String>::deserialize(json)?.map(|text| BASE64_STANDARD.decode(text).map_err(Error::custom)).transpose()
}

fn headers<'de, D: Deserializer<'de>>(json: D) -> Result<Headers, D::Error> {
    #[derive(Deserialize)]
    struct Header {
        name: String,
        #[serde(deserialize_with = "from_base64")]
        value: Option<Vec<u8>>,
    }
    Ok(Vec::<Header>::deserialize(json)?.into_iter().map(|header| (header.name, header.value)).collect())
}

/// A record whose value is one big-endian `u64`, once or several times over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numbered {
    pub partition: u32,
    pub offset: i64,
    pub number: u64,
}

/// The ids of a partition's brokers.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    pub leader: Option<u32>,
    pub replicas: Vec<u32>,
    pub in_sync: Vec<u32>,
}

/// What its coordinator knows of a transactional id.
#[derive(Clone, Debug, Deserialize)]
pub struct TransactionState {
    pub coordinator: u32,
    pub epoch: i16,
    /// Such as `Ongoing` or `CompleteAbort`.
    pub state: String,
}

#[derive(Debug)]
pub struct Judge {
    dialogue: Mutex<Dialogue>,
    brokers: u32,
}

impl Judge {
    /// New topics get a replica on each of the `brokers`.
    pub fn start(bootstrap_servers: &str, brokers: u32, log: &Path) -> Judge {
        let mut command = java(&compile("tests/kafka/java"), Tuning::QuickStart);
        command.args(["Judge", bootstrap_servers]).stderr(File::create(log).unwrap());
        Judge { dialogue: Mutex::new(Dialogue::spawn(command)), brokers }
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, request: Value) -> T {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Reply<T> {
            Ok(T),
            Error(String),
        }
        let line = self.dialogue.lock().unwrap_or_else(PoisonError::into_inner).ask(&request.to_string());
        match serde_json::from_str(&line.expect("the judge has ended; see judge.log")).unwrap() {
            Reply::Ok(result) => result,
            Reply::Error(trace) => panic!("the judge could not {}: {trace}", request["op"]),
        }
    }

    pub(super) fn format(&self, properties: &Path, more: &[String]) {
        let mut arguments = vec!["format", "--cluster-id", "a2FmcmluZy1jbHVzdGVyMQ", "--config"];
        arguments.push(properties.to_str().unwrap());
        arguments.extend(more.iter().map(String::as_str));
        assert_eq!(self.ask::<i32>(json!({"op": "format", "arguments": arguments})), 0, "see judge.log");
    }

    /// The ids of the live brokers.
    pub fn brokers(&self) -> Vec<u32> {
        self.ask(json!({"op": "brokers"}))
    }

    /// Kafka's own topics too.
    pub fn topics(&self) -> Vec<String> {
        self.ask(json!({"op": "topics"}))
    }

    /// Waits until every partition has a leader that serves it.
    pub fn create_topic(&self, topic: &str, partitions: u32, configs: &[(&str, &str)]) {
        let replicas = self.brokers;
        let () = self.ask(
            json!({"op": "create", "topic": topic, "partitions": partitions, "replicas": replicas, "configs": configs}),
        );
        self.await_partitions(topic, "have leaders", |partition| partition.leader.is_some());
        // Metadata names a leader a moment before that broker serves the partition.
        self.count(topic);
    }

    pub fn delete_topic(&self, topic: &str) {
        let () = self.ask(json!({"op": "delete", "topic": topic}));
        wait_until("the topic is gone", || self.describe(topic).is_empty());
    }

    /// Empty if the topic is unknown.
    pub fn describe(&self, topic: &str) -> Vec<Partition> {
        self.ask(json!({"op": "describe", "topic": topic}))
    }

    /// Waits until the topic exists and `condition` holds for each of its partitions.
    #[track_caller]
    pub fn await_partitions(&self, topic: &str, what: &str, condition: impl Fn(&Partition) -> bool) {
        wait_until(&format!("the partitions of {topic} {what}"), || {
            let partitions = self.describe(topic);
            !partitions.is_empty() && partitions.iter().all(&condition)
        });
    }

    pub fn await_in_sync(&self, topic: &str) {
        self.await_partitions(topic, "are in sync", |partition| partition.in_sync.len() == partition.replicas.len());
    }

    /// Raises the topic's partition count.
    pub fn grow_topic(&self, topic: &str, partitions: u32) {
        let () = self.ask(json!({"op": "grow", "topic": topic, "partitions": partitions}));
        wait_until("the topic has grown", || self.describe(topic).len() == partitions as usize);
    }

    /// Moves partition `i` to `replicas[i]`, and waits until the first of those leads it.
    pub fn reassign(&self, topic: &str, replicas: &[Vec<u32>]) {
        let () = self.ask(json!({"op": "reassign", "topic": topic, "replicas": replicas}));
        wait_until("the partitions have moved", || self.describe(topic).iter().map(|at| &at.replicas).eq(replicas));
        self.elect_preferred(topic);
    }

    /// Hands each partition to its first replica, and waits for that.
    pub fn elect_preferred(&self, topic: &str) {
        wait_until("the preferred replicas lead", || {
            let () = self.ask(json!({"op": "elect", "topic": topic}));
            self.describe(topic).iter().all(|partition| partition.leader == Some(partition.replicas[0]))
        });
    }

    /// Sets a `client.id`'s `producer_byte_rate`.
    pub fn set_quota(&self, client_id: &str, bytes_per_second: u32) {
        self.ask(json!({"op": "quota", "client": client_id, "rate": bytes_per_second}))
    }

    pub fn transaction(&self, transactional_id: &str) -> TransactionState {
        self.ask(json!({"op": "transaction", "id": transactional_id}))
    }

    /// Has the Java producer write a record for each key, with the key as its value, and returns their partitions.
    pub fn place(&self, topic: &str, keys: &[Vec<u8>]) -> Vec<u32> {
        let keys: Vec<String> = keys.iter().map(|key| BASE64_STANDARD.encode(key)).collect();
        self.ask(json!({"op": "place", "topic": topic, "keys": keys}))
    }

    /// The sum of the partitions' end offsets.
    pub fn count(&self, topic: &str) -> u64 {
        self.ask(json!({"op": "count", "topic": topic}))
    }

    /// All of a topic, by partition and then offset.
    pub fn read(&self, topic: &str, isolation: Isolation) -> Vec<Stored> {
        self.ask(json!({"op": "read", "topic": topic, "isolation": isolation}))
    }

    /// All of a topic of numbered records, each partition's in the order of their offsets. Millions are no trouble.
    pub fn read_numbered(&self, topic: &str, isolation: Isolation) -> Vec<Numbered> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let () = self.ask(json!({"op": "numbers", "topic": topic, "isolation": isolation, "file": file.path()}));
        let bytes = fs::read(file).unwrap();
        let entries = bytes.as_chunks::<8>().0.as_chunks::<3>().0.iter();
        entries
            .map(|&[partition, offset, number]| Numbered {
                partition: u64::from_be_bytes(partition) as u32,
                offset: i64::from_be_bytes(offset),
                number: u64::from_be_bytes(number),
            })
            .collect()
    }
}
