"""The decoder for a layout."""

from collections.abc import Sequence
from functools import lru_cache

from streamgom.config.input import InputSettings
from streamgom.formats.layout import PACKETS, Layout
from streamgom.formats.ledgers.fields import rules_of
from streamgom.formats.text.decoder import TextDecoder
from streamgom.formats.wanted import Wanted
from streamgom.model.events import Field
from streamgom.model.metadata import part_of
from streamgom.model.records import Decoder


def decoder_for(layout: bytes | None, settings: InputSettings, fields: Sequence[Field]) -> Decoder:
    """`layout` is a block's, or `None` for ordinary records, each of which shows its own format."""
    if rules_of(fields):
        from streamgom.formats.ledgers.decoder import ledger_decoder

        return ledger_decoder(layout, settings, fields, decoder_for)
    if layout == PACKETS or (layout is None and settings.format == "pcap"):
        from streamgom.formats.packets.decoder import PacketDecoder
        from streamgom.formats.packets.selection import PacketSelection

        return PacketDecoder(PacketSelection.of(settings, fields))
    if layout is None and (settings.registry or settings.schema_file):
        from streamgom.formats.records.decoder import RecordDecoder
        from streamgom.formats.records.schema_file import schema_in_file

        return RecordDecoder(Wanted(settings, fields), schema_in_file(settings))
    known = Layout.of(settings) if layout is None else Layout.from_bytes(layout)
    if known.format == "worldcup98":
        from streamgom.formats.worldcup import WorldCupDecoder

        return WorldCupDecoder(Wanted(settings, fields))
    if known.format in ("parquet", "arrow", "avro"):
        # Such files reach a topic through `replay`, whose records carry their own layout.
        known = Layout("json")
    return text_decoder(known, Wanted(settings, fields))


def metadata_names(settings: InputSettings, fields: Sequence[Field]) -> tuple[str, ...]:
    """The parts of a Kafka record, beside its value, that the decoder needs in `Records`."""
    if settings.format == "pcap":
        return ()
    return tuple(dict.fromkeys(map(part_of, Wanted(settings, fields).metadata)))


def text_decoder(layout: Layout, wanted: Wanted) -> TextDecoder:
    settings = wanted.settings
    return _compiled(layout, settings, wanted.fields, settings.key_secret(), wanted.scope)


# A folder of a thousand logs has only a few layouts. The secret, and the look-up tables of a scope,
# may change under equal settings.
@lru_cache(maxsize=128)
def _compiled(
    layout: Layout,
    settings: InputSettings,
    fields: tuple[Field, ...],
    secret: bytes | None,
    scope: object,
) -> TextDecoder:
    return TextDecoder(layout, Wanted(settings, fields))
