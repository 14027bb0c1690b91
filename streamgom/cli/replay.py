from typing import Annotated

from typer import Argument

from streamgom.cli.options import ConfigFile, switch, text


def replay(
    config: ConfigFile,
    files: Annotated[
        list[str] | None, Argument(metavar="FILE", help="Files, folders, globs or buckets.")
    ] = None,
    end: Annotated[
        bool, switch("--end", "Close the open results afterwards, as the end of a file does.")
    ] = False,
    follow: Annotated[
        bool, switch("--follow", "Keep sending what is added, through rotations, until Ctrl-C.")
    ] = False,
    speed: Annotated[float | None, text("N", "Keep the log's own pace, N times as fast.")] = None,
    abandon: Annotated[
        bool, switch("--abandon", "First give up what an unfinished replay has not sent.")
    ] = False,
) -> None:
    """Send files into a pipeline's input topic, in time order.

    Files are known by their content, so only what is new is sent: renaming, compressing, appending
    or repeating the command doubles nothing. A replay that was cut short is finished first.

    \b
    Examples:
      streamgom replay web.toml access.log --end
      streamgom replay web.toml '/var/log/nginx/access.log*' --follow
      streamgom replay web.toml --end
    """
    import asyncio

    from streamgom.cli.replaying import TerminalListener
    from streamgom.config import load_config
    from streamgom.replay import command

    request = command.Request(files or (), end, follow, speed, abandon)
    settings = load_config(config)
    with TerminalListener() as listener:
        sent = asyncio.run(command.replay(settings, request, listener))
    print(listener.summary(sent, request, settings))
