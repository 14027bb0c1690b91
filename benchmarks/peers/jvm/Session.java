import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;

/** Some of a session's events, summed up. Parts can be joined in any order. */
public class Session {
    public static final long GAP_MS = 30 * 60 * 1000;

    public long start = Long.MAX_VALUE;
    public long end = Long.MIN_VALUE;
    public long events;
    public long bytes;
    public long errors;
    public byte[] entryPage;
    public byte[] exitPage;
    public byte[] referrer;
    public byte[] userAgent;

    public static Session of(Event event) {
        Session session = new Session();
        session.start = session.end = event.time;
        session.events = 1;
        session.bytes = event.bytes;
        session.errors = event.error ? 1 : 0;
        session.entryPage = session.exitPage = event.path;
        session.referrer = event.referrer;
        session.userAgent = event.userAgent;
        return session;
    }

    public Session join(Session other) {
        if (other.start < start) {
            start = other.start;
            entryPage = other.entryPage;
            referrer = other.referrer;
            userAgent = other.userAgent;
        }
        if (other.end > end) {
            end = other.end;
            exitPage = other.exitPage;
        }
        events += other.events;
        bytes += other.bytes;
        errors += other.errors;
        return this;
    }

    /** The result's columns, with tabs between them. */
    public String line(String key) {
        return key + '\t' + start + '\t' + end + '\t' + events + '\t' + (end - start) / 1000.0
                + "\tgap\t" + bytes + '\t' + errors
                + '\t' + new String(entryPage, UTF_8) + '\t' + new String(exitPage, UTF_8)
                + '\t' + new String(referrer, UTF_8) + '\t' + new String(userAgent, UTF_8);
    }

    public byte[] encode() {
        byte[][] texts = {entryPage, exitPage, referrer, userAgent};
        int size = 5 * Long.BYTES;
        for (byte[] text : texts) {
            size += Integer.BYTES + text.length;
        }
        ByteBuffer buffer = ByteBuffer.allocate(size);
        buffer.putLong(start).putLong(end).putLong(events).putLong(bytes).putLong(errors);
        for (byte[] text : texts) {
            buffer.putInt(text.length).put(text);
        }
        return buffer.array();
    }

    public static Session decode(byte[] encoded) {
        ByteBuffer buffer = ByteBuffer.wrap(encoded);
        Session session = new Session();
        session.start = buffer.getLong();
        session.end = buffer.getLong();
        session.events = buffer.getLong();
        session.bytes = buffer.getLong();
        session.errors = buffer.getLong();
        session.entryPage = nextText(buffer);
        session.exitPage = nextText(buffer);
        session.referrer = nextText(buffer);
        session.userAgent = nextText(buffer);
        return session;
    }

    private static byte[] nextText(ByteBuffer buffer) {
        byte[] text = new byte[buffer.getInt()];
        buffer.get(text);
        return text;
    }
}
