//! What `kafring produce` makes of its input and flags.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;

use super::support::*;

/// Each record that `input` becomes, as `key=value`.
fn sent(words: &str, input: impl AsRef<[u8]>) -> Vec<String> {
    let broker = broker_with(1);
    produce(&broker, words).feed(input).succeeds();
    records(&broker).iter().map(|record| format!("{}={}", shown(&record.key), shown(&record.value))).collect()
}

#[test]
fn sends_raw_bytes_and_skips_empty_lines() {
    assert_eq!(sent("", b"a\r\n\n\xff\0\nlast"), [r"null=a\r", r"null=\xff\x00", "null=last"]);
    assert_eq!(sent("", ""), [""; 0]);
}

#[test]
fn other_line_ends_are_pointed_out_once() {
    let broker = broker_with(1);
    let remarks = |words, input| produce(&broker, words).feed(input).succeeds().stderr();
    assert_eq!(remarks("", "a\r\nb\r\n").matches(r"give -D '\r\n'").count(), 1);
    assert_has(&remarks("", "a\rb\r"), &[r"give -D '\r'"]);
    assert!(!(remarks(r"-D \r\n", "a\r\nb\r\n") + &remarks("", "a\nb\n")).contains("-D"));
}

#[test]
fn delimiters_may_have_several_bytes() {
    assert_eq!(sent(r"-D \r\n -K ::", "a::1\n2\r\nb:c::d::e\r\n"), [r"a=1\n2", "b:c=d::e"]);
    assert_eq!(sent(r"-D \0 -K \x1f", "a\x1fb\0c"), ["a=b", "null=c"]);
}

#[test]
fn keys_and_nulls_are_as_in_kcat() {
    let input = "a:1\nb:\n:2\n:\nbare\n";
    assert_eq!(sent("-K:", input), ["a=1", "b=", "=2", "=", "null=bare"]);
    assert_eq!(sent("-K: -Z", input), ["a=1", "b=null", "null=2", "null=null", "null=bare"]);
    assert_eq!(sent("-K: -k K", input), ["a=1", "b=", "=2", "=", "K=bare"]);
    assert_eq!(sent("-K: -k K -Z", input), ["a=1", "b=null", "K=2", "K=null", "K=bare"]);
}

#[test]
fn every_record_gets_the_headers() {
    let broker = broker_with(1);
    produce(&broker, "-H a=1=2 -H empty= -H none -H a=3").feed("x\ny\n").succeeds();
    let headers = |index: usize| {
        records(&broker).remove(index).headers.into_iter().map(|(name, value)| name + ":" + &shown(&value))
    };
    (0..2).for_each(|index| assert_eq!(headers(index).collect::<Vec<_>>(), ["a:1=2", "empty:", "none:null", "a:3"]));
}

#[test]
fn a_headers_value_is_any_bytes_and_its_name_is_text() {
    let broker = broker_with(1);
    produce(&broker, "-H").arg(OsStr::from_bytes(b"id=\xff=\xfe")).feed("x").succeeds();
    produce(&broker, "-H").arg(OsStr::from_bytes(b"\xff=1")).feed("x").fails_with(&["name must be UTF-8"]);
    let headers: Vec<_> = records(&broker).into_iter().map(|record| record.headers).collect();
    assert_eq!(headers, [[("id".into(), Some(b"\xff=\xfe".to_vec()))]]);
}

#[test]
fn a_key_goes_where_java_puts_it_unless_a_partition_is_given() {
    let broker = broker_with(12);
    produce(&broker, "-p -1 -k 100:48069").feed("hashed").succeeds();
    produce(&broker, "-p 2 -k 100:48069").feed("placed").succeeds();
    assert_eq!([9, 2].map(|partition| shown(&broker.records("t", partition)[0].value)), ["hashed", "placed"]);
}

#[test]
fn a_file_is_one_record_unless_it_is_split() {
    let files = [file_with("a:1\nb:2\n"), file_with(""), file_with("c:3")];
    let names = files.each_ref().map(|file| file.path().to_str().unwrap()).join(" ");
    assert_eq!(sent(&format!("-K: -k K {names}"), "unread"), [r"K=a:1\nb:2\n", "K=c:3"]);
    assert_eq!(sent(&format!("-K: -l {names} -"), "d:4"), ["a=1", "b=2", "c=3", "d=4"]);
}

#[test]
fn every_codec_arrives_and_shrinks_the_batches() {
    let input = numbered_lines(2000);
    for codec in ["none", "gzip", "snappy", "lz4"].into_iter().chain(cfg!(feature = "zstd").then_some("zstd")) {
        let broker = broker_with(1);
        produce(&broker, &format!("-z {codec} -X linger.ms=60000")).feed(&input).succeeds();
        assert!(values(&broker).iter().eq(input.lines()), "{codec}");
        assert_eq!(broker.counts().bytes < input.len() as u64 / 2, codec != "none", "{codec}");
    }
}

#[test]
fn a_count_ends_the_command_though_stdin_is_open() {
    let broker = broker_with(1);
    let mut running = produce(&broker, "-c 2 -T -D ;").start();
    running.0.stdin.as_mut().unwrap().write_all(b"a;;b;c;").unwrap();
    assert_eq!(running.finish().succeeds().stdout(), "a;b;");
    assert_eq!(values(&broker), ["a", "b"]);
}

#[test]
fn a_line_is_sent_and_copied_before_the_next_comes() {
    let broker = broker_with(1);
    let mut running = produce(&broker, "-T").start();
    running.0.stdin.as_mut().unwrap().write_all(b"first\nsec").unwrap();
    wait_until("the line arrives", || values(&broker) == ["first"]);
    assert_eq!(BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "first");

    // The reader of stdout has now gone, which must not stop the sending.
    running.pour(&b"ond\nthird\n"[..]);
    running.finish().succeeds();
    assert_eq!(values(&broker), ["first", "second", "third"]);
}

#[test]
fn the_end_of_the_input_does_not_wait_out_the_linger() {
    assert_eq!(sent("-X linger.ms=100000", "only\n"), ["null=only"]);
}

#[test]
fn a_flag_beats_the_file_and_the_file_beats_the_defaults() {
    let file = file_with("bootstrap.servers=file:1\nlinger.ms=77\nbatch.size=4321\ncompression.codec=gzip\nacks=1\n");
    let dump = |words| kafring(&format!("produce -X dump {words} -F")).arg(file.path()).run().succeeds().stdout();
    let kept = ["\nlinger.ms=77\n", "\nbatch.size=4321\n"];
    assert_has(&dump(""), &[kept[0], kept[1], "bootstrap.servers=file:1\n", "\ncompression.type=gzip\n", "\nacks=1\n"]);
    assert_has(
        &dump("-b flag:2 -z lz4 -X topic.request.required.acks=0"),
        &[kept[0], kept[1], "bootstrap.servers=flag:2\n", "\ncompression.type=lz4\n", "\nacks=0\n"],
    );
}

#[test]
fn a_file_alone_can_name_the_brokers() {
    let broker = broker_with(1);
    let file =
        file_with(format!("\u{feff}# Saved on Windows\r\nmetadata.broker.list = {} \r\n", broker.bootstrap_servers()));
    kafring("produce -P -t t -F").arg(file.path()).feed("x").succeeds();
    assert_eq!(values(&broker), ["x"]);
}

#[test]
fn a_load_limits_its_backlog_unless_it_is_told_otherwise() {
    for (words, bytes) in [("", 2 << 20), ("-X max.backlog.bytes=0", 0)] {
        let dump = kafring(&format!("produce -X dump {words}")).run().succeeds().stdout();
        assert_has(&dump, &[&format!("\nmax.backlog.bytes={bytes}\n")]);
    }
}

#[test]
fn settings_can_be_listed_and_secrets_are_not_dumped() {
    assert_has(&kafring("produce -X list").run().succeeds().stdout(), &["linger.ms", "queue.buffering.max.ms"]);
    let dump = kafring("produce -X sasl.username=me -X sasl.password=1se=cret -X dump").run().succeeds().stdout();
    assert!(dump.contains("sasl.password=") && !dump.contains("cret"), "{dump}");
}

#[test]
fn warnings_of_the_library_go_to_stderr_unless_quiet() {
    let (broker, file) = (broker_with(1), file_with("wholly.unheard.of=1"));
    let run = |words| produce(&broker, words).arg(file.path()).feed("x").succeeds();
    let (loud, quiet) = (run("-F"), run("-q -F"));
    assert_has(&loud.stderr(), &["WARN", "wholly.unheard.of"]);
    assert_eq!(loud.stdout() + &quiet.stdout() + &quiet.stderr(), "");
}
