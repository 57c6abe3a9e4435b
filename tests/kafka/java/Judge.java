import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Map;
import kafka.tools.StorageTool;

/**
 * Puts Kafka's own Java clients at the tests' service, for one cluster.
 *
 * <p>Each line of stdin is a JSON request, whose {@code op} picks a case of {@link #answer}. Each gets one line on
 * stdout: {@code {"ok": result}} or {@code {"error": text}}. Bytes are in base64.
 */
public final class Judge {
    private static final ObjectMapper JSON = new ObjectMapper();

    private final String bootstrap;
    private Operator operator;

    private Judge(String bootstrap) {
        this.bootstrap = bootstrap;
    }

    public static void main(String[] args) throws IOException {
        PrintStream replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        Judge judge = new Judge(args[0]);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            Map<String, Object> reply;
            try {
                reply = Collections.singletonMap("ok", judge.answer(JSON.readTree(line)));
            } catch (Exception error) {
                StringWriter trace = new StringWriter();
                error.printStackTrace(new PrintWriter(trace));
                reply = Map.of("error", trace.toString());
            }
            replies.println(JSON.writeValueAsString(reply));
        }
        System.exit(0);
    }

    private Object answer(JsonNode request) throws Exception {
        String op = request.get("op").asText();
        String topic = request.path("topic").asText();
        String isolation = request.path("isolation").asText("read_uncommitted");
        int partitions = request.path("partitions").asInt();
        return switch (op) {
            case "format" -> StorageTool.execute(JSON.treeToValue(request.get("arguments"), String[].class), System.err);
            case "brokers" -> operator().brokers();
            case "topics" -> operator().topics();
            case "create" -> operator().create(topic, partitions, request.get("replicas").asInt(), request.get("configs"));
            case "delete" -> operator().delete(topic);
            case "describe" -> operator().describe(topic);
            case "grow" -> operator().grow(topic, partitions);
            case "reassign" -> operator().reassign(topic, request.get("replicas"));
            case "elect" -> operator().electPreferred(topic);
            case "quota" -> operator().quota(request.get("client").asText(), request.get("rate").asDouble());
            case "transaction" -> operator().transaction(request.get("id").asText());
            case "place" -> Clients.place(bootstrap, topic, JSON.treeToValue(request.get("keys"), byte[][].class));
            case "count" -> Clients.count(bootstrap, topic);
            case "read" -> Clients.read(bootstrap, topic, isolation);
            case "numbers" -> Clients.numbers(bootstrap, topic, isolation, Path.of(request.get("file").asText()));
            default -> throw new IllegalArgumentException("unknown op " + op);
        };
    }

    /** Made late, because the judge formats the nodes before there is a broker to connect to. */
    private Operator operator() {
        if (operator == null) {
            operator = new Operator(bootstrap);
        }
        return operator;
    }
}
