// Records from C reach the log as they were given.

#include "support.h"
#include <pthread.h>

// The sanitizer calls these hooks for every allocation and every free.
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

static _Thread_local unsigned allocations;

static void count_allocation(const volatile void *memory, size_t size) { (void)memory, (void)size, allocations++; }
static void ignore_free(const volatile void *memory) { (void)memory; }

static kafring_metrics_t metrics_of(kafring_producer_t *producer, int32_t shard) {
    kafring_metrics_t metrics = {.size = sizeof metrics};
    OK(kafring_producer_metrics(producer, shard, &metrics));
    return metrics;
}

static void null_and_empty_stay_apart(void) {
    kafring_producer_t *producer = new_producer("partitioner=murmur2");
    kafring_topic_t *topic = open_topic(producer, "nulls");
    kafring_record_t record = record_of("");
    OK(kafring_topic_try_send_record(topic, &record));
    record = record_of(NULL);
    record.key = "";
    OK(kafring_topic_send_record(topic, &record));
    // Java's hash puts this key in partition 0 of 2.
    OK(kafring_topic_try_send(topic, "a", 1, "value", 5));
    OK(kafring_topic_try_send(topic, "a", 1, NULL, 0));
    OK(kafring_topic_flush(topic));
    CHECK(log_is("nulls", 0, "%K,%S,%k,%s;", "-1,0,,;0,-1,,;1,5,a,value;1,-1,a,;"));
    finish(producer, topic);
}

static void a_record_keeps_its_partition_timestamp_and_headers(void) {
    kafring_producer_t *producer = new_producer("compression.codec=zstd");
    kafring_topic_t *topic = open_topic(producer, "fields");
    uint32_t partitions;
    OK(kafring_topic_partition_count(topic, &partitions));
    CHECK(partitions == 2);

    kafring_header_t headers[40] = {{"trace", 5, "4b", 2}, {"none", 4, NULL, 0}};
    char expected[400] = "1234 trace=4b,none=NULL;0 trace=4b,none=NULL";
    for (int n = 2; n < 40; n++) {
        headers[n] = (kafring_header_t){"h", 1, "v", 1};
        strcat(expected, n < 39 ? ",h=v" : ",h=v;");
    }
    kafring_record_t record = record_of("x");
    record.flags |= KAFRING_HAS_TIMESTAMP;
    record.partition = 1, record.timestamp_ms = 1234, record.headers = headers, record.header_count = 2;
    OK(kafring_topic_try_send_record(topic, &record));
    record.timestamp_ms = 0, record.header_count = 40;
    OK(kafring_topic_try_send_record(topic, &record));
    OK(kafring_producer_flush(producer));
    CHECK(log_is("fields", 1, "%T %h;", expected));
    finish(producer, topic);
}

static ptrdiff_t encode_text(void *text, uint8_t *buffer, size_t capacity) {
    size_t length = strlen(text);
    memcpy(buffer, text, length < capacity ? length : capacity);
    return length ? (ptrdiff_t)length : -7;
}

static ptrdiff_t misuse_the_writer(void *writer, uint8_t *buffer, size_t capacity) {
    FAILS(kafring_writer_try_send(writer, NULL, 0, "inner", 5), HANDLE, "writer");
    FAILS(kafring_writer_free(writer), HANDLE, "writer");
    return encode_text("outer", buffer, capacity);
}

static void a_writer_sends_and_claims_in_order_and_a_failed_claim_leaves_nothing(void) {
    kafring_producer_t *producer = new_producer("");
    kafring_topic_t *topic = open_topic(producer, "claims");
    kafring_writer_t *writer;
    OK(kafring_writer_new(topic, &writer));
    kafring_record_t record = record_of("sent"), around = record_of(NULL);
    around.key = "k", around.key_length = 1;

    OK(kafring_writer_try_claim(writer, &around, 64, encode_text, "first"));
    OK(kafring_writer_try_send_record(writer, &record));
    FAILS(kafring_writer_try_claim(writer, &around, 64, encode_text, ""), ENCODE, "returned -7");
    FAILS(kafring_writer_try_claim(writer, &around, 3, encode_text, "long"), ENCODE, "had 3 bytes");
    FAILS(kafring_writer_try_claim(writer, &around, SIZE_MAX, encode_text, "x"), RECORD_TOO_LARGE, "bytes");
    FAILS(kafring_writer_try_claim(writer, &record, 64, encode_text, "x"), ARGUMENT, "has a value");
    FAILS(kafring_writer_try_claim(writer, &around, 64, NULL, NULL), ARGUMENT, "encode is null");
    OK(kafring_writer_try_claim(writer, &around, 64, misuse_the_writer, writer));
    OK(kafring_writer_try_claim(writer, &around, 50000, encode_text, "roomy"));
    OK(kafring_writer_send_record(writer, &record));
    OK(kafring_writer_try_send(writer, "a", 1, "last", 4));
    OK(kafring_writer_free(writer));
    finish(producer, topic);
    CHECK(log_is("claims", 0, "%k=%s ", "k=first =sent k=outer k=roomy =sent a=last "));
}

static void a_send_allocates_nothing_even_if_it_is_refused(void) {
    kafring_producer_t *producer = new_producer("linger.ms=0 buffer.memory=131072");
    kafring_topic_t *topic = open_topic(producer, "allocations");
    kafring_writer_t *writer;
    OK(kafring_writer_new(topic, &writer));
    static char value[10000];
    kafring_header_t header = {"h", 1, "v", 1};
    kafring_record_t record = record_of(NULL);
    record.headers = &header, record.header_count = 1;
    // A thread's first failure registers a destructor.
    FAILS(kafring_topic_flush(NULL), HANDLE, "topic");

    CHECK(__sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_free));
    OK(kafring_topic_try_send_record(topic, &record));
    OK(kafring_writer_try_send(writer, "k", 1, value, 100));
    OK(kafring_writer_try_claim(writer, &record, 64, encode_text, "claimed"));
    kafring_status_t status;
    while ((status = kafring_topic_try_send(topic, NULL, 0, value, sizeof value)) == KAFRING_OK) {
    }
    CHECK(allocations == 0);
    FAILS(status, BUFFER_FULL, "buffer.memory");
    CHECK(allocations > 0);
    OK(kafring_writer_free(writer));
    finish(producer, topic);
}

static void *send_much(void *topic) {
    static const char value[1000];
    kafring_record_t record = {.size = sizeof record, .value = value, .value_length = sizeof value};
    for (int n = 0; n < 1000; n++) {
        OK(kafring_topic_send_record(topic, &record));
    }
    CHECK(kafring_last_error()->status == KAFRING_OK);
    return NULL;
}

static void threads_share_a_topic_and_wait_for_memory_and_the_metrics_count_them(void) {
    kafring_producer_t *producer = new_producer("shards=2 buffer.memory=524288");
    kafring_topic_t *topic = open_topic(producer, "threads");
    FAILS(kafring_topic_flush(NULL), HANDLE, "topic");
    pthread_t threads[3];
    for (int n = 0; n < 3; n++) {
        CHECK(pthread_create(&threads[n], NULL, send_much, topic) == 0);
    }
    for (int n = 0; n < 3; n++) {
        CHECK(pthread_join(threads[n], NULL) == 0);
    }
    OK(kafring_producer_close(producer, PATIENCE_MS));
    kafring_metrics_t all = metrics_of(producer, KAFRING_ALL_SHARDS);
    CHECK(all.shard_count == 2 && all.records_delivered == 3000 && all.buffer_bytes == 524288);
    CHECK(all.bytes_sent > 3000000 && all.on_wire_us.count == 3000 && all.on_wire_us.p50 <= all.on_wire_us.max);
    CHECK(metrics_of(producer, 0).records_delivered + metrics_of(producer, 1).records_delivered == 3000);
    FAILS(kafring_producer_metrics(producer, 2, &all), ARGUMENT, "shard_count");
    FAILS(kafring_producer_metrics(producer, -2, &all), ARGUMENT, "shard_count");
    finish(producer, topic);
}

static void a_flush_tells_of_a_record_that_the_broker_refused(void) {
    kafring_producer_t *producer = new_producer("max.request.size=3000000");
    kafring_topic_t *topic = open_topic(producer, "refused");
    static char value[4000000];
    FAILS(kafring_topic_try_send(topic, NULL, 0, value, sizeof value), RECORD_TOO_LARGE, "max.request.size");
    OK(kafring_topic_try_send(topic, NULL, 0, value, 2000000));
    FAILS(kafring_producer_flush(producer), UNDELIVERED, "MESSAGE_TOO_LARGE");
    CHECK(kafring_last_error()->kafka_code == 10 && kafring_last_error()->recovery == KAFRING_RECOVERY_NONE);
    finish(producer, topic);
}

static void a_sync_with_no_spool_waits_for_the_delivery(void) {
    kafring_producer_t *producer = new_producer("linger.ms=60000");
    kafring_topic_t *topic = open_topic(producer, "synced");
    kafring_record_t record = record_of("safe");
    OK(kafring_topic_try_send_record(topic, &record));
    OK(kafring_topic_sync(topic));
    CHECK(log_is("synced", 0, "%s;", "safe;"));
    finish(producer, topic);
}

int main(void) {
    RUN(null_and_empty_stay_apart);
    RUN(a_record_keeps_its_partition_timestamp_and_headers);
    RUN(a_writer_sends_and_claims_in_order_and_a_failed_claim_leaves_nothing);
    RUN(a_send_allocates_nothing_even_if_it_is_refused);
    RUN(threads_share_a_topic_and_wait_for_memory_and_the_metrics_count_them);
    RUN(a_flush_tells_of_a_record_that_the_broker_refused);
    RUN(a_sync_with_no_spool_waits_for_the_delivery);
}
