import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from streamgom.cli.options import RecordOptions, VisitorOptions, given, text, with_groups


@with_groups
def init(
    sample: Annotated[str, Argument(metavar="SAMPLE", help="A file like those to be read.")],
    *,
    output: Annotated[
        Path, text("FILE", "The config to write, or - for stdout. [default: streamgom.toml]")
    ] = Path("streamgom.toml"),
    name: Annotated[str, text("NAME", "The pipeline's name. [default: events]")] = "events",
    job: Annotated[str, text("KIND", "sessions (the default), flows or statements.")] = "sessions",
    amount: Annotated[str | None, text("FIELD", "For statements: each line's amount.")] = None,
    to: Annotated[str, text("DEST", "Where results go. [default: results/]")] = "results/",
    records: RecordOptions,
    visitors: VisitorOptions,
) -> None:
    """Write a commented config that fits a sample file.

    \b
    Examples:
      streamgom init access.log
      streamgom init clicks.jsonl --key user.id --time ts --to cassandra://localhost:9042/web
      streamgom init trace.pcap --job flows --name net --output net.toml
    """
    from streamgom.cli.running import parse_flags
    from streamgom.cli.terminal import tell
    from streamgom.config.template import commented_config
    from streamgom.errors import ConfigError
    from streamgom.formats.files import open_files
    from streamgom.jobs import build_job
    from streamgom.model.text import visible
    from streamgom.sink.address import parse_address

    chosen = {
        "name": name,
        "input": given(records, visitors),
        "job": given(kind=job, amount=amount),
        "sink": {"to": to},
    }
    config = parse_flags(chosen)
    parse_address(to)
    chosen["kafka"] = {"brokers": "localhost:9092", "topic": f"{name}-input"}
    files = open_files([sample], config.input, build_job(config.job).fields)
    notes = [visible(f"{file.name} is read as {file.description}.") for file in files[:1]]
    content = commented_config(chosen, [*notes, "A setting behind one # shows its default."])
    if str(output) == "-":
        print(content, end="")
        return
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(content)
    except OSError as error:
        raise ConfigError(f"{output}: {error.strerror}; name another with --output") from None
    command = shlex.join(["streamgom", "run", str(output), sample])
    tell("\n".join([*notes, f"Wrote {output}. Next: {command}"]))
