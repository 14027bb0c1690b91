from typing import Annotated

from streamgom.cli.options import (
    Files,
    RecordFlags,
    RunFlags,
    VisitorFlags,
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
    aggregate: Annotated[
        list[str] | None, text("NAME=EXPR", "A column of your own, such as 'paid=sum(price)'.")
    ] = None,
    split_daily: Annotated[str | None, text("ZONE", "Midnight there ends a session.")] = None,
    split_on_change: Annotated[
        list[str] | None, text("FIELD", "A new value in this field begins a new session.")
    ] = None,
    split_before: Annotated[
        str | None, text("CONDITION", "An event that meets it begins a new session.")
    ] = None,
    split_after: Annotated[
        str | None, text("CONDITION", "An event that meets it ends its session.")
    ] = None,
    events_to: Annotated[
        str | None, text("DEST", "Also store each event, with its session's id and its position.")
    ] = None,
    events_with: Annotated[
        list[str] | None, text("FIELD,...", "The fields that those events keep.")
    ] = None,
    run: RunFlags,
    records: RecordFlags,
    visitors: VisitorFlags,
) -> None:
    """Split web logs or any events into sessions.

    \b
    Examples:
      streamgom sessions access.log
      streamgom sessions /var/log/nginx/access.log* --skip-bots --to out/
      streamgom sessions clicks.jsonl --key user.id --time ts --gap 15m --collect page
      streamgom sessions segment.jsonl --aggregate 'paid=sum(properties.revenue)' --split-daily UTC
    """
    from streamgom.cli.running import parse_flags, run_on_files

    job = given(
        kind="sessions",
        gap=gap,
        max_duration=max_duration,
        collect=collect and ",".join(collect),
        pauses=pauses,
        aggregate=aggregate,
        split_daily=split_daily,
        split_on_change=split_on_change and ",".join(split_on_change),
        split_before=split_before,
        split_after=split_after,
    )
    sink = given(events_to=events_to, events_with=events_with and ",".join(events_with))
    config = parse_flags({"job": job, "input": given(records, visitors), "sink": sink})
    run_on_files(config, files, run, know_exports=True)
