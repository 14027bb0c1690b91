import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.QueryableStoreTypes;

/**
 * Arguments: BROKERS TOPIC FOLDER APPLICATION_ID RECORDS.
 *
 * <p>No watermark crosses a repartition, so on a backlog any shorter grace than the whole backlog
 * drops events. The sessions are therefore read from the store once every record is in it.
 */
public class StreamsSessions {
    private static final Duration GRACE = Duration.ofDays(30);

    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[2]);
        CountDownLatch remaining = new CountDownLatch(Integer.parseInt(arguments[4]));
        Serde<Session> sessions = Serdes.serdeFrom(
                (topic, session) -> session == null ? null : session.encode(),
                (topic, bytes) -> bytes == null ? null : Session.decode(bytes));

        StreamsBuilder builder = new StreamsBuilder();
        var keyed = builder
                .stream(arguments[1], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .process(Parser::new)
                .repartition(Repartitioned
                        .with(Serdes.String(), sessions)
                        .withNumberOfPartitions(Runtime.getRuntime().availableProcessors()));
        keyed.groupByKey(Grouped.with(Serdes.String(), sessions))
                .windowedBy(SessionWindows.ofInactivityGapAndGrace(
                        Duration.ofMillis(Session.GAP_MS), GRACE))
                .reduce(Session::join, Materialized.as("sessions"));
        keyed.foreach((key, session) -> remaining.countDown());

        KafkaStreams streams = new KafkaStreams(builder.build(), settings(arguments));
        streams.start();
        remaining.await();

        var store = streams.store(StoreQueryParameters.fromNameAndType(
                "sessions", QueryableStoreTypes.<String, Session>sessionStore()));
        Path out = Files.createDirectory(folder.resolve("out")).resolve("part-0");
        try (var all = store.fetch(null, null);
                PrintWriter file = new PrintWriter(Files.newBufferedWriter(out))) {
            all.forEachRemaining(row -> file.println(row.value.line(row.key.key())));
        }
        Runtime.getRuntime().halt(0);
    }

    private static Properties settings(String[] arguments) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[2] + "/state");
        settings.put("application.id", arguments[3]);
        settings.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
        settings.put("commit.interval.ms", 10_000);
        settings.put("statestore.cache.max.bytes", 512L << 20);
        settings.put("producer.batch.size", 512 << 10);
        settings.put("producer.compression.type", "lz4");
        settings.put("consumer.max.poll.records", 5000);
        return settings;
    }

    /** Keys each record by its client, and stamps it with its own time. */
    static class Parser implements Processor<byte[], byte[], String, Session> {
        private ProcessorContext<String, Session> context;

        @Override
        public void init(ProcessorContext<String, Session> context) {
            this.context = context;
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            if (record.value() != null && record.value().length > 0) {
                Event event = Event.parse(record.value());
                context.forward(new Record<>(event.client, Session.of(event), event.time));
            }
        }
    }
}
