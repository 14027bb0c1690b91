import sys
from typing import Annotated

from typer import Option

from streamgom.cli.options import Key, Since, Source, Until, switch, text


def query(
    source: Source,
    key: Key = None,
    since: Since = None,
    until: Until = None,
    host: Annotated[str | None, text("ADDRESS", "Only flows to or from this host.")] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="Only flows to or from this port.")
    ] = None,
    columns: Annotated[str | None, text("NAME,...", "Only these columns, in this order.")] = None,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="Only the N earliest. A table shows 50.")
    ] = None,
    after: Annotated[str | None, text("START,ID", "Go on after this row.")] = None,
    json: Annotated[bool, switch("--json", "Print a JSON object a line.")] = False,
    csv: Annotated[bool, switch("--csv", "Print CSV.")] = False,
) -> None:
    """Print stored results, by key, time, host or port.

    Times are UTC unless they name an offset.

    \b
    Examples:
      streamgom query out/ --key 203.0.113.7
      streamgom query web.toml --since '2h ago' --json
      streamgom query cassandra://localhost/net --host 192.0.2.1 --port 443 --csv
    """
    from streamgom.cli.terminal import tell
    from streamgom.errors import ConfigError
    from streamgom.queries.querying import print_results
    from streamgom.sink.selection import Selection

    if json and csv:
        raise ConfigError("pass --json or --csv, not both")
    selection = Selection.of(
        key=key,
        since=since,
        until=until,
        host=host,
        port=port,
        columns=columns,
        limit=limit,
        after=after,
    )
    form = "json" if json else "csv" if csv else "table"
    for remark in print_results(source, selection, form, sys.stdout):
        tell(remark)
