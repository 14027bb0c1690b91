import sys
from pathlib import Path
from typing import Annotated

from streamgom.cli.options import DryRun, JsonCounts, Source, text
from streamgom.errors import InputError


def erase(
    source: Source,
    key: Annotated[list[str] | None, text("KEY", "A key to erase. It may be repeated.")] = None,
    keys_from: Annotated[
        str | None, text("FILE", "A file with a key on each line, or - for stdin.")
    ] = None,
    dry_run: DryRun = False,
    json: JsonCounts = False,
) -> None:
    """Remove all that is stored about some keys.

    A running service drops what it holds for them, and no restart, repair or rebuild brings back
    what happened before now. Where keys are hashed, give them in the clear or hashed.

    \b
    Examples:
      streamgom erase web.toml --key 203.0.113.7
      streamgom erase out/ --keys-from requests.txt --dry-run
    """
    from streamgom.cli.correcting import print_corrected
    from streamgom.correct import erasing

    keys = [*(key or ()), *(_lines_of(keys_from) if keys_from else ())]
    print_corrected(erasing.erase(source, keys, dry_run=dry_run), dry_run=dry_run, json=json)


def _lines_of(path: str) -> list[str]:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
        lines = data.decode("utf-8-sig").replace("\r", "\n").split("\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as that, with a key a line") from None
    return [key for line in lines if (key := line.strip())]
