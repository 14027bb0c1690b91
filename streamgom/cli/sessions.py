from typing import Annotated

from streamgom.cli.options import (
    Files,
    RecordOptions,
    RunOptions,
    VisitorOptions,
    given,
    switch,
    text,
    with_groups,
)


@with_groups
def sessions(
    files: Files,
    *,
    gap: Annotated[
        str | None, text("DURATION", "A longer pause ends a session. [default: 30m]")
    ] = None,
    max_duration: Annotated[str | None, text("DURATION", "The longest session.")] = None,
    collect: Annotated[
        list[str] | None, text("FIELD", "List this field's first 1,000 values in time order.")
    ] = None,
    pauses: Annotated[
        bool, switch("--pauses", "Count each session's pauses by length, for the report.")
    ] = False,
    run: RunOptions,
    records: RecordOptions,
    visitors: VisitorOptions,
) -> None:
    """Split web logs or any events into sessions.

    \b
    Examples:
      streamgom sessions access.log
      streamgom sessions /var/log/nginx/access.log* --skip-bots --to out/
      streamgom sessions clicks.jsonl --key user.id --time ts --gap 15m --collect page
    """
    from streamgom.cli.running import parse_flags, run_on_files

    fields = collect and ",".join(collect)
    job = given(kind="sessions", gap=gap, max_duration=max_duration, collect=fields, pauses=pauses)
    config = parse_flags({"job": job, "input": given(records, visitors)})
    run_on_files(config, files, run)
