// Bad handles, arguments and settings get an error code, and a message that names the cause.

#include "support.h"
#include <sys/wait.h>
#include <unistd.h>

#define REFUSED(call) FAILS(call, HANDLE, "handle is null, has been freed, or is of another type")

static ptrdiff_t encode_nothing(void *context, uint8_t *buffer, size_t capacity) {
    return (void)context, (void)buffer, (void)capacity, 0;
}

// The suite checks that no function of the header with a handle is missing here.
static void every_call_refuses(void *bad) {
    kafring_record_t record = record_of(NULL);
    kafring_metrics_t metrics = {.size = sizeof metrics};
    kafring_group_offsets_t offsets = {.size = sizeof offsets, .group_id = "group"};
    kafring_producer_t *producer = (void *)&record;
    kafring_topic_t *topic;
    kafring_writer_t *writer;
    kafring_transaction_t *transaction;
    kafring_shard_t *shard;
    kafring_outcomes_t *outcomes;
    kafring_outcome_t outcome = {.size = sizeof outcome};
    kafring_topic_metrics_t of_topic = {.size = sizeof of_topic};
    uint32_t count;
    uint64_t nanoseconds;
    int fd;

    REFUSED(kafring_config_set(bad, "acks", "1"));
    REFUSED(kafring_config_read(bad, "/dev/null"));
    REFUSED(kafring_config_free(bad));
    REFUSED(kafring_producer_new(bad, &producer));
    CHECK(producer == NULL);
    REFUSED(kafring_producer_flush(bad));
    REFUSED(kafring_producer_close(bad, 0));
    REFUSED(kafring_producer_set_credentials(bad, "user", "password"));
    REFUSED(kafring_producer_metrics(bad, 0, &metrics));
    REFUSED(kafring_producer_last_commit(bad));
    REFUSED(kafring_producer_topic_metrics(bad, "name", &of_topic));
    REFUSED(kafring_producer_health(bad));
    REFUSED(kafring_producer_free(bad));
    REFUSED(kafring_topic_open(bad, "name", &topic));
    REFUSED(kafring_topic_partition_count(bad, &count));
    REFUSED(kafring_topic_try_send(bad, NULL, 0, NULL, 0));
    REFUSED(kafring_topic_try_send_record(bad, &record));
    REFUSED(kafring_topic_send_record(bad, &record));
    REFUSED(kafring_topic_flush(bad));
    REFUSED(kafring_topic_sync(bad));
    REFUSED(kafring_topic_open_now(bad, "name", &topic));
    REFUSED(kafring_topic_resume(bad, 0));
    REFUSED(kafring_topic_close(bad));
    REFUSED(kafring_topic_free(bad));
    REFUSED(kafring_outcomes_new(bad, &outcomes));
    REFUSED(kafring_outcomes_poll(bad, &outcome));
    REFUSED(kafring_outcomes_wait(bad, 0));
    REFUSED(kafring_outcomes_fd(bad, &fd));
    REFUSED(kafring_outcomes_free(bad));
    REFUSED(kafring_writer_new(bad, &writer));
    REFUSED(kafring_writer_try_send(bad, NULL, 0, NULL, 0));
    REFUSED(kafring_writer_try_send_record(bad, &record));
    REFUSED(kafring_writer_send_record(bad, &record));
    REFUSED(kafring_writer_try_claim(bad, &record, 1, encode_nothing, NULL));
    REFUSED(kafring_writer_free(bad));
    REFUSED(kafring_transaction_begin(bad, &transaction));
    REFUSED(kafring_transaction_try_send_record(bad, bad, &record));
    REFUSED(kafring_transaction_send_record(bad, bad, &record));
    REFUSED(kafring_transaction_writer(bad, bad, &writer));
    REFUSED(kafring_transaction_add_offsets(bad, &offsets));
    REFUSED(kafring_transaction_commit(bad));
    REFUSED(kafring_transaction_abort(bad));
    REFUSED(kafring_transaction_free(bad));
    REFUSED(kafring_producer_new_polled(bad, &producer));
    REFUSED(kafring_shard_start(bad, &shard));
    REFUSED(kafring_shard_turn(bad));
    REFUSED(kafring_shard_timeout(bad, &nanoseconds));
    REFUSED(kafring_shard_fd(bad, &fd));
    REFUSED(kafring_shard_free(bad));
}

static void null_freed_and_mistyped_handles_are_refused(void) {
    kafring_producer_t *producer = new_producer("");
    kafring_topic_t *topic = open_topic(producer, "handles");
    kafring_writer_t *writer;
    OK(kafring_writer_new(topic, &writer));
    REFUSED(kafring_writer_try_send((void *)topic, NULL, 0, NULL, 0));
    REFUSED(kafring_topic_free((void *)producer));
    OK(kafring_writer_free(writer));
    finish(producer, topic);

    void *handles[] = {NULL, producer, topic, writer, &writer, (void *)-1};
    for (size_t n = 0; n < sizeof handles / sizeof *handles; n++) {
        every_call_refuses(handles[n]);
    }
}

static void handles_have_a_limit_and_a_freed_one_stays_invalid_when_its_place_is_taken(void) {
    enum { LIMIT = 262144 };
    static kafring_config_t *configs[LIMIT + 1];
    kafring_config_t *freed;
    OK(kafring_config_new(&freed));
    OK(kafring_config_free(freed));
    for (int n = 0; n < LIMIT; n++) {
        OK(kafring_config_new(&configs[n]));
    }
    FAILS(kafring_config_new(&configs[LIMIT]), MISUSE, "262144 handles");
    REFUSED(kafring_config_free(freed));
    for (int n = 0; n < LIMIT; n++) {
        OK(kafring_config_free(configs[n]));
    }
}

static void a_closed_producer_refuses_work_and_its_handles_outlive_it(void) {
    kafring_producer_t *producer = new_producer("");
    kafring_topic_t *topic = open_topic(producer, "closed"), *late;
    kafring_writer_t *writer;
    OK(kafring_writer_new(topic, &writer));
    OK(kafring_writer_try_send(writer, NULL, 0, "early", 5));
    OK(kafring_producer_close(producer, PATIENCE_MS));

    kafring_record_t record = record_of(NULL);
    FAILS(kafring_topic_open(producer, "late", &late), CLOSED, "closed");
    FAILS(kafring_producer_flush(producer), CLOSED, "closed");
    FAILS(kafring_topic_try_send(topic, NULL, 0, "late", 4), CLOSED, "closed");
    FAILS(kafring_topic_send_record(topic, &record), CLOSED, "closed");
    finish(producer, topic);
    FAILS(kafring_writer_try_send(writer, NULL, 0, "late", 4), CLOSED, "closed");
    FAILS(kafring_writer_try_claim(writer, &record, 8, encode_nothing, NULL), CLOSED, "closed");
    OK(kafring_writer_free(writer));
}

static void bad_arguments_are_named(void) {
    kafring_producer_t *producer = new_producer("max.block.ms=0");
    kafring_topic_t *topic = open_topic(producer, "arguments"), *other;
    FAILS(kafring_topic_open(producer, NULL, &other), ARGUMENT, "name is null");
    FAILS(kafring_topic_open(producer, "\xff", &other), ARGUMENT, "name is not UTF-8");
    FAILS(kafring_topic_open(producer, "a b", &other), INVALID_TOPIC, "a b");
    FAILS(kafring_topic_open(producer, "fine", NULL), ARGUMENT, "new handle is null");
    FAILS(kafring_topic_partition_count(topic, NULL), ARGUMENT, "count is null");
    FAILS(kafring_producer_metrics(producer, 0, NULL), ARGUMENT, "metrics is null");
    FAILS(kafring_producer_set_credentials(producer, "user", "password"), CONFIG, "no SASL");
    FAILS(kafring_topic_try_send(topic, NULL, 1, "x", 1), ARGUMENT, "key is null");
    FAILS(kafring_topic_try_send(topic, NULL, 0, "x", (size_t)-1), ARGUMENT, "value has a length");
    FAILS(kafring_topic_try_send_record(topic, NULL), ARGUMENT, "record is null");

#define SEND(...) kafring_topic_send_record(topic, &(kafring_record_t){.size = sizeof(kafring_record_t), __VA_ARGS__})
    FAILS(SEND(.partition = 1), ARGUMENT, "KAFRING_HAS_PARTITION");
    FAILS(SEND(.timestamp_ms = 1), ARGUMENT, "KAFRING_HAS_TIMESTAMP");
    FAILS(SEND(.flags = 1u << 31), ARGUMENT, "flag");
    FAILS(SEND(.flags = KAFRING_HAS_PARTITION, .partition = 2), INVALID_PARTITION, "no partition 2");
    FAILS(SEND(.flags = KAFRING_HAS_TIMESTAMP, .timestamp_ms = -1), ARGUMENT, "negative");
    FAILS(SEND(.header_count = 1), ARGUMENT, "headers is null");
    kafring_header_t header = {"\xff", 1, NULL, 0};
    FAILS(SEND(.headers = &header, .header_count = 1), ARGUMENT, "header's name is not UTF-8");
    finish(producer, topic);
}

static void a_struct_may_be_longer_than_the_librarys_but_not_shorter(void) {
    kafring_producer_t *producer = new_producer("");
    kafring_topic_t *topic = open_topic(producer, "sizes");
    struct {
        kafring_record_t known;
        uint64_t newer;
    } record = {.known.size = sizeof record};
    OK(kafring_topic_try_send_record(topic, &record.known));
    record.newer = 1;
    FAILS(kafring_topic_try_send_record(topic, &record.known), ARGUMENT, "does not have");
    size_t wrong[] = {0, sizeof record.known - 1, SIZE_MAX};
    for (size_t n = 0; n < 3; n++) {
        FAILS(kafring_topic_try_send_record(topic, (void *)&wrong[n]), ARGUMENT, "size field");
    }

    struct {
        kafring_metrics_t known;
        uint64_t newer;
    } metrics = {.known.size = sizeof metrics, .newer = 1};
    OK(kafring_producer_metrics(producer, 0, &metrics.known));
    CHECK(metrics.known.size == sizeof metrics && metrics.known.shard_count == 1 && metrics.newer == 0);
    finish(producer, topic);
}

static void keep_warning(void *kept, int level, const char *line) {
    if (level == KAFRING_LOG_WARNING && strstr(line, "unknown settings")) {
        snprintf(kept, 200, "%s", line);
    }
}

static void settings_come_from_calls_and_files_in_order_and_are_checked(void) {
    static char warning[200];
    FAILS(kafring_set_log(0, keep_warning, warning), ARGUMENT, "level");
    FAILS(kafring_set_log(KAFRING_LOG_INFO, NULL, NULL), ARGUMENT, "log is null");
    OK(kafring_set_log(KAFRING_LOG_INFO, keep_warning, warning));
    FAILS(kafring_set_log(KAFRING_LOG_INFO, keep_warning, warning), MISUSE, "once");

    kafring_config_t *config;
    kafring_producer_t *producer;
    OK(kafring_config_new(&config));
    FAILS(kafring_producer_new(config, &producer), CONFIG, "bootstrap.servers");
    FAILS(kafring_config_set(config, "acks", NULL), ARGUMENT, "value is null");
    OK(kafring_config_set(config, "bootstrap.servers", servers()));
    OK(kafring_config_set(config, "shards", "3"));
    char path[] = "/tmp/kafring-XXXXXX", text[] = "shards=2\nacks=most\nmy.own=1\n";
    int file = mkstemp(path);
    CHECK(write(file, text, strlen(text)) > 0 && close(file) == 0);
    OK(kafring_config_read(config, path));
    CHECK(unlink(path) == 0);
    FAILS(kafring_config_read(config, path), CONFIG, path);
    FAILS(kafring_producer_new(config, &producer), CONFIG, "acks cannot be \"most\"");

    OK(kafring_config_set(config, "request.required.acks", "1"));
    OK(kafring_producer_new(config, &producer));
    kafring_metrics_t metrics = {.size = sizeof metrics};
    OK(kafring_producer_metrics(producer, 0, &metrics));
    CHECK(metrics.shard_count == 2 && strstr(warning, "my.own") && !strchr(warning, '\n'));
    OK(kafring_config_free(config));
    finish(producer, open_topic(producer, "settings"));
}

static void a_forked_child_gets_an_error(void) {
    kafring_producer_t *producer = new_producer("");
    kafring_topic_t *topic = open_topic(producer, "forked");
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        // The sanitizer's allocator may be locked here, and this call does not need it.
        _exit(kafring_topic_try_send(topic, NULL, 0, "x", 1) != KAFRING_ERR_FORKED);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    finish(producer, topic);
}

int main(void) {
    CHECK(kafring_last_error()->status == KAFRING_OK && strchr(kafring_version(), '.'));
    RUN(null_freed_and_mistyped_handles_are_refused);
    RUN(handles_have_a_limit_and_a_freed_one_stays_invalid_when_its_place_is_taken);
    RUN(a_closed_producer_refuses_work_and_its_handles_outlive_it);
    RUN(bad_arguments_are_named);
    RUN(a_struct_may_be_longer_than_the_librarys_but_not_shorter);
    RUN(settings_come_from_calls_and_files_in_order_and_are_checked);
    RUN(a_forked_child_gets_an_error);
}
