from pathlib import Path
from typing import Annotated

from streamgom.cli.options import DEST_HELP, Overwrite, Since, Source, Until, text


def export(
    source: Source,
    to: Annotated[list[str], text("DEST", DEST_HELP)],
    since: Since = None,
    until: Until = None,
    rate: Annotated[float | None, text("N", "Read at most N results a second.")] = None,
    overwrite: Overwrite = False,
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
    from streamgom.queries import exporting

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
