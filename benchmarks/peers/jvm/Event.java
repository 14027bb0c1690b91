import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.LocalDate;

/** One request. Text that is only carried along stays in bytes, which are cheaper to shuffle. */
public class Event {
    private static final JsonFactory JSON = new JsonFactory();

    public String client;
    public long time;
    public long bytes;
    public boolean error;
    public byte[] path;
    public byte[] referrer;
    public byte[] userAgent;

    /** Reads only the wanted fields, with no tree and no reflection. */
    public static Event parse(byte[] json) {
        Event event = new Event();
        try (JsonParser parser = JSON.createParser(json)) {
            parser.nextToken();
            for (String name; (name = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                switch (name) {
                    case "time" -> event.time = millis(parser.getText());
                    case "client" -> event.client = parser.getText();
                    case "status" -> event.error = parser.getIntValue() >= 400;
                    case "bytes" -> event.bytes = parser.getLongValue();
                    case "path" -> event.path = text(parser);
                    case "referrer" -> event.referrer = text(parser);
                    case "user_agent" -> event.userAgent = text(parser);
                    default -> parser.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return event;
    }

    private static byte[] text(JsonParser parser) throws IOException {
        return parser.getValueAsString("").getBytes(UTF_8);
    }

    /** Reads 2026-01-05T09:30:00.250Z by position, since Instant.parse is slow. */
    private static long millis(String time) {
        LocalDate date = LocalDate.of(number(time, 0, 4), number(time, 5, 7), number(time, 8, 10));
        long minutes = (date.toEpochDay() * 24 + number(time, 11, 13)) * 60 + number(time, 14, 16);
        return (minutes * 60 + number(time, 17, 19)) * 1000 + number(time, 20, 23);
    }

    private static int number(String text, int start, int end) {
        return Integer.parseInt(text, start, end, 10);
    }
}
