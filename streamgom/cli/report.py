from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamgom.cli.options import text


def report(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE", help="A folder, s3:// or cassandra:// address, or a config (.toml)."
        ),
    ],
    to: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    key: Annotated[str | None, text("KEY", "Only this visitor, flow or account.")] = None,
    since: Annotated[str | None, text("TIME", "Only results that start then or later.")] = None,
    until: Annotated[str | None, text("TIME", "Only results that start before then.")] = None,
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
