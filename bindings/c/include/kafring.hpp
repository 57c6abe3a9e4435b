// kafring for C++20: owners for the handles of kafring.h, which says what each call does. docs/c.md is the manual.
//
// A send returns a status, since a full buffer is no exception. Every other call throws kafring::error.

#ifndef KAFRING_HPP
#define KAFRING_HPP

#include "kafring.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace kafring {

using status = kafring_status_t;

class error : public std::runtime_error {
public:
    explicit error(const kafring_error_t &cause)
        : runtime_error(cause.message), status(cause.status), recovery(cause.recovery), kafka_code(cause.kafka_code) {}

    kafring::status status;
    kafring_recovery_t recovery;
    int kafka_code;
};

// Throws this thread's last error, unless the status is KAFRING_OK.
inline void check(status result) {
    if (result != KAFRING_OK) {
        throw error(*kafring_last_error());
    }
}

// An array of char is none: it is taken as text that ends with a zero.
template <class Range>
concept byte_range = std::ranges::contiguous_range<Range> && sizeof(std::ranges::range_value_t<Range>) == 1 &&
                     !std::is_convertible_v<const Range &, const char *>;

// A view of a key or a value: text, a span or any other contiguous range of bytes, or null. An empty range is not null.
struct bytes {
    bytes(std::nullptr_t = nullptr) {}
    bytes(const char *text) : data(text), size(text ? std::string_view(text).size() : 0) {}

    template <byte_range Range>
    bytes(const Range &range) : data(std::ranges::data(range)), size(std::ranges::size(range)) {
        data = data ? data : "";
    }

    const void *data = nullptr;
    std::size_t size = 0;
};

inline kafring_header_t header(std::string_view name, bytes value) {
    return {name.data(), name.size(), value.data, value.size};
}

// A view of all that a record can have. What it is given must outlive the send.
class record {
public:
    explicit record(bytes value = nullptr) {
        fields_.size = sizeof fields_;
        fields_.value = value.data;
        fields_.value_length = value.size;
    }

    record &key(bytes key) {
        fields_.key = key.data;
        fields_.key_length = key.size;
        return *this;
    }

    record &headers(std::span<const kafring_header_t> headers) {
        fields_.headers = headers.data();
        fields_.header_count = headers.size();
        return *this;
    }

    record &partition(std::uint32_t partition) {
        fields_.partition = partition;
        return with(KAFRING_HAS_PARTITION);
    }

    record &timestamp(std::chrono::system_clock::time_point time) {
        fields_.timestamp_ms = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
        return with(KAFRING_HAS_TIMESTAMP);
    }

    record &token(std::uint64_t token) {
        fields_.token = token;
        return with(KAFRING_HAS_TOKEN);
    }

    record &deadline(std::chrono::microseconds after_send) {
        fields_.deadline_us = static_cast<std::uint64_t>(std::max<std::int64_t>(after_send.count(), 1));
        return *this;
    }

    operator const kafring_record_t &() const { return fields_; }

private:
    record &with(std::uint32_t flag) {
        fields_.flags |= flag;
        return *this;
    }

    kafring_record_t fields_{};
};

namespace detail {

// It can be moved, which leaves a null handle behind.
template <class Handle, status (*Free)(Handle *)>
class owner {
public:
    // For the calls of kafring.h.
    Handle *handle() const { return handle_.get(); }

protected:
    template <class Make, class... Arguments>
    explicit owner(Make *make, Arguments... arguments) {
        Handle *made;
        check(make(arguments..., &made));
        handle_.reset(made);
    }

    template <class Value>
    Value get(status (*call)(Handle *, Value *)) const {
        Value value;
        check(call(handle(), &value));
        return value;
    }

private:
    struct deleter {
        void operator()(Handle *handle) const { Free(handle); }
    };

    std::unique_ptr<Handle, deleter> handle_;
};

inline std::uint32_t milliseconds(std::chrono::milliseconds time) {
    return static_cast<std::uint32_t>(std::clamp<std::int64_t>(time.count(), 0, UINT32_MAX));
}

// Throws for any status but these two.
inline bool succeeds(status result, status otherwise) {
    check(result == otherwise ? KAFRING_OK : result);
    return result == KAFRING_OK;
}

} // namespace detail

class config : public detail::owner<kafring_config_t, kafring_config_free> {
public:
    config(std::initializer_list<std::pair<std::string, std::string>> settings = {}) : owner(kafring_config_new) {
        for (const auto &[name, value] : settings) {
            set(name, value);
        }
    }

    config &set(const std::string &name, const std::string &value) {
        check(kafring_config_set(handle(), name.c_str(), value.c_str()));
        return *this;
    }

    config &read(const std::string &path) {
        check(kafring_config_read(handle(), path.c_str()));
        return *this;
    }
};

// Asks for a producer whose shards run on your own event loops.
inline constexpr struct polled_t {
} polled;

// Its destructor does not wait for the records, so call close.
class producer : public detail::owner<kafring_producer_t, kafring_producer_free> {
public:
    explicit producer(const config &settings) : owner(kafring_producer_new, settings.handle()) {}
    producer(const config &settings, polled_t) : owner(kafring_producer_new_polled, settings.handle()) {}

    void flush() const { check(kafring_producer_flush(handle())); }

    void close(std::chrono::milliseconds timeout) const {
        check(kafring_producer_close(handle(), detail::milliseconds(timeout)));
    }

    void last_commit() const { check(kafring_producer_last_commit(handle())); }

    kafring_metrics_t metrics(std::int32_t shard = KAFRING_ALL_SHARDS) const {
        kafring_metrics_t metrics{};
        metrics.size = sizeof metrics;
        check(kafring_producer_metrics(handle(), shard, &metrics));
        return metrics;
    }

    kafring_topic_metrics_t topic_metrics(const std::string &name) const {
        kafring_topic_metrics_t metrics{};
        metrics.size = sizeof metrics;
        check(kafring_producer_topic_metrics(handle(), name.c_str(), &metrics));
        return metrics;
    }

    // If not, kafring_last_error says why.
    bool is_healthy() const { return kafring_producer_health(handle()) == KAFRING_OK; }
};

class outcomes : public detail::owner<kafring_outcomes_t, kafring_outcomes_free> {
public:
    explicit outcomes(const producer &of) : owner(kafring_outcomes_new, of.handle()) {}

    // What it points to holds until the next call.
    std::optional<kafring_outcome_t> poll() {
        kafring_outcome_t outcome{};
        outcome.size = sizeof outcome;
        return detail::succeeds(kafring_outcomes_poll(handle(), &outcome), KAFRING_NO_OUTCOME) ? std::optional(outcome)
                                                                                               : std::nullopt;
    }

    // Returns whether there is one to poll.
    bool wait(std::chrono::milliseconds timeout) {
        return detail::succeeds(kafring_outcomes_wait(handle(), detail::milliseconds(timeout)), KAFRING_NO_OUTCOME);
    }

    int fd() const { return get(kafring_outcomes_fd); }
};

// The next shard of a polled producer, on this thread.
class shard : public detail::owner<kafring_shard_t, kafring_shard_free> {
public:
    explicit shard(const producer &of) : owner(kafring_shard_start, of.handle()) {}

    // Returns whether it still runs.
    bool turn() { return detail::succeeds(kafring_shard_turn(handle()), KAFRING_ERR_CLOSED); }

    std::chrono::nanoseconds timeout() { return std::chrono::nanoseconds(get(kafring_shard_timeout)); }
    int fd() const { return get(kafring_shard_fd); }
};

// Asks for a topic without waiting for a broker.
inline constexpr struct now_t {
} now;

class topic : public detail::owner<kafring_topic_t, kafring_topic_free> {
public:
    topic(const producer &from, const std::string &name) : owner(kafring_topic_open, from.handle(), name.c_str()) {}
    topic(const producer &from, const std::string &name, now_t)
        : owner(kafring_topic_open_now, from.handle(), name.c_str()) {}

    [[nodiscard]] status try_send(bytes key, bytes value) const {
        return kafring_topic_try_send(handle(), key.data, key.size, value.data, value.size);
    }

    [[nodiscard]] status try_send(const kafring_record_t &record) const {
        return kafring_topic_try_send_record(handle(), &record);
    }

    [[nodiscard]] status send(const kafring_record_t &record) const {
        return kafring_topic_send_record(handle(), &record);
    }

    void flush() const { check(kafring_topic_flush(handle())); }
    void sync() const { check(kafring_topic_sync(handle())); }
    void resume(std::uint32_t partition) const { check(kafring_topic_resume(handle(), partition)); }
    void close() const { check(kafring_topic_close(handle())); }

    std::uint32_t partition_count() const { return get(kafring_topic_partition_count); }
};

// Its destructor aborts it, unless it has ended.
class transaction : public detail::owner<kafring_transaction_t, kafring_transaction_free> {
public:
    explicit transaction(const producer &from) : owner(kafring_transaction_begin, from.handle()) {}

    [[nodiscard]] status try_send(const topic &to, const kafring_record_t &record) const {
        return kafring_transaction_try_send_record(handle(), to.handle(), &record);
    }

    [[nodiscard]] status send(const topic &to, const kafring_record_t &record) const {
        return kafring_transaction_send_record(handle(), to.handle(), &record);
    }

    void add_offsets(const kafring_group_offsets_t &offsets) const {
        check(kafring_transaction_add_offsets(handle(), &offsets));
    }

    void commit() { check(kafring_transaction_commit(handle())); }
    void abort() { check(kafring_transaction_abort(handle())); }
};

class writer : public detail::owner<kafring_writer_t, kafring_writer_free> {
public:
    explicit writer(const topic &to) : owner(kafring_writer_new, to.handle()) {}
    writer(const transaction &in, const topic &to) : owner(kafring_transaction_writer, in.handle(), to.handle()) {}

    [[nodiscard]] status try_send(bytes key, bytes value) {
        return kafring_writer_try_send(handle(), key.data, key.size, value.data, value.size);
    }

    [[nodiscard]] status try_send(const kafring_record_t &record) {
        return kafring_writer_try_send_record(handle(), &record);
    }

    [[nodiscard]] status send(const kafring_record_t &record) { return kafring_writer_send_record(handle(), &record); }

    // `encode` takes a std::span<std::byte>, and returns how much of it is the value. If it throws, the record is given
    // up and the exception comes out of this call.
    template <class Encode>
    [[nodiscard]] status try_claim(const kafring_record_t &record, std::size_t capacity, Encode &&encode) {
        struct call {
            Encode &encode;
            std::exception_ptr thrown;
        } made{encode, nullptr};
        auto from_c = [](void *context, std::uint8_t *buffer, std::size_t size) noexcept -> std::ptrdiff_t {
            auto &called = *static_cast<call *>(context);
            try {
                return static_cast<std::ptrdiff_t>(called.encode(std::as_writable_bytes(std::span(buffer, size))));
            } catch (...) {
                called.thrown = std::current_exception();
                return -1;
            }
        };
        status result = kafring_writer_try_claim(handle(), &record, capacity, from_c, &made);
        if (made.thrown) {
            std::rethrow_exception(made.thrown);
        }
        return result;
    }
};

} // namespace kafring

#endif
