// What the tests share: checks, a producer for the embedded broker, and kcat's view of the log.
#pragma once

#include <glob.h>
#include <kafring.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_MS 30000

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "%s:%d: %s does not hold. The last error: %s\n", __FILE__, __LINE__, #condition,           \
                    kafring_last_error()->message);                                                                    \
            _Exit(1);                                                                                                  \
        }                                                                                                              \
    } while (0)

#define OK(call) CHECK((call) == KAFRING_OK)

// The call gives this status, and so does the last error, whose message has these words.
#define FAILS(call, expected, words)                                                                                   \
    CHECK((call) == KAFRING_ERR_##expected && kafring_last_error()->status == KAFRING_ERR_##expected &&                \
          strstr(kafring_last_error()->message, words))

#define RUN(test) (test(), await_library_threads(), puts("ok " #test))

static inline bool has_library_threads(void) {
    glob_t threads;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &threads) == 0);
    bool is_found = false;
    for (size_t nth = 0; nth < threads.gl_pathc; nth++) {
        char name[20];
        FILE *file = fopen(threads.gl_pathv[nth], "r");
        if (file) {
            is_found |= fgets(name, sizeof name, file) && strstr(name, "kafring-") == name;
            fclose(file);
        }
    }
    globfree(&threads);
    return is_found;
}

// A shard frees its pool after the close has returned. The leak check at exit does not look into the pool's tables, and
// would take what they still hold for leaks.
static inline void await_library_threads(void) {
    for (int millis = 0; has_library_threads(); millis++) {
        CHECK(millis < PATIENCE_MS);
        usleep(1000);
    }
}

// The embedded broker that the suite has started, whose topics have two partitions.
static inline const char *servers(void) {
    const char *list = getenv("KAFRING_SERVERS");
    CHECK(list);
    return list;
}

// `settings` is like "acks=1 linger.ms=0".
static inline kafring_producer_t *make_producer(kafring_status_t (*make)(kafring_config_t *, kafring_producer_t **),
                                                const char *settings) {
    kafring_config_t *config;
    OK(kafring_config_new(&config));
    OK(kafring_config_set(config, "bootstrap.servers", servers()));
    OK(kafring_config_set(config, "buffer.memory.resident", "false"));
    char name[100], value[100];
    for (int length; sscanf(settings, " %99[^=]=%99s%n", name, value, &length) == 2; settings += length) {
        OK(kafring_config_set(config, name, value));
    }
    kafring_producer_t *producer;
    OK(make(config, &producer));
    OK(kafring_config_free(config));
    return producer;
}

static inline kafring_producer_t *new_producer(const char *settings) {
    return make_producer(kafring_producer_new, settings);
}

static inline kafring_topic_t *open_topic(kafring_producer_t *producer, const char *name) {
    kafring_topic_t *topic;
    OK(kafring_topic_open(producer, name, &topic));
    return topic;
}

static inline void finish(kafring_producer_t *producer, kafring_topic_t *topic) {
    OK(kafring_producer_close(producer, PATIENCE_MS));
    OK(kafring_producer_free(producer));
    OK(kafring_topic_free(topic));
}

// A record for partition 0.
static inline kafring_record_t record_of(const char *value) {
    kafring_record_t record;
    memset(&record, 0, sizeof record);
    record.size = sizeof record;
    record.value = value;
    record.value_length = value ? strlen(value) : 0;
    record.flags = KAFRING_HAS_PARTITION;
    return record;
}

// Whether another client reads `expected` from the committed records of a partition, each in kcat's `format`.
static inline bool log_is(const char *topic, int partition, const char *format, const char *expected) {
    char command[400], found[2000];
    snprintf(command, sizeof command, "kcat -C -e -q -X fetch.wait.max.ms=1 -b %s -t %s -p %d -f '%s'", servers(),
             topic, partition, format);
    FILE *kcat = popen(command, "r");
    CHECK(kcat);
    found[fread(found, 1, sizeof found - 1, kcat)] = 0;
    CHECK(pclose(kcat) == 0);
    if (strcmp(found, expected) != 0) {
        fprintf(stderr, "the log has: %s\n", found);
    }
    return strcmp(found, expected) == 0;
}
