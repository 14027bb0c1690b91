"""How a folder commits: files wait in `_streamgom/staged/`, and a journal lists their moves.

Once the journal is written, the commit counts as done: if it is killed, the next holder of the
lock carries out the journal before anything else.
"""

import re
from collections.abc import Mapping
from typing import Any

from streamgom.sink.files.volume import PRIVATE, Volume
from streamgom.sink.metadata import RecordFormat

FOLDER_JOURNAL = RecordFormat(1)
STAGED = f"{PRIVATE}/staged"
REJECTED = "_rejected"
DATE_FOLDER = re.compile(r"(?:start_)*date=([0-9]{4}-[0-9]{2}-[0-9]{2})")
JOURNAL = f"{PRIVATE}/journal.json"


def write_journal(
    volume: Volume,
    moves: Mapping[str, str],
    deletions: set[str],
    gradual: bool,
    path: str = JOURNAL,
) -> None:
    """`moves` gives each target's staged name, in the order in which they are to appear."""
    journal = {
        "delete": sorted(deletions - moves.keys()),
        "move": [(staged, target) for target, staged in moves.items()],
        "gradual": gradual,
    }
    volume.write(path, FOLDER_JOURNAL.pack(journal))


def is_half_published(volume: Volume) -> bool:
    """Whether a commit is under way that readers may not see a part of."""
    journal = _read(volume)
    return journal is not None and not journal.get("gradual")


def settle(volume: Volume) -> None:
    """Carry out the journal, if there is one, and drop whatever else is staged."""
    if (journal := _read(volume)) is not None:
        waiting = set(volume.list(STAGED))
        moves = {to: f"{STAGED}/{staged}" for staged, to in journal["move"] if _ours(to)}
        moves = {target: source for target, source in moves.items() if source in waiting}
        # A writer that misses a file must already find the record that says where it went.
        for target in [target for target in moves if target.startswith(PRIVATE)]:
            volume.move(moves.pop(target), target)
        for path in filter(_ours, journal["delete"]):
            volume.delete(path)
        for target, source in moves.items():
            volume.move(source, target)
        volume.delete(JOURNAL)
    volume.delete_tree(STAGED)
    volume.sweep()


def _read(volume: Volume) -> dict[str, Any] | None:
    data = volume.read(JOURNAL)
    return None if data is None else FOLDER_JOURNAL.unpack(data, f"{volume.root}/{JOURNAL}")


def _ours(path: str) -> bool:
    """A journal is read from the folder, and may have been put there by anyone."""
    top = path.partition("/")[0]
    inside = top in (PRIVATE, REJECTED) or DATE_FOLDER.fullmatch(top) is not None
    return inside and ".." not in path.split("/")
