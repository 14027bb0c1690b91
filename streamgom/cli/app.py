"""The `streamgom` program: its commands, and how their failures reach the user."""

import errno
import functools
import gc
import importlib
import os
import shlex
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from streamgom.cli.help import SectionedCommand
from streamgom.cli.terminal import tell
from streamgom.errors import StreamgomError, UnavailableError

JOB_COMMANDS = ("sessions", "flows", "statements")
COMMANDS = (
    *JOB_COMMANDS,
    *("run", "report", "query", "export", "compact", "rebuild", "erase"),
    *("init", "plan", "serve", "replay", "status", "schema"),
)
HELP_FLAGS = ("-h", "--help")
#: What a shell reports for a program that a signal stopped.
EXIT_INTERRUPTED = 128 + signal.SIGINT
EXIT_PIPE_CLOSED = 128 + signal.SIGPIPE


def overview(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Web sessions, TCP flows and statements from ordered event logs, on files or Kafka.

    \b
    Examples:
      streamgom sessions access.log --to out/
      streamgom report out/
      streamgom init access.log && streamgom serve streamgom.toml

    \b
    Exit codes: 2 a wrong flag or setting, 3 unreadable input, 4 stored data that
    does not fit the run, 5 a server or disk that is unavailable, 130 interrupted.
    """
    if version:
        from importlib.metadata import version as version_of

        print(f"streamgom {version_of('streamgom')}")
        raise typer.Exit


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Expected failures end in one message and an exit code. Only a bug shows a traceback."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
            sys.stdout.flush()
        except StreamgomError as error:
            tell(_with_config(str(error), arguments.get("config")), "error")
            raise typer.Exit(error.exit_code) from None
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr, flush=True)
            # The command has cleaned up. A thread may still be blocked on a pipe or a server.
            os._exit(EXIT_INTERRUPTED)
        except BrokenPipeError:
            os._exit(EXIT_PIPE_CLOSED)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            tell(f"cannot write {error.filename or 'the output'}: {error.strerror}", "error")
            # Python would try once more to flush stdout, and complain.
            os._exit(UnavailableError.exit_code)

    return guarded


def _with_config(message: str, config: object) -> str:
    """Advice from code that does not know the config's path has a word in its place."""
    if config is None:
        return message
    return message.replace("rebuild CONFIG ", f"rebuild {shlex.quote(str(config))} ")


def build_app(first_argument: str = "") -> typer.Typer:
    """Setting up flags is slow, so it leaves out those that the first argument rules out."""
    # Plain help needs no Rich, whose import alone would double the time that `--help` takes.
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": HELP_FLAGS, "max_content_width": 100},
    )
    app.callback(invoke_without_command=True)(overview)
    for name in [first_argument] if first_argument in COMMANDS else COMMANDS:
        command = getattr(importlib.import_module(f"streamgom.cli.{name}"), name)
        if first_argument in HELP_FLAGS:
            app.command(name, help=command.__doc__)(lambda: None)
        else:
            app.command(name, cls=SectionedCommand)(_guarded(command))
    return app


def main() -> None:
    # NumPy would start a spinning thread on every core, for linear algebra that nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would read the metadata of every installed package, in search of plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # Imports make objects that never die, and collecting after every 700 adds a tenth to start-up.
    gc.set_threshold(200_000)
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115 (it is None after `2>&-`)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    first_argument = next(iter(sys.argv[1:]), "")
    if first_argument in (*JOB_COMMANDS, "run", "serve", "rebuild"):
        from streamgom.cli.allocator import share_one_heap

        share_one_heap()
    if first_argument in JOB_COMMANDS:
        from streamgom.cli.deferred import defer_slow_work

        defer_slow_work()
        gc.set_threshold(1_000_000)  # they make next to no cycles
    try:
        build_app(first_argument)(prog_name="streamgom")
    except SystemExit as ending:
        # These run no code of the user's, and have closed their files. Taking the modules apart
        # would cost more than a small log does.
        if first_argument in (*JOB_COMMANDS, *HELP_FLAGS) and not ending.code:
            sys.stdout.flush()
            os._exit(0)
        raise
    finally:
        gc.freeze()  # or Python would search every module for cycles on its way out
