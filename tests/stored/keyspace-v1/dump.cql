CREATE KEYSPACE IF NOT EXISTS "stored_sample"
  WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TABLE IF NOT EXISTS "stored_sample"."streamgom_schema" (
  name text,
  migration int,
  description text static,
  PRIMARY KEY ((name), migration)
);

-- Migration 1
CREATE TABLE IF NOT EXISTS "stored_sample"."sessions" (
  key text,
  start timestamp,
  id text,
  final boolean,
  payload text,
  PRIMARY KEY ((key), start, id)
);

INSERT INTO "stored_sample"."streamgom_schema" (name, migration) VALUES ('sessions', 1);

CREATE TABLE IF NOT EXISTS "stored_sample"."sessions_items" (
  key text,
  start timestamp,
  id text,
  field text,
  position int,
  payload text,
  PRIMARY KEY ((key), start, id, field, position)
);

CREATE TABLE IF NOT EXISTS "stored_sample"."sessions_by_time" (
  bucket timestamp,
  shard int,
  start timestamp,
  id text,
  final boolean,
  payload text,
  PRIMARY KEY ((bucket, shard), start, id)
);

CREATE TABLE IF NOT EXISTS "stored_sample"."sessions_buckets" (
  year int,
  bucket timestamp,
  PRIMARY KEY ((year), bucket)
);

CREATE TABLE IF NOT EXISTS "stored_sample"."sessions_rejected" (
  file text,
  position bigint,
  line bigint,
  reason text,
  record blob,
  PRIMARY KEY ((file, position))
);

CREATE TABLE IF NOT EXISTS "stored_sample"."streamgom_notes" (
  owner text,
  name text,
  part int,
  parts int,
  data blob,
  PRIMARY KEY ((owner, name), part)
);

INSERT INTO "stored_sample"."streamgom_schema" JSON $${"name": "sessions", "migration": 1, "description": "{\n \"version\": 1,\n \"job\": \"sessions\",\n \"settings\": {\n  \"gap\": \"30m\"\n },\n \"input\": {},\n \"schema\": \"/////wgCAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAgAAACsAQAAdAEAADABAAD4AAAAvAAAAIwAAABcAAAABAAAAIT+//8AAAEMFAAAABwAAAAEAAAAAQAAABQAAAAFAAAAcGFnZXMAAAB8/v//sP7//wAAAQUQAAAAGAAAAAQAAAAAAAAABAAAAGl0ZW0AAAAApP7//9j+//8AAAEFEAAAABwAAAAEAAAAAAAAAAgAAAByZWZlcnJlcgAAAADQ/v//BP///wAAAQUQAAAAHAAAAAQAAAAAAAAACQAAAGNsb3NlZF9ieQAAAPz+//8w////AAABAhAAAAAgAAAABAAAAAAAAAAGAAAAZXZlbnRzAAAIAAwACAAHAAgAAAAAAAABQAAAAGj///8AAAEKEAAAABQAAAAEAAAAAAAAAAMAAABlbmQAyP///wAAAgAEAAAAAwAAAFVUQwCc////AAABChAAAAAgAAAABAAAAAAAAAAFAAAAc3RhcnQAAAAIAAwABgAIAAgAAAAAAAIABAAAAAMAAABVVEMA3P///wAAAQUQAAAAFAAAAAQAAAAAAAAAAwAAAGtleQDM////EAAUAAgABgAHAAwAAAAQABAAAAAAAAEFEAAAABgAAAAEAAAAAAAAAAIAAABpZAAABAAEAAQAAAAAAAAA\",\n \"lookups\": [\n  \"time\"\n ],\n \"bucket\": \"1h\",\n \"shards\": 8\n}\n"}$$;

INSERT INTO "stored_sample"."streamgom_notes" JSON $${"owner": "sessions", "name": "state-1", "part": 0, "data": "0x7374617465", "parts": 1}$$;

INSERT INTO "stored_sample"."streamgom_notes" JSON $${"owner": "sessions", "name": "run.json", "part": 0, "data": "0x7b0a202276657273696f6e223a20312c0a2022696e7075745f6964223a202273616d706c65222c0a202267656e65726174696f6e223a20312c0a20227370616e223a205b0a2020313736373232353630303235303030302c0a2020313736373331323030303030303030300a205d0a7d0a", "parts": 1}$$;

INSERT INTO "stored_sample"."sessions" JSON $${"key": "203.0.113.7", "start": "2026-01-01 00:00:00.250Z", "id": "48f7c04b01a723df12a3a37d9e662eb6", "final": true, "payload": "{\"v\":1,\"_children\":{\"pages\": 3},\"id\":\"48f7c04b01a723df12a3a37d9e662eb6\",\"key\":\"203.0.113.7\",\"start\":\"2026-01-01T00:00:00.250000Z\",\"end\":\"2026-01-01T00:00:02.250000Z\",\"events\":3,\"closed_by\":\"gap\",\"referrer\":\"é\"}"}$$ USING TIMESTAMP 1767225600250007;

INSERT INTO "stored_sample"."sessions" JSON $${"key": "b", "start": "2026-01-02 00:00:00.000Z", "id": "5e2bd355ee8b93a36187d36be1f4dcef", "final": false, "payload": "{\"v\":1,\"id\":\"5e2bd355ee8b93a36187d36be1f4dcef\",\"key\":\"b\",\"start\":\"2026-01-02T00:00:00.000000Z\",\"end\":\"2026-01-02T00:00:00.000000Z\",\"events\":1,\"closed_by\":\"open\",\"referrer\":null,\"pages\":null}"}$$ USING TIMESTAMP 1767312000000002;

INSERT INTO "stored_sample"."sessions_items" JSON $${"key": "203.0.113.7", "start": "2026-01-01 00:00:00.250Z", "id": "48f7c04b01a723df12a3a37d9e662eb6", "field": "pages", "position": 0, "payload": "\"/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a/a\""}$$;

INSERT INTO "stored_sample"."sessions_items" JSON $${"key": "203.0.113.7", "start": "2026-01-01 00:00:00.250Z", "id": "48f7c04b01a723df12a3a37d9e662eb6", "field": "pages", "position": 1, "payload": "\"/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b/b\""}$$;

INSERT INTO "stored_sample"."sessions_items" JSON $${"key": "203.0.113.7", "start": "2026-01-01 00:00:00.250Z", "id": "48f7c04b01a723df12a3a37d9e662eb6", "field": "pages", "position": 2, "payload": "\"/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c/c\""}$$;

INSERT INTO "stored_sample"."sessions_by_time" JSON $${"bucket": "2026-01-02 00:00:00.000Z", "shard": 6, "start": "2026-01-02 00:00:00.000Z", "id": "5e2bd355ee8b93a36187d36be1f4dcef", "final": false, "payload": "{\"v\":1,\"id\":\"5e2bd355ee8b93a36187d36be1f4dcef\",\"key\":\"b\",\"start\":\"2026-01-02T00:00:00.000000Z\",\"end\":\"2026-01-02T00:00:00.000000Z\",\"events\":1,\"closed_by\":\"open\",\"referrer\":null,\"pages\":null}"}$$ USING TIMESTAMP 1767312000000002;

INSERT INTO "stored_sample"."sessions_by_time" JSON $${"bucket": "2026-01-01 00:00:00.000Z", "shard": 5, "start": "2026-01-01 00:00:00.250Z", "id": "48f7c04b01a723df12a3a37d9e662eb6", "final": true, "payload": "{\"v\":1,\"_children\":{\"pages\": 3},\"id\":\"48f7c04b01a723df12a3a37d9e662eb6\",\"key\":\"203.0.113.7\",\"start\":\"2026-01-01T00:00:00.250000Z\",\"end\":\"2026-01-01T00:00:02.250000Z\",\"events\":3,\"closed_by\":\"gap\",\"referrer\":\"é\"}"}$$ USING TIMESTAMP 1767225600250007;

INSERT INTO "stored_sample"."sessions_buckets" JSON $${"year": 2026, "bucket": "2026-01-01 00:00:00.000Z"}$$;

INSERT INTO "stored_sample"."sessions_buckets" JSON $${"year": 2026, "bucket": "2026-01-02 00:00:00.000Z"}$$;

INSERT INTO "stored_sample"."sessions_rejected" JSON $${"file": "a.log", "position": 512, "line": 7, "reason": "no time", "record": "0xff202278220a"}$$;
