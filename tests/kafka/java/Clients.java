import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** What Kafka's consumer finds in a topic, and where Kafka's producer puts keys. */
final class Clients {
    record Header(String name, byte[] value) {}

    record Stored(int partition, long offset, long timestamp, byte[] key, byte[] value, List<Header> headers) {}

    private interface Visitor {
        void visit(ConsumerRecord<byte[], byte[]> record) throws IOException;
    }

    private static final Duration PATIENCE = Duration.ofMinutes(2);

    private Clients() {}

    /** Writes a record for each key, and returns their partitions. */
    static List<Integer> place(String bootstrap, String topic, byte[][] keys) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap);
        ByteArraySerializer bytes = new ByteArraySerializer();
        try (KafkaProducer<byte[], byte[]> producer = new KafkaProducer<>(settings, bytes, bytes)) {
            List<Future<RecordMetadata>> sent =
                    Arrays.stream(keys).map(key -> producer.send(new ProducerRecord<>(topic, key, key))).toList();
            List<Integer> partitions = new ArrayList<>();
            for (Future<RecordMetadata> receipt : sent) {
                partitions.add(receipt.get().partition());
            }
            return partitions;
        }
    }

    /** The sum of the partitions' end offsets. */
    static long count(String bootstrap, String topic) {
        try (KafkaConsumer<byte[], byte[]> consumer = consumer(bootstrap, topic, "read_uncommitted")) {
            return consumer.endOffsets(consumer.assignment()).values().stream().mapToLong(Long::longValue).sum();
        }
    }

    static List<Stored> read(String bootstrap, String topic, String isolation) throws IOException {
        List<Stored> stored = new ArrayList<>();
        consume(bootstrap, topic, isolation, record -> {
            List<Header> headers = new ArrayList<>();
            record.headers().forEach(header -> headers.add(new Header(header.key(), header.value())));
            stored.add(new Stored(record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), headers));
        });
        stored.sort(Comparator.comparingInt(Stored::partition));
        return stored;
    }

    /**
     * Reads numbered records, whose value is one 64-bit number over and over, and writes each one's partition, offset
     * and number to a file as three 64-bit numbers.
     */
    static Void numbers(String bootstrap, String topic, String isolation, Path file) throws IOException {
        try (DataOutputStream out = new DataOutputStream(new BufferedOutputStream(Files.newOutputStream(file)))) {
            consume(bootstrap, topic, isolation, record -> {
                ByteBuffer value = ByteBuffer.wrap(record.value());
                long number = value.getLong();
                while (value.hasRemaining()) {
                    if (value.getLong() != number) {
                        throw new IOException("the value is damaged: " + record);
                    }
                }
                out.writeLong(record.partition());
                out.writeLong(record.offset());
                out.writeLong(number);
            });
        }
        return null;
    }

    /** Visits every record up to the ends that the partitions have now. */
    private static void consume(String bootstrap, String topic, String isolation, Visitor visitor) throws IOException {
        try (KafkaConsumer<byte[], byte[]> consumer = consumer(bootstrap, topic, isolation)) {
            Map<TopicPartition, Long> ends = consumer.endOffsets(consumer.assignment());
            Instant deadline = Instant.now().plus(PATIENCE);
            while (ends.entrySet().stream().anyMatch(end -> consumer.position(end.getKey()) < end.getValue())) {
                if (Instant.now().isAfter(deadline)) {
                    throw new IOException("the consumer did not reach " + ends);
                }
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofMillis(100))) {
                    visitor.visit(record);
                }
            }
        }
    }

    private static KafkaConsumer<byte[], byte[]> consumer(String bootstrap, String topic, String isolation) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "isolation.level", isolation,
                "auto.offset.reset", "earliest",
                "allow.auto.create.topics", false,
                "enable.metrics.push", false,
                "fetch.max.wait.ms", 20,
                "max.poll.records", 50_000,
                "receive.buffer.bytes", -1);
        ByteArrayDeserializer bytes = new ByteArrayDeserializer();
        KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings, bytes, bytes);
        consumer.assign(consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList());
        return consumer;
    }
}
