"""Iceberg's own REST catalog, and Spark as another engine on its tables."""

from pathlib import Path

from tests.servers.process import LOOPBACK, Process, free_port, http_get
from tests.servers.programs import POMS, QUICK_JVM, find_program, jars

HERE = Path(__file__).parent


def _java(pom, source, *options):
    classes = f"{jars(POMS / pom)}/*"
    return [find_program("java"), *QUICK_JVM, *options, "-cp", classes, HERE / source]


class RestCatalog(Process):
    def __init__(self, folder):
        port = free_port()
        self.uri = f"http://{LOOPBACK}:{port}"
        command = [*_java("iceberg.xml", "RestCatalog.java", "-Xmx256m"), LOOPBACK, port, folder]
        super().__init__(command, folder / "catalog.log", cwd=folder)

    def ready(self):
        return http_get(f"{self.uri}/v1/config")[0] == 200


def spark_sql(catalog_uri, folder, statements):
    """Runs them, with that REST catalog as `lake`."""
    settings = {
        "master": "local[1]",
        "driver.host": LOOPBACK,
        "driver.bindAddress": LOOPBACK,
        "ui.enabled": "false",
        "local.dir": folder,
        "sql.shuffle.partitions": 1,
        "sql.session.timeZone": "UTC",
        "sql.codegen.wholeStage": "false",
        "sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.lake.type": "rest",
        "sql.catalog.lake.uri": catalog_uri,
        "sql.catalog.lake.cache-enabled": "false",
        "testing": "true",  # or it would remove no orphan file younger than a day
    }
    options = [f"-Dspark.{name}={value}" for name, value in settings.items()]
    opened = ("java.nio", "java.net", "java.lang.invoke", "sun.nio.ch", "sun.util.calendar")
    options += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in opened]
    (script := folder / "statements.sql").write_text("\n".join(statements))
    command = [*_java("spark-iceberg.xml", "SparkSql.java", "-Xmx1g", *options), script]
    with Process(
        command, folder / "spark.log", env={"SPARK_LOCAL_IP": LOOPBACK}, cwd=folder
    ) as job:
        assert job.wait(600) == 0, job.log.rpartition("Exception in thread")[2][:6000]
