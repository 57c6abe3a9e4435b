import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.TransactionDescription;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;

/** What an operator does to a cluster, through Kafka's admin client. */
final class Operator {
    record Partition(Integer leader, List<Integer> replicas, List<Integer> inSync) {}

    record Transaction(int coordinator, int epoch, String state) {}

    private final Admin admin;

    Operator(String bootstrap) {
        // The short request timeout moves a call on from a node that a test has frozen.
        admin = Admin.create(Map.of(
                "bootstrap.servers", bootstrap,
                "request.timeout.ms", 5_000,
                "default.api.timeout.ms", 120_000,
                "reconnect.backoff.max.ms", 200));
    }

    List<Integer> brokers() throws Exception {
        return ids(List.copyOf(admin.describeCluster().nodes().get()));
    }

    Set<String> topics() throws Exception {
        return admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get();
    }

    Void create(String topic, int partitions, int replicas, JsonNode configs) throws Exception {
        Map<String, String> settings = new HashMap<>();
        configs.forEach(pair -> settings.put(pair.get(0).asText(), pair.get(1).asText()));
        return admin.createTopics(List.of(new NewTopic(topic, partitions, (short) replicas).configs(settings))).all().get();
    }

    Void delete(String topic) throws Exception {
        return admin.deleteTopics(List.of(topic)).all().get();
    }

    /** Empty if the topic is unknown. */
    List<Partition> describe(String topic) throws Exception {
        List<TopicPartitionInfo> partitions;
        try {
            partitions = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
        } catch (ExecutionException error) {
            if (error.getCause() instanceof UnknownTopicOrPartitionException) {
                return List.of();
            }
            throw error;
        }
        return partitions.stream().map(info -> new Partition(leader(info), ids(info.replicas()), ids(info.isr()))).toList();
    }

    Void grow(String topic, int partitions) throws Exception {
        return admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(partitions))).all().get();
    }

    Void reassign(String topic, JsonNode replicasByPartition) throws Exception {
        Map<TopicPartition, Optional<NewPartitionReassignment>> moves = new HashMap<>();
        for (int partition = 0; partition < replicasByPartition.size(); partition++) {
            List<Integer> replicas = new ArrayList<>();
            replicasByPartition.get(partition).forEach(id -> replicas.add(id.asInt()));
            moves.put(new TopicPartition(topic, partition), Optional.of(new NewPartitionReassignment(replicas)));
        }
        return admin.alterPartitionReassignments(moves).all().get();
    }

    /** Partitions whose first replica cannot lead yet stay as they are. */
    Void electPreferred(String topic) throws Exception {
        Set<TopicPartition> partitions = new HashSet<>();
        for (int partition = describe(topic).size() - 1; partition >= 0; partition--) {
            partitions.add(new TopicPartition(topic, partition));
        }
        admin.electLeaders(ElectionType.PREFERRED, partitions).partitions().get();
        return null;
    }

    Void quota(String clientId, double bytesPerSecond) throws Exception {
        ClientQuotaEntity client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, clientId));
        ClientQuotaAlteration.Op rate = new ClientQuotaAlteration.Op("producer_byte_rate", bytesPerSecond);
        return admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(rate)))).all().get();
    }

    Transaction transaction(String id) throws Exception {
        TransactionDescription found = admin.describeTransactions(List.of(id)).description(id).get();
        return new Transaction(found.coordinatorId(), found.producerEpoch(), found.state().toString());
    }

    private static Integer leader(TopicPartitionInfo info) {
        return info.leader() == null || info.leader().isEmpty() ? null : info.leader().id();
    }

    private static List<Integer> ids(List<Node> nodes) {
        return nodes.stream().map(Node::id).toList();
    }
}
