from pathlib import Path
from typing import Annotated

from typer import Option

from streamgom.cli.options import switch, text
from streamgom.cli.query import Since, Source, Until


def export(
    source: Source,
    to: Annotated[
        list[str],
        text("DEST", "A folder or s3:// address (after avro: for Avro), or cassandra://HOST/NAME."),
    ],
    since: Since = None,
    until: Until = None,
    rate: Annotated[
        float | None, Option(metavar="N", help="Read at most N results a second.")
    ] = None,
    overwrite: Annotated[bool, switch("--overwrite", "Replace what DEST holds.")] = False,
    config: Annotated[
        Path | None, text("FILE", "Take [sink] and [workload] from this config.")
    ] = None,
) -> None:
    """Copy final results to another store, merging small files.

    \b
    Examples:
      streamgom export cassandra://localhost/web --to archive/ --rate 20000
      streamgom export web.toml --until 2026-02 --to s3://logs/january
    """
    from rich.console import Console

    from streamgom.cli.terminal import tell
    from streamgom.sink import exporting

    with Console(stderr=True).status("Reading") as status:
        copied = exporting.export(
            source,
            to,
            since=since,
            until=until,
            rate=rate,
            overwrite=overwrite,
            config=config,
            progress=lambda count: status.update(f"Read {count:,} results"),
        )
    tell(f"Copied {copied:,} result{'' if copied == 1 else 's'} to {' and '.join(to)}")
