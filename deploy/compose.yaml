# One machine: Kafka, Cassandra and every role in one process. Drop logs into deploy/logs/.
#
#   docker compose -f deploy/compose.yaml up --build
#   docker compose -f deploy/compose.yaml exec cassandra cqlsh -e 'SELECT * FROM web.sessions LIMIT 5'
name: streamgom

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1 # a lone broker has no copy to outlast a power cut
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: /opt/kafka/bin/kafka-cluster.sh cluster-id --bootstrap-server localhost:19092
      interval: 10s
      start_period: 1m
    restart: unless-stopped

  cassandra:
    image: cassandra:5.0
    # By default a node acknowledges writes that it has not synced, and a lone one can lose them.
    # The image has no variable for this setting.
    command:
      - sh
      - -c
      - >-
        sed -i -e 's/^commitlog_sync:.*/commitlog_sync: batch/' -e '/^commitlog_sync_period:/d'
        /etc/cassandra/cassandra.yaml && exec docker-entrypoint.sh cassandra -f
    environment:
      MAX_HEAP_SIZE: 1G
    ports: ["127.0.0.1:9042:9042"]
    volumes: ["cassandra:/var/lib/cassandra"]
    healthcheck:
      test: cqlsh -e 'SELECT now() FROM system.local'
      interval: 10s
      start_period: 3m
    restart: unless-stopped

  streamgom:
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, /etc/streamgom/streamgom.toml, --listen, "0.0.0.0:9464"]
    depends_on:
      kafka: {condition: service_healthy}
      cassandra: {condition: service_healthy}
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./compose.toml:/etc/streamgom/streamgom.toml:ro
      - ${LOGS:-./logs}:/logs:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 2m

volumes:
  kafka:
  cassandra:
