from streamgom.cli.options import ConfigFile


def schema(config: ConfigFile) -> None:
    """Print the CQL that creates a config's keyspace and tables.

    It is for sites where streamgom may not change schemas, and connects to nothing.

    \b
    Examples:
      streamgom schema web.toml > web.cql && cqlsh -f web.cql
    """
    from streamgom.config import load_config
    from streamgom.jobs import build_job
    from streamgom.sink.cassandra.tables import script
    from streamgom.sink.description import Description

    loaded = load_config(config)
    print(script(Description.of(build_job(loaded), loaded.input), loaded.sink), end="")
