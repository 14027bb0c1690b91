import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.kafka.common.TopicPartition;

/**
 * Arguments: BROKERS TOPIC FOLDER, and "windows" or "process". For live traffic, the offset at which
 * each partition will end follows.
 */
public class FlinkSessions {
    public static void main(String[] arguments) throws Exception {
        String folder = arguments[2];
        StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(
                Configuration.fromMap(Map.of(
                        "state.backend.type", "hashmap",
                        "execution.checkpointing.interval", "10 s",
                        "execution.checkpointing.dir", "file://" + folder + "/checkpoints",
                        "pipeline.object-reuse", "true",
                        // Fail, should a type ever fall back to the slow Kryo serializer.
                        "pipeline.generic-types", "false",
                        "rest.bind-address", "127.0.0.1",
                        "jobmanager.bind-host", "127.0.0.1",
                        "taskmanager.bind-host", "127.0.0.1")));
        flink.setParallelism(Runtime.getRuntime().availableProcessors());

        Map<TopicPartition, Long> ends = new HashMap<>();
        for (int i = 4; i < arguments.length; i++) {
            ends.put(new TopicPartition(arguments[1], i - 4), Long.parseLong(arguments[i]));
        }
        boolean live = !ends.isEmpty();
        KafkaSource<Event> backlog = KafkaSource.<Event>builder()
                .setBootstrapServers(arguments[0])
                .setTopics(arguments[1])
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(live ? OffsetsInitializer.offsets(ends) : OffsetsInitializer.latest())
                // Live records gather for as long as streamgom lets them, which saves Flink CPU.
                .setProperty("fetch.min.bytes", live ? "8000000" : "1")
                .setProperty("fetch.max.wait.ms", live ? "250" : "500")
                .setProperty("max.poll.records", "5000")
                .setValueOnlyDeserializer(new Parser())
                .build();
        WatermarkStrategy<Event> watermarks = WatermarkStrategy
                .<Event>forBoundedOutOfOrderness(Duration.ofMinutes(1))
                .withTimestampAssigner((event, produced) -> event.time);
        KeyedStream<Event, String> events =
                flink.fromSource(backlog, watermarks, "backlog").keyBy(event -> event.client);

        DataStream<String> lines = arguments[3].equals("process")
                ? events.process(new Sessionizer())
                : events.window(EventTimeSessionWindows.withGap(Duration.ofMillis(Session.GAP_MS)))
                        .aggregate(new Summer(), new Speller());
        Path out = new Path(folder, "out");
        lines.sinkTo(FileSink.forRowFormat(out, new SimpleStringEncoder<String>()).build());
        flink.execute();
    }

    public static class Parser extends AbstractDeserializationSchema<Event> {
        @Override
        public Event deserialize(byte[] value) {
            return value == null || value.length == 0 ? null : Event.parse(value);
        }
    }

    public static class Summer implements AggregateFunction<Event, Session, Session> {
        @Override
        public Session createAccumulator() {
            return new Session();
        }

        @Override
        public Session add(Event event, Session session) {
            return session.join(Session.of(event));
        }

        @Override
        public Session merge(Session one, Session other) {
            return one.join(other);
        }

        @Override
        public Session getResult(Session session) {
            return session;
        }
    }

    public static class Speller implements WindowFunction<Session, String, String, TimeWindow> {
        @Override
        public void apply(String key, TimeWindow window, Iterable<Session> one, Collector<String> out) {
            out.collect(one.iterator().next().line(key));
        }
    }

    /** Session windows move a timer for every event. This sets one when a session begins. */
    public static class Sessionizer extends KeyedProcessFunction<String, Event, String> {
        /** Partitions are read at different speeds, so a key can have several open sessions. */
        private transient ValueState<List<Session>> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("open", Types.LIST(Types.POJO(Session.class))));
        }

        @Override
        public void processElement(Event event, Context context, Collector<String> out)
                throws Exception {
            List<Session> open = state.value();
            if (open == null) {
                open = new ArrayList<>(2);
            }
            Session joined = Session.of(event);
            for (int i = open.size() - 1; i >= 0; i--) {
                Session session = open.get(i);
                if (session.start - Session.GAP_MS <= event.time
                        && event.time <= session.end + Session.GAP_MS) {
                    joined = open.remove(i).join(joined);
                }
            }
            if (joined.events == 1) {
                context.timerService().registerEventTimeTimer(event.time + Session.GAP_MS);
            }
            open.add(joined);
            state.update(open);
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out)
                throws Exception {
            List<Session> open = state.value();
            if (open == null) {
                return;
            }
            long watermark = context.timerService().currentWatermark();
            for (int i = open.size() - 1; i >= 0; i--) {
                long deadline = open.get(i).end + Session.GAP_MS;
                if (deadline <= watermark) {
                    out.collect(open.remove(i).line(context.getCurrentKey()));
                } else {
                    context.timerService().registerEventTimeTimer(deadline);
                }
            }
            state.update(open.isEmpty() ? null : open);
        }
    }
}
