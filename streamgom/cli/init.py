import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from streamgom.cli.options import RecordFlags, VisitorFlags, given, text, with_groups

REPAIR_WITHIN = "3d"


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
    records: RecordFlags,
    visitors: VisitorFlags,
) -> None:
    """Write a commented config that fits a sample file.

    \b
    Examples:
      streamgom init access.log
      streamgom init clicks.jsonl --key user.id --time ts --to cassandra://localhost:9042/web
      streamgom init trace.pcap --job flows --name net --output net.toml
    """
    from streamgom.cli.running import parse_flags, prepare_files
    from streamgom.cli.terminal import tell
    from streamgom.config.template import commented_config
    from streamgom.embedded.preparing import listed, usual_settings, with_input
    from streamgom.errors import ConfigError
    from streamgom.formats.files import open_files
    from streamgom.model.text import visible
    from streamgom.sink.address import parse_address

    chosen: dict[str, Any] = {
        "name": name,
        "input": given(records, visitors),
        "job": given(kind=job, amount=amount, mark_rejected=job == "statements"),
        "sink": {"to": to},
    }
    config = parse_flags(chosen)
    if parse_address(to).kind != "kafka":
        chosen["repair"] = {"within": REPAIR_WITHIN}
    chosen["kafka"] = {"brokers": "localhost:9092", "topic": f"{name}-input"}
    sources = listed([sample])
    tool, usual = usual_settings(config.input, sources) if job == "sessions" else ("", {})
    prepared = prepare_files(with_input(config, usual), sources, know_exports=False)
    settings = prepared.config.input
    chosen["input"] |= usual | ({"types": settings.types} if settings.types else {})
    files = open_files(prepared.sources, settings, prepared.job.fields)
    kind = f"is an export of {tool}, and " if tool else ""
    remarks = [visible(f"{file.name} {kind}is read as {file.description}.") for file in files[:1]]
    content = commented_config(chosen, [*remarks, "A setting behind one # shows its default."])
    if str(output) == "-":
        print(content, end="")
        return
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(content)
    except OSError as error:
        raise ConfigError(f"{output}: {error.strerror}; name another with --output") from None
    command = shlex.join(["streamgom", "run", str(output), sample])
    tell("\n".join([*remarks, f"Wrote {output}. Next: {command}"]))
