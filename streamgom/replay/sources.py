"""Opening files that may be growing, and that are read more than once."""

import glob
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from streamgom.config.input import InputSettings
from streamgom.errors import InputError
from streamgom.formats.files import open_files
from streamgom.model.events import Field
from streamgom.model.records import InputFile
from streamgom.sources.compression import codec_of
from streamgom.sources.faults import naming_failures
from streamgom.sources.stored import Stored, ignore_missing, list_files

#: A file that nobody has written for this long is whole, with or without a last line end.
SETTLED_SECONDS = 300

#: Size and modification time. Renaming keeps them, and writing does not.
Signature = tuple[int, float]


def signature_of(stored: Stored) -> Signature:
    return stored.size or 0, stored.modified


@dataclass(frozen=True)
class Source:
    stored: Stored
    file: InputFile
    #: Whether a part of it can be read without all that comes before.
    seekable: bool
    #: Whether an unfinished last record has to wait.
    growing: bool


#: Is told of a file that cannot be read.
OnError = Callable[[Stored, InputError], None]


def stop_at(stored: Stored, error: InputError) -> None:
    raise error


@dataclass(frozen=True)
class Opener:
    settings: InputSettings
    fields: tuple[Field, ...]

    @property
    def together(self) -> bool:
        """Captures are opened with their neighbours, since a datagram may span two."""
        return self.settings.format == "pcap"

    def open(self, files: Sequence[Stored], on_error: OnError = stop_at) -> list[Source]:
        """The files that are not empty, by rank. One that cannot be read goes to `on_error`."""
        opened: dict[str, Source] = {}
        refuse_pipes(files)
        for stored in (file for file in files if file.size):
            try:
                with naming_failures(stored.name):
                    [file] = open_files([stored], self.settings, self.fields)
                opened[stored.name] = self._source(stored, file)
            except InputError as error:
                on_error(stored, error)
        if self.together and len(opened) > 1:
            captures = [source.stored for source in opened.values()]
            for file in open_files(captures, self.settings, self.fields):
                opened[file.name] = replace(opened[file.name], file=file)
        # Of two copies, the plain one is the cheaper to read.
        return sorted(opened.values(), key=lambda source: (source.file.rank, not source.seekable))

    def _source(self, stored: Stored, file: InputFile) -> Source:
        plain = stored.path is not None and not _is_compressed(stored)
        fresh = time.time() - stored.modified < SETTLED_SECONDS
        return Source(stored, file, plain and not self.together, plain and fresh)


def refuse_pipes(files: Sequence[Stored]) -> None:
    for stored in files:
        if stored.size is None:
            raise InputError(
                f"{stored.name}: a pipe cannot be read again or recognised later; "
                "save it to a file first"
            )


def _is_compressed(stored: Stored) -> bool:
    with naming_failures(stored.name), closing(stored.open_raw()) as raw:
        return codec_of(raw.read(16)) is not None


def absolute(pattern: str) -> str:
    """The same files for a process in any working folder."""
    return pattern if "://" in pattern else str(Path(pattern).expanduser().absolute())


def rotated_from(names: Sequence[str]) -> list[Stored]:
    """The files that rotation may have turned these into, such as `access.log.1.gz`."""
    patterns = [f"{name}*" if "://" in name else f"{glob.escape(name)}*" for name in names]
    return [file for file in list_files(patterns, ignore_missing) if file.size is not None]
