//! Values whose length is known only once they are written: `Record::bounded` and `Json`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kafring::{Error, Header, IoDriver, Json, Record, Serializer, Transaction, Writer};

use super::support::{Rig, TOPIC};

fn send(
    writer: &mut Writer<'_>,
    is_exclusive: bool,
    record: Record<'_, impl Serializer, impl Serializer>,
) -> Result<(), Error> {
    Ok(if is_exclusive { writer.try_send(record) } else { writer.topic().try_send(record) }?)
}

#[test]
fn a_bounded_value_is_written_once_into_zeros_whatever_its_length() {
    for is_exclusive in [false, true] {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (producer, topic) = rig.open(|b| b.buffer_memory(1 << 20));
        let (mut writer, calls, mut expected) = (topic.writer(), Cell::new(0), Vec::new());
        // The later rounds write where the earlier ones have left their bytes.
        for _ in 0..3 {
            for max in [0, 1, 63, 64, 300, 2_048, 2_049, 8_192, 20_000] {
                for length in [0, 10, 63, 64, 8_191, 8_192, max].into_iter().filter(|&length| length <= max) {
                    let write = |out: &mut [u8]| {
                        calls.set(calls.get() + 1);
                        assert!(out.len() == max && out.iter().all(|&byte| byte == 0));
                        out.fill(length as u8 | 1);
                        Ok(length)
                    };
                    send(&mut writer, is_exclusive, Record::bounded(max, write).key("key")).unwrap();
                    expected.push(vec![length as u8 | 1; length]);
                }
            }
            producer.flush().wait().unwrap();
        }
        assert!(rig.values(0) == expected && calls.get() == expected.len());
    }
}

#[test]
fn a_bounded_value_that_fails_lies_or_panics_harms_no_other() {
    for is_exclusive in [false, true] {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (producer, topic) = rig.open(|b| b);
        let mut writer = topic.writer();
        send(&mut writer, is_exclusive, Record::new(0u64)).unwrap();
        let mut error_of = |max, write: fn(&mut [u8]) -> io::Result<usize>| {
            send(&mut writer, is_exclusive, Record::bounded(max, write)).unwrap_err().to_string()
        };
        assert!(error_of(10, |_| Err(io::Error::other("no price"))).contains("no price"));
        assert!(error_of(10, |_| Ok(11)).contains("it had 10 bytes, and said that it wrote 11"));
        assert!(error_of(usize::MAX, |_| Ok(1)).contains("max.request.size"));
        assert!(catch_unwind(AssertUnwindSafe(|| error_of(10, |_| panic!("on purpose")))).is_err());
        send(&mut writer, is_exclusive, Record::new(1u64)).unwrap();
        producer.flush().wait().unwrap();
        assert_eq!(rig.numbers(0), [0, 1]);
    }
}

#[test]
fn json_is_serialized_once_whatever_its_length() {
    struct Counted<'a>(Vec<u32>, &'a Cell<usize>);

    impl serde::Serialize for Counted<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.1.set(self.1.get() + 1);
            self.0.serialize(serializer)
        }
    }

    for is_exclusive in [false, true] {
        let rig = Rig::new(IoDriver::Auto, 1, 1);
        let (producer, topic) = rig.open(|b| b);
        let (mut writer, calls) = (topic.writer(), Cell::new(0));
        let lists = [0, 10, 500, 540, 20_000, 3].map(|length| Vec::from_iter(0..length));
        for list in &lists {
            send(&mut writer, is_exclusive, Record::new(Json(Counted(list.clone(), &calls)))).unwrap();
        }
        producer.flush().wait().unwrap();
        assert!(rig.values(0) == lists.map(|list| serde_json::to_vec(&list).unwrap()) && calls.get() == 6);
    }
}

#[test]
fn json_keeps_the_rest_of_its_record_whether_that_is_sent_or_refused() {
    #[derive(Debug, serde::Serialize)]
    #[serde(untagged)]
    enum Value {
        Text(String),
        Map(BTreeMap<(u8, u8), u8>),
    }

    fn record<'a, V: serde::Serialize>(value: V, headers: &'a [Header<'a>]) -> Record<'a, u16, Json<V>> {
        Record::new(Json(value)).key(7u16).headers(headers).timestamp(1_700_000_000_000).partition(1)
    }

    for is_exclusive in [false, true] {
        let rig = Rig::new(IoDriver::Auto, 1, 2);
        let (producer, topic) = rig.open(|b| b.transactional_id("one").abort_on_refusal(true));
        let headers = [Header::new("name", "value")];
        let send_in = |transaction: &Transaction, value| match is_exclusive {
            true => transaction.writer(&topic).try_send(record(value, &headers)),
            false => transaction.try_send(&topic, record(value, &headers)),
        };

        let sent = if is_exclusive {
            topic.writer().try_send(record("outside", &headers))
        } else {
            topic.try_send(record("outside", &headers))
        };
        let refused = sent.unwrap_err().into_failed_record().unwrap();
        assert_eq!((refused.value.unwrap(), refused.partition), (br#""outside""#.to_vec(), Some(1)));

        // serde_json takes only text for a map's keys.
        let transaction = producer.begin().wait().unwrap();
        let error = send_in(&transaction, Value::Map(BTreeMap::from([((1, 2), 3)]))).unwrap_err().error;
        assert!(error.to_string().contains("key must be a string"), "{error}");
        assert!(transaction.commit().wait().is_err());

        let transaction = producer.begin().wait().unwrap();
        let error = send_in(&transaction, Value::Text("x".repeat(2 << 20))).unwrap_err().error;
        // The quotes and the length, the key, and the header.
        assert!(error.to_string().contains(&format!("takes {} bytes", (2 << 20) + 6 + 3 + 12)), "{error}");
        assert!(transaction.commit().wait().is_err());

        let transaction = producer.begin().wait().unwrap();
        (0..2).for_each(|_| send_in(&transaction, Value::Text("inside".into())).unwrap());
        transaction.commit().wait().unwrap();
        let stored = rig.broker.records(TOPIC, 1);
        assert_eq!(stored.len(), 2);
        for it in stored {
            assert_eq!((it.key.as_deref(), it.value.as_deref()), (Some(&[0, 7][..]), Some(&br#""inside""#[..])));
            assert_eq!((it.timestamp, it.headers.len()), (1_700_000_000_000, 1));
        }
    }
}
