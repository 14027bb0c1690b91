"""Opens whatever the user points at, each source by what its first bytes say it is."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from streamgom.config.input import InputSettings
from streamgom.errors import InputError
from streamgom.formats.columnar import MAGICS, columnar_format
from streamgom.formats.columnar.frames import table_reader
from streamgom.formats.decoders import decoder_for
from streamgom.formats.ledgers.fields import rules_of
from streamgom.formats.text.file import TextFile
from streamgom.formats.text.small_files import open_skimming
from streamgom.formats.wanted import Wanted
from streamgom.model.events import Field
from streamgom.model.records import InputFile
from streamgom.sources.compression import codec_of
from streamgom.sources.stored import Stored, list_files

_HEAD_BYTES = 4096
_CAPTURES = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d", b"\x0a\x0d\x0d\x0a")
_UNREADABLE = {
    (*_CAPTURES, *(magic[::-1] for magic in _CAPTURES)): (
        "a packet capture; use `streamgom flows`, or in a config the job `flows`"
    ),
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a zip file or workbook; unpack it, or save it as CSV",
}


def open_files(
    sources: Sequence[Any], settings: InputSettings, fields: Sequence[Field], skim: bool = False
) -> list[InputFile]:
    """Paths, globs, folders, `-`, `s3://`, listed files and Arrow tables, sorted by rank.

    `skim` is for a caller that reads small files together, as `SmallFiles`.
    """
    if rules_of(fields):
        from streamgom.formats.ledgers.file import open_ledgers

        return open_ledgers(sources, settings, fields, open_files, decoder_for)
    paths = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    stored = list_files(paths) + [source for source in sources if isinstance(source, Stored)]
    tables = [source for source in sources if not isinstance(source, str | os.PathLike | Stored)]
    readers = {f"table {n}": table_reader(table) for n, table in enumerate(tables, 1)}
    if settings.format == "pcap":
        from streamgom.formats.packets.captures import open_captures
        from streamgom.formats.packets.tables import PacketTable

        files = [*open_captures(stored, settings, fields)]
        files += [PacketTable(reader, name, settings, fields) for name, reader in readers.items()]
    else:
        wanted = Wanted(settings, fields)
        open_alone = partial(_open, wanted=wanted)
        files = open_skimming(stored, open_alone) if skim else list(map(open_alone, stored))
        if readers:
            from streamgom.formats.columnar.file import open_stream

            files += [open_stream(reader, name, wanted) for name, reader in readers.items()]
    return sorted(files, key=lambda file: file.rank)


def _open(stored: Stored, wanted: Wanted) -> InputFile:
    with stored.open() as stream:
        head = stream.read(_HEAD_BYTES)
    form = wanted.settings.format
    if (found := columnar_format(head)) == "avro":
        from streamgom.formats.records.container import ContainerFile

        return ContainerFile(stored, wanted)
    if found:
        from streamgom.formats.columnar.file import open_columnar

        return open_columnar(stored, found, wanted)
    if form in MAGICS and head:
        raise InputError(f"{stored.name}: this is not {form}; leave --format out")
    if form == "protobuf":
        raise InputError(f"{stored.name}: Protobuf is read only from a topic; leave `format` out")
    for magics, advice in _UNREADABLE.items():
        if head.startswith(magics):
            raise InputError(f"{stored.name}: this is {advice}")
    if codec_of(head):
        raise InputError(f"{stored.name}: this is compressed twice; unpack it once")
    if head[257:262] == b"ustar":
        raise InputError(f"{stored.name}: this is a tar archive; unpack it first")
    if form == "worldcup98" or (form == "auto" and b"\0" in head):
        from streamgom.formats.worldcup import WorldCupFile, looks_like_world_cup

        if form == "worldcup98" or looks_like_world_cup(head):
            return WorldCupFile(stored, wanted)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) and not wanted.settings.encoding:
        raise InputError(f"{stored.name}: this is UTF-16 text; pass --encoding utf-16")
    return TextFile(stored, wanted)
