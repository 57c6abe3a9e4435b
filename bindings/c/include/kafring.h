// kafring, a thread-per-core Kafka producer, for C. docs/c.md is the manual.
//
// - A call that can fail returns a kafring_status_t, and kafring_last_error() then says why.
// - A handle that is null, freed or of another type gets KAFRING_ERR_HANDLE. Handles may be freed in any order, but
//   none while another thread's call uses it. A call that fails to make a handle sets it to null.
// - Any other pointer must be valid during the call, and is not kept. A string ends with a zero, and is UTF-8.
// - A struct that starts with `size` may grow. Zero it, and set `size` to its sizeof.

#ifndef KAFRING_H
#define KAFRING_H

// Generated from bindings/c/src by scripts/header. Do not edit.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The levels of the log, with syslog's numbers.
#define KAFRING_LOG_ERROR 3

#define KAFRING_LOG_WARNING 4

#define KAFRING_LOG_INFO 6

#define KAFRING_LOG_DEBUG 7

// The record's `partition` counts, and not its key.
#define KAFRING_HAS_PARTITION 1

// The record's `timestamp_ms` counts, and not the time of its send.
#define KAFRING_HAS_TIMESTAMP 2

// The record's `token` comes back with its outcome.
#define KAFRING_HAS_TOKEN 4

// Stands for the partition of a record that has none yet. See kafring_topic_open_now.
#define KAFRING_UNASSIGNED 4294967295

// In place of a shard's number: all of them, added up.
#define KAFRING_ALL_SHARDS -1

// How a call ended. The numbers stay, and more may come.
typedef enum {
    KAFRING_OK = 0,
    // No memory is free for this record now. Some will be when a batch gets its outcome.
    KAFRING_ERR_BUFFER_FULL = 1,
    // The handle is null, has been freed, or is of another type.
    KAFRING_ERR_HANDLE = 2,
    // The producer or the topic has been closed, or the transaction has ended.
    KAFRING_ERR_CLOSED = 3,
    // A pointer is null, a string is not UTF-8, or a number or a struct's field is out of range.
    KAFRING_ERR_ARGUMENT = 4,
    // The call cannot work as it was made, whatever the cluster does.
    KAFRING_ERR_MISUSE = 5,
    // A setting is malformed, out of range, or contradicts another.
    KAFRING_ERR_CONFIG = 6,
    // The operating system refused something that the producer needs.
    KAFRING_ERR_SYSTEM = 7,
    // Kafka does not allow this name.
    KAFRING_ERR_INVALID_TOPIC = 8,
    // The topic has no such partition.
    KAFRING_ERR_INVALID_PARTITION = 9,
    // The record could never be sent with these settings.
    KAFRING_ERR_RECORD_TOO_LARGE = 10,
    // An encoder failed, or said that it wrote more than it had room for.
    KAFRING_ERR_ENCODE = 11,
    // A broker answered with an error.
    KAFRING_ERR_BROKER = 12,
    // A connection could not be made, or was lost.
    KAFRING_ERR_CONNECTION = 13,
    // A timeout passed.
    KAFRING_ERR_TIMED_OUT = 14,
    // Some of the records that a flush or a close waited for were not delivered.
    KAFRING_ERR_UNDELIVERED = 15,
    // A transaction could not begin, go on or end. The error's `recovery` says what to do.
    KAFRING_ERR_TRANSACTION = 16,
    // The record was given up because its transaction was aborted.
    KAFRING_ERR_TRANSACTION_ABORTED = 17,
    // A call that waits was made where it would hold up the very work that it waits for.
    KAFRING_ERR_WOULD_DEADLOCK = 18,
    // The producer was made before a fork, and this is the child.
    KAFRING_ERR_FORKED = 19,
    // A fault in kafring itself, or a cause that has no code of its own.
    KAFRING_ERR_INTERNAL = 20,
    // A shard or a thread of the producer ended before its work did.
    KAFRING_ERR_CRASHED = 21,
    // The record's deadline has passed.
    KAFRING_ERR_EXPIRED = 22,
    // An earlier record of a gapless partition has failed. See kafring_topic_resume.
    KAFRING_ERR_PARTITION_STOPPED = 23,
    // Records with tokens are refused until some of the outcomes that wait have been polled.
    KAFRING_ERR_OUTCOMES_FULL = 24,
    // Some brokers or partitions cannot be written to. The message has a line for each.
    KAFRING_ERR_UNHEALTHY = 25,
    // No outcome waits. That is no failure, so kafring_last_error does not change.
    KAFRING_NO_OUTCOME = 26,
    // The spool is in use, full or damaged, or its disk has failed.
    KAFRING_ERR_SPOOL = 27,
    // The producer has closed, and left records in its spool for the next start.
    KAFRING_ERR_SPOOLED = 28,
} kafring_status_t;

// What to do after KAFRING_ERR_TRANSACTION.
typedef enum {
    // The error is not a transaction's.
    KAFRING_RECOVERY_NONE = 0,
    // Nothing was committed. Begin again.
    KAFRING_RECOVERY_RETRY = 1,
    // This transaction will never commit. Abort it, and send its records again in a new one.
    KAFRING_RECOVERY_ABORT = 2,
    // This producer can commit nothing more, as a rule because a newer one has its transactional.id. Close it.
    KAFRING_RECOVERY_GIVE_UP = 3,
    // The commit may have taken effect, so do not send its records again. See kafring_producer_last_commit.
    KAFRING_RECOVERY_OUTCOME_UNKNOWN = 4,
} kafring_recovery_t;

// A producer's settings. While one thread changes them, no other may use them.
typedef struct kafring_config_t kafring_config_t;

// The outcomes of a producer's records that have tokens, in the order in which they became known. One thread at a time
// may use it.
typedef struct kafring_outcomes_t kafring_outcomes_t;

// A Kafka producer: a set of shards, and a control thread. Any threads may use it at once.
typedef struct kafring_producer_t kafring_producer_t;

// A shard that runs on your event loop. Only the thread that started it may use it, and it ends with that thread.
typedef struct kafring_shard_t kafring_shard_t;

// A topic that is open for sending. Any threads may use it at once.
typedef struct kafring_topic_t kafring_topic_t;

// Records that read_committed consumers see all of or none of. Any threads may send in it at once, but none during its
// commit or abort. After those, it gives KAFRING_ERR_CLOSED.
typedef struct kafring_transaction_t kafring_transaction_t;

// Sends to one topic with batches of its own, and so needs no locked instruction for a record. One thread at a time
// may use it. Its records keep their order within a partition, but have none with those of other senders.
typedef struct kafring_writer_t kafring_writer_t;

// Why a call or a record failed. The library owns it.
typedef struct {
    size_t size;
    kafring_status_t status;
    kafring_recovery_t recovery;
    // The code of Kafka's protocol behind it, or 0.
    int32_t kafka_code;
    // Names the cause, and the setting if there is one to change. Never null.
    const char *message;
} kafring_error_t;

// Takes one line, which has no line end and holds only during the call. Any thread may call it, several at once.
typedef void (*kafring_log_fn)(void *context, int level, const char *line);

// One header of a record. Its name is UTF-8, and needs no final zero. Its value may be null.
typedef struct {
    const char *name;
    size_t name_length;
    const void *value;
    size_t value_length;
} kafring_header_t;

// All that a record can have. A field that needs a flag is refused if it is set without that.
typedef struct {
    size_t size;
    // Null for none, which is not the same as an empty key.
    const void *key;
    size_t key_length;
    // Null for a tombstone.
    const void *value;
    size_t value_length;
    // With more than 32, the send allocates.
    const kafring_header_t *headers;
    size_t header_count;
    // KAFRING_HAS_..., joined with |.
    uint32_t flags;
    uint32_t partition;
    // Since the Unix epoch.
    int64_t timestamp_ms;
    // Any number of yours, or a pointer. It is not sent.
    uint64_t token;
    // How long after this send the record may still join a request, or 0 for the topic's record.deadline.ms.
    uint64_t deadline_us;
} kafring_record_t;

// Encodes a value at the start of `capacity` zeros, which have no alignment. Returns its length, or a negative number
// to give the record up. It must not wait, throw or jump out, and cannot use the writer that calls it.
typedef ptrdiff_t (*kafring_encode_fn)(void *context, uint8_t *buffer, size_t capacity);

// What became of one record. What it points to holds until the next call with its queue.
typedef struct {
    size_t size;
    uint64_t token;
    // The topic's name, with no final zero.
    const char *topic;
    size_t topic_length;
    // KAFRING_UNASSIGNED if the record failed before it had one.
    uint32_t partition;
    // If the record failed and this is false, it is certainly not in the log.
    bool possibly_written;
    // -1 if the record failed, or the broker gave none.
    int64_t offset;
    // Null if the record was delivered.
    const kafring_error_t *error;
    // A copy of a failed record, which can be sent again as it is. Null if it was delivered, or could not be read.
    const kafring_record_t *record;
} kafring_outcome_t;

// How far a consumer has read one partition.
typedef struct {
    const char *topic;
    uint32_t partition;
    // One more than the offset of the last record that was processed.
    int64_t next;
} kafring_offset_t;

// A consumer group's offsets.
typedef struct {
    size_t size;
    const char *group_id;
    const kafring_offset_t *offsets;
    size_t offset_count;
    // With the generation, it lets the group refuse a member that has lost its partitions. Null for a consumer that
    // assigns its own.
    const char *member_id;
    int32_t generation;
    // Null unless the consumer is a static member.
    const char *instance_id;
} kafring_group_offsets_t;

// How a quantity was spread, to two significant digits.
typedef struct {
    uint64_t count;
    double mean;
    uint64_t p50;
    uint64_t p99;
    uint64_t p999;
    uint64_t max;
} kafring_distribution_t;

// What has been done since the producer was made.
typedef struct {
    size_t size;
    // How many the producer has.
    uint64_t shard_count;
    uint64_t records_delivered;
    // Accepted, and then not delivered.
    uint64_t records_failed;
    // Those that were acknowledged.
    uint64_t batches;
    // Produce requests that were sent.
    uint64_t requests;
    // The encoded records of the acknowledged batches, before compression.
    uint64_t bytes_plain;
    // The same, as they were sent.
    uint64_t bytes_sent;
    // Attempts at a batch after its first.
    uint64_t retries;
    // Batches that were cut in two because a broker found them too large.
    uint64_t splits;
    // Connections that failed or could not be made.
    uint64_t connection_errors;
    // How long brokers have asked for a pause, to enforce a quota.
    uint64_t throttle_ms;
    // Writes that the kernel took only in part.
    uint64_t short_sends;
    // Times that a shard went to sleep and was woken.
    uint64_t wakeups;
    // The share of buffer.memory, and how much of that is in use now.
    uint64_t buffer_bytes;
    uint64_t buffer_bytes_used;
    // From a batch's first record until it was sealed, weighted by records.
    kafring_distribution_t batching_us;
    // From then until its last attempt began.
    kafring_distribution_t queued_us;
    // From then until its acknowledgement.
    kafring_distribution_t on_wire_us;
    // The size of the acknowledged batches as they were sent.
    kafring_distribution_t batch_bytes;
} kafring_metrics_t;

// What has become of one topic's records since it was opened.
typedef struct {
    size_t size;
    uint64_t records_delivered;
    // Accepted, and then not delivered.
    uint64_t records_failed;
    // Those of the failed records whose deadline had passed.
    uint64_t records_expired;
    uint64_t sends_refused;
    // How long sends have waited for memory.
    uint64_t memory_wait_us;
    // The age of the oldest record that has no outcome yet, or 0.
    uint64_t oldest_record_us;
    // Batches that did not linger, because latency.budget.ms could not be met.
    uint64_t batches_over_budget;
    // From a batch's first record until its acknowledgement, weighted by records.
    kafring_distribution_t latency_us;
} kafring_topic_metrics_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why the last call that failed on this thread did so. It holds until the next one fails here, and is never null:
// before any failure, its status is KAFRING_OK.
const kafring_error_t *kafring_last_error(void);

// The library's release, such as "0.1.0".
const char *kafring_version(void);

// Sends the lines of all producers, up to `level`, to `log`. Without it nothing is logged, not even that a setting is
// unknown. It works once in a process, and `context` must stay valid from then on.
kafring_status_t kafring_set_log(int level, kafring_log_fn log, void *context);

// Starts from the default settings.
kafring_status_t kafring_config_new(kafring_config_t **config);

// Adds a setting by Java's or librdkafka's name. A later one beats an earlier one. kafring_producer_new checks them.
kafring_status_t kafring_config_set(kafring_config_t *config, const char *name, const char *value);

// Adds the settings of a file in Java's properties format.
kafring_status_t kafring_config_read(kafring_config_t *config, const char *path);

// The producers that were made from it do not need it.
kafring_status_t kafring_config_free(kafring_config_t *config);

// Checks the settings, allocates buffer.memory and starts the threads. No broker is contacted yet.
kafring_status_t kafring_producer_new(kafring_config_t *config, kafring_producer_t **producer);

// Sends all records that were accepted before this call without lingering, and waits for their outcomes, which
// delivery.timeout.ms bounds. It gives KAFRING_ERR_UNDELIVERED if any failed, unless an earlier flush has said so.
kafring_status_t kafring_producer_flush(kafring_producer_t *producer);

// Refuses new records, flushes, aborts an open transaction and stops the threads. Records that have no outcome after
// the timeout fail. Other threads may be sending meanwhile. The handles stay, and their sends get KAFRING_ERR_CLOSED.
kafring_status_t kafring_producer_close(kafring_producer_t *producer, uint32_t timeout_ms);

// Gives KAFRING_ERR_UNHEALTHY if any broker or partition cannot be written to. It answers at once from what is known,
// and has the connections tried for the next call.
kafring_status_t kafring_producer_health(kafring_producer_t *producer);

// Changes the user and password of PLAIN or SCRAM, for every authentication from now on.
kafring_status_t kafring_producer_set_credentials(kafring_producer_t *producer,
                                                  const char *username,
                                                  const char *password);

// Its topics, writers and transactions keep the producer running. Freeing the last of them starts a close without
// waiting for it, so a process that then exits loses what was not yet sent: call kafring_producer_close first.
kafring_status_t kafring_producer_free(kafring_producer_t *producer);

// Learns the topic's partitions from a broker, and waits for that up to default.api.timeout.ms. Keep the handle.
kafring_status_t kafring_topic_open(kafring_producer_t *producer, const char *name, kafring_topic_t **topic);

// As kafring_topic_open, but it waits for no broker. Until one has described the topic, its records wait in memory.
kafring_status_t kafring_topic_open_now(kafring_producer_t *producer, const char *name, kafring_topic_t **topic);

// How many partitions the topic had when a broker last described it, or 0 if none has yet.
kafring_status_t kafring_topic_partition_count(kafring_topic_t *topic, uint32_t *count);

// Writes a record into its partition's batch. It takes no lock, allocates nothing and never waits: without memory it
// gives KAFRING_ERR_BUFFER_FULL. A null key is none, and a null value is a tombstone.
kafring_status_t kafring_topic_try_send(kafring_topic_t *topic,
                                        const void *key,
                                        size_t key_length,
                                        const void *value,
                                        size_t value_length);

// As kafring_topic_try_send, with all that a record can have.
kafring_status_t kafring_topic_try_send_record(kafring_topic_t *topic, const kafring_record_t *record);

// As kafring_topic_try_send_record, but waits for memory, up to max.block.ms. It does not wait for the outcome.
kafring_status_t kafring_topic_send_record(kafring_topic_t *topic, const kafring_record_t *record);

// As kafring_producer_flush, for this topic alone. It gives KAFRING_ERR_UNDELIVERED if any record of the topic has
// failed since this handle was made, or was last told so.
kafring_status_t kafring_topic_flush(kafring_topic_t *topic);

// As kafring_topic_flush, but a record that is safe in the spool (spool.dir) need not be delivered.
kafring_status_t kafring_topic_sync(kafring_topic_t *topic);

// Lets a partition that has stopped at a gap take records again, once all that it had accepted have their outcomes.
kafring_status_t kafring_topic_resume(kafring_topic_t *topic, uint32_t partition);

// Refuses new records through all the topic's handles and writers, flushes it, and frees the producer's state for it.
kafring_status_t kafring_topic_close(kafring_topic_t *topic);

// Its records are still delivered, and its writers still work.
kafring_status_t kafring_topic_free(kafring_topic_t *topic);

// Keep it for many records: the first in a process takes some milliseconds to make.
kafring_status_t kafring_writer_new(kafring_topic_t *topic, kafring_writer_t **writer);

// As kafring_topic_try_send.
kafring_status_t kafring_writer_try_send(kafring_writer_t *writer,
                                         const void *key,
                                         size_t key_length,
                                         const void *value,
                                         size_t value_length);

// As kafring_topic_try_send_record.
kafring_status_t kafring_writer_try_send_record(kafring_writer_t *writer, const kafring_record_t *record);

// As kafring_topic_send_record, which waits for memory.
kafring_status_t kafring_writer_send_record(kafring_writer_t *writer, const kafring_record_t *record);

// Claims `capacity` bytes, has `encode` write the value there, and sends as many as it used. As a rule they are the
// memory that the kernel sends from. `record` has all but the value. It never waits, and calls `encode` once at most:
// perhaps also for a record that is then refused.
kafring_status_t kafring_writer_try_claim(kafring_writer_t *writer,
                                          const kafring_record_t *record,
                                          size_t capacity,
                                          kafring_encode_fn encode,
                                          void *context);

// What it has accepted is still delivered. A writer needs no flush of its own.
kafring_status_t kafring_writer_free(kafring_writer_t *writer);

// Call it before you send records with tokens, and only once for each producer.
kafring_status_t kafring_outcomes_new(kafring_producer_t *producer, kafring_outcomes_t **outcomes);

// Fills in the next outcome, or gives KAFRING_NO_OUTCOME. It takes no lock and never waits, and allocates nothing for a
// delivered record.
kafring_status_t kafring_outcomes_poll(kafring_outcomes_t *outcomes, kafring_outcome_t *outcome);

// Waits until there is an outcome to poll, or gives KAFRING_NO_OUTCOME after the timeout. It runs no shard meanwhile.
kafring_status_t kafring_outcomes_wait(kafring_outcomes_t *outcomes, uint32_t timeout_ms);

// A descriptor that becomes readable when outcomes arrive. Then poll until there are none; do not read or close it.
kafring_status_t kafring_outcomes_fd(kafring_outcomes_t *outcomes, int *fd);

// The outcomes that wait, and all later ones, are dropped.
kafring_status_t kafring_outcomes_free(kafring_outcomes_t *outcomes);

// Begins a transaction, once the one before has ended. The producer needs a transactional.id, and can have one open at
// a time. The first call fences older producers with that id.
kafring_status_t kafring_transaction_begin(kafring_producer_t *producer, kafring_transaction_t **transaction);

// As kafring_topic_try_send_record.
kafring_status_t kafring_transaction_try_send_record(kafring_transaction_t *transaction,
                                                     kafring_topic_t *topic,
                                                     const kafring_record_t *record);

// As kafring_topic_send_record, which waits for memory.
kafring_status_t kafring_transaction_send_record(kafring_transaction_t *transaction,
                                                 kafring_topic_t *topic,
                                                 const kafring_record_t *record);

// A writer whose records are part of the transaction. Free it before the commit or the abort, which otherwise give
// KAFRING_ERR_MISUSE and leave the transaction open.
kafring_status_t kafring_transaction_writer(kafring_transaction_t *transaction,
                                            kafring_topic_t *topic,
                                            kafring_writer_t **writer);

// Makes a consumer group's offsets part of the transaction, and waits until the group's coordinator has them.
kafring_status_t kafring_transaction_add_offsets(kafring_transaction_t *transaction,
                                                 const kafring_group_offsets_t *offsets);

// Sends all records without lingering, and commits if every one was delivered. Otherwise it aborts, and fails.
kafring_status_t kafring_transaction_commit(kafring_transaction_t *transaction);

// Fails the records that have not been sent yet, and hides the others from read_committed consumers for good.
kafring_status_t kafring_transaction_abort(kafring_transaction_t *transaction);

// If it is still open, it is aborted once its writers are freed too. Nothing waits for that.
kafring_status_t kafring_transaction_free(kafring_transaction_t *transaction);

// What became of the newest commit, for when that said KAFRING_RECOVERY_OUTCOME_UNKNOWN. It waits for as long as the
// producer keeps asking, and works after a close too.
kafring_status_t kafring_producer_last_commit(kafring_producer_t *producer);

// As kafring_producer_new, but its shards get no threads: start each of them with kafring_shard_start before you send.
// Freeing the producer's handle before that closes the producer.
kafring_status_t kafring_producer_new_polled(kafring_config_t *config, kafring_producer_t **producer);

// Starts the producer's next shard on this thread. From then on, a call that waits on this thread runs the shard
// meanwhile. If the thread has several shards, such a call gives KAFRING_ERR_WOULD_DEADLOCK.
kafring_status_t kafring_shard_start(kafring_producer_t *producer, kafring_shard_t **shard);

// Sends what is due, takes in replies and gives records their outcomes. It never waits. Once the producer has closed
// it gives KAFRING_ERR_CLOSED, and needs no more turns.
kafring_status_t kafring_shard_turn(kafring_shard_t *shard);

// How long your loop may sleep before the next turn, unless the descriptor becomes readable. Ask just before each
// sleep, after the last turn and the last call that waits. A busy loop need not ask.
kafring_status_t kafring_shard_timeout(kafring_shard_t *shard, uint64_t *nanoseconds);

// The descriptor that your loop waits for, by level or by edge. Never read or close it.
kafring_status_t kafring_shard_fd(kafring_shard_t *shard, int *fd);

// If it still runs, its records fail and the producer closes. On another thread this frees only the handle, and the
// shard stays until its own thread ends.
kafring_status_t kafring_shard_free(kafring_shard_t *shard);

// Reads the metrics of one shard or of KAFRING_ALL_SHARDS, without disturbing them. It works after a close too.
kafring_status_t kafring_producer_metrics(kafring_producer_t *producer, int32_t shard, kafring_metrics_t *metrics);

// Reads the metrics of the open topic with this name.
kafring_status_t kafring_producer_topic_metrics(kafring_producer_t *producer,
                                                const char *name,
                                                kafring_topic_metrics_t *metrics);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KAFRING_H */
