"""Spark Structured Streaming: `spark_sessions.py BROKERS TOPIC FOLDER JARS`.

The whole backlog goes in one micro-batch, which is Spark's cheapest way through it.
"""

import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as f

EVENT = (
    "time timestamp, client string, path string, status int, bytes long, "
    "referrer string, user_agent string"
)


def main(brokers: str, topic: str, folder: str, jars: str) -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    connector = [jar for jar in Path(jars).iterdir() if "kafka" in jar.name or "pool2" in jar.name]
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, connector)),
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": os.cpu_count(),
        "spark.sql.streaming.sessionWindow.merge.sessions.in.local.partition": "true",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    source = {
        "kafka.bootstrap.servers": brokers,
        "kafka.max.poll.records": 5000,
        "subscribe": topic,
        "startingOffsets": "earliest",
    }
    records = spark.readStream.format("kafka").options(**source).load()
    events = (
        records.where(f.length("value") > 0)
        .select(f.inline(f.array(f.from_json(f.col("value").cast("string"), EVENT))))
        .withWatermark("time", "1 minute")
    )
    sessions = events.groupBy(
        f.col("client").alias("key"), f.session_window("time", "30 minutes")
    ).agg(
        f.min("time").alias("start"),
        f.max("time").alias("end"),
        f.count("*").alias("events"),
        f.sum("bytes").alias("bytes"),
        f.count_if(f.col("status") >= 400).alias("errors"),
        f.min_by("path", "time").alias("entry_page"),
        f.max_by("path", "time").alias("exit_page"),
        f.min_by("referrer", "time").alias("referrer"),
        f.min_by("user_agent", "time").alias("user_agent"),
    )
    duration = (f.unix_micros("end") - f.unix_micros("start")) / 1e6
    rows = sessions.drop("session_window").withColumns(
        {"duration": duration, "closed_by": f.lit("gap")}
    )
    writer = rows.writeStream.option("checkpointLocation", f"{folder}/checkpoints")
    writer.trigger(availableNow=True).start(f"{folder}/out", "parquet").awaitTermination()


if __name__ == "__main__":
    main(*sys.argv[1:])
