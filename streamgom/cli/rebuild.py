from typing import Annotated

from typer import Argument

from streamgom.cli.options import ConfigFile, DryRun, JsonCounts, text


def rebuild(
    config: ConfigFile,
    since: Annotated[str, text("TIME", "The start of the range, or `earliest`.")],
    files: Annotated[
        list[str] | None, Argument(metavar="[FILE]...", help="Files to read beside the topic.")
    ] = None,
    until: Annotated[
        str | None, text("TIME", "The end of the range. With it, the service may be running.")
    ] = None,
    dry_run: DryRun = False,
    json: JsonCounts = False,
) -> None:
    """Recompute a range of results from the topic and from files.

    Every result that has an event in the range is replaced, unless the input lacks some of its
    events. Without --until, the service must be stopped: it then goes on from the end of the
    topic, with a fresh state for the config as it is now.

    \b
    Examples:
      streamgom rebuild web.toml --since 2026-01-30 --until 2026-01-31 --dry-run
      streamgom rebuild web.toml --since earliest 'archive/*.gz'
    """
    from streamgom.cli.correcting import RebuildBars, print_corrected
    from streamgom.config import load_config
    from streamgom.correct.ranges import TimeRange
    from streamgom.correct.rebuilding import run_rebuild

    settings, wanted = load_config(config), TimeRange.of(since, until)
    with RebuildBars() as bars:
        corrected = run_rebuild(settings, files or [], wanted, dry_run, bars)
    print_corrected(corrected, dry_run=dry_run, json=json)
