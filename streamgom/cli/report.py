from pathlib import Path
from typing import Annotated

from typer import Option

from streamgom.cli.options import Key, Since, Source, Until


def report(
    source: Source,
    to: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    key: Key = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write one self-contained HTML page about stored results.

    \b
    Examples:
      streamgom report out/
      streamgom report web.toml --since '7d ago' --to week.html
      streamgom report statements/ --key ACC-1042 --since 2026-01 --until 2026-02
    """
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    from streamgom.report.page import write_report
    from streamgom.sink.selection import Selection

    selection, console = Selection.of(key=key, since=since, until=until), Console(stderr=True)
    columns = SpinnerColumn(), "Read {task.completed:,} results", TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)
        write_report(source, selection, to, lambda count: bar.advance(task, count))
    print(to)
