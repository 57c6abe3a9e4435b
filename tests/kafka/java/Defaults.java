import java.util.Map;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Has Kafka log every setting of a producer for the brokers that are named, to stdout. */
public final class Defaults {
    private Defaults() {}

    public static void main(String[] args) {
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "info");
        System.setProperty("org.slf4j.simpleLogger.logFile", "System.out");
        new ProducerConfig(Map.of(
                "bootstrap.servers", args[0],
                "key.serializer", ByteArraySerializer.class,
                "value.serializer", ByteArraySerializer.class));
    }
}
